"""What goes into a prompt besides the question: the conversation history, the user's memory, and live facts."""
