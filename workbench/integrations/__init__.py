"""The cache inside an application: a decorator, the openai client, and LangChain."""
