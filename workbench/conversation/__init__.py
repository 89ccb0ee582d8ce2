"""What a model is told besides the question: the gated history, memory, and live facts."""
