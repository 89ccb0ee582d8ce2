"""Routing and the checks on a request."""

from gateways import ASKED


def test_bad_requests_get_clear_errors(gateway, upstream):
    replies = [
        gateway.post(ASKED, key="wrong"),
        gateway.http.post("/v1/chat/completions", content=b"[", headers={"authorization": "Bearer a-key"}),
        gateway.post("x" * 200_000),
        gateway.post(ASKED, {"x-cache-ttl": "soon"}),
        gateway.post(ASKED, {"x-cache-key": "%D5%C5"}),
        gateway.http.get("/v1/files", headers={"authorization": "Bearer a-key"}),
        gateway.http.get("/metrics"),
    ]
    assert [(reply.status_code, bool(reply.json()["error"]["message"])) for reply in replies] == [
        (status, True) for status in (401, 400, 413, 400, 400, 404, 401)
    ]
    upstream.errors = [
        (400, {"message": "too long", "code": "context_length_exceeded"}),
        (401, {"message": "bad key upstream-key"}),
    ]
    assert gateway.post("Long").json()["error"]["code"] == "context_length_exceeded"
    reply = gateway.post("Keyless")
    assert (reply.status_code, "upstream-key" in reply.text) == (502, False)
