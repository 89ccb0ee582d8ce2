"""One request of a conversation at a time."""


def test_a_conversation_has_one_answer_at_a_time_and_refuses_an_old_revision(gateway, upstream):
    def turn(revision, text, **more):
        return gateway.post(text, {"x-conversation-id": "c", "x-conversation-revision": str(revision)}, **more)

    upstream.held = True
    first = turn(0, "First turn", stream=True)
    assert turn(0, "Meanwhile").json()["error"]["code"] == "conversation_busy"
    upstream.held = False
    first.read()
    late = turn(0, "Late")
    assert (first.headers["x-conversation-revision"], late.json()["error"]["code"]) == ("1", "old_revision")
    upstream.errors = [(400, {"message": "no"})]
    assert [turn(1, "Second turn").headers.get("x-conversation-revision") for _ in range(2)] == [None, "2"]
    assert turn(0, "Another tenant's", key="b-key").status_code == 200
