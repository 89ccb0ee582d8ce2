"""Ways to use the cache inside an application: a decorator, a wrapper for the `openai` client, and LangChain."""
