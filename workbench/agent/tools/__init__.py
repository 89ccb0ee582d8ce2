"""The agent's tools: how one is declared, what it is given, and the built-in ones."""
