"""An OpenAI-compatible caching proxy in front of an upstream server. `workbench serve` runs it.

A request passes through these modules:

1. `app` routes it, after `auth` has identified the caller and `rate_limit` has counted the request.
2. `conversation_lock` lets one request of a conversation run at a time.
3. `completions` answers it through the cache, or `passthrough` forwards it unchanged.
4. `admission` reserves tokens and a slot of the `concurrency_queue`, if an upstream call is needed.
5. `sse` sends the response, and `telemetry` records the request.

`server` starts the process, and `reload` follows the settings file.
"""
