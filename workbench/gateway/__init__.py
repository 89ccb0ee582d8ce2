"""An OpenAI-compatible server in front of an upstream one."""
