"""The limits on requests and tokens."""


def test_quotas_are_reserved_before_a_call_and_settled_after_it(gateway, upstream):
    replies = [gateway.post("Hi", key="few-key") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert int(replies[2].headers["retry-after"]) > 1
    upstream.held = True
    first = gateway.post("One thing", key="small-key", max_tokens=200, stream=True)
    assert gateway.post("Another", key="small-key", max_tokens=200).status_code == 429
    upstream.held = False
    first.read()
    assert gateway.post("Another", key="small-key", max_tokens=200).status_code == 200
    assert "lower max_tokens" in gateway.post("Huge", key="small-key", max_tokens=999).text
