import pytest
from openai.types.chat import ChatCompletionChunk

from workbench.errors import ModelUnavailable
from workbench.models.chat import Usage
from workbench.models.openai_chunks import ChunkReader, reported_usage


def chunk(delta, finish_reason=None, index=0):
    return {"model": "m-2024", "choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


@pytest.mark.parametrize("convert", [dict, lambda fields: ChatCompletionChunk.construct(**fields)])
def test_json_and_library_objects_are_read_alike(convert):
    chunks = [
        chunk({"content": "Hello"}),
        chunk({"content": "another choice"}, index=1),
        chunk({}, "stop"),
        {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}},
    ]
    reader = ChunkReader()
    assert [reader.read(convert(fields)) for fields in chunks] == ["Hello", "", "", ""]
    assert reader.finish([], "the server") == Usage(3, 4, version="m-2024")


@pytest.mark.parametrize(
    ("delta", "finish_reason"), [({"tool_calls": [{"index": 0}]}, "tool_calls"), ({"refusal": "No."}, "content_filter")]
)
def test_a_tool_call_or_a_refusal_is_incomplete_even_if_it_ends_with_stop(delta, finish_reason):
    reader = ChunkReader()
    reader.read(chunk(delta))
    assert not reader.saw_finish_reason
    reader.read(chunk({}, "stop"))
    usage = reader.finish([], "the server")
    assert usage.cut
    assert usage.finish_reason == finish_reason


def test_a_stream_without_a_finish_reason_is_an_error():
    reader = ChunkReader()
    reader.read(chunk({"content": "Half an"}))
    with pytest.raises(ModelUnavailable, match="the server stopped before"):
        reader.finish([], "the server")


@pytest.mark.parametrize("usage", [None, {}, "many", {"prompt_tokens": None}, {"prompt_tokens": "many"}])
def test_malformed_usage_is_ignored(usage):
    assert reported_usage({"usage": usage}) is None
