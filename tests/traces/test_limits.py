"""Requests that are cheap to send and would be dear to read."""

import gzip
import json
import zlib

import pytest

from monitor.domain.errors import InputError
from monitor.traces.otlp import MAX_JSON_VALUES, TooLarge, decompressed, spans_in_json
from monitor.traces.shapes import parsed
from tests.traces.spans import kind, rag_trace, span


def test_json_of_too_many_values_is_not_read():
    values = "[" + "0," * (MAX_JSON_VALUES - 3) + "0]"
    assert list(spans_in_json(b'{"x": %s}' % values.encode())) == []
    with pytest.raises(TooLarge, match="5,000,000 values"):
        list(spans_in_json(b'{"x": [[%s]]}' % values.encode()))
    assert parsed(f"[[[{values}]]]") is None


def test_a_compressed_body_may_come_in_parts():
    assert decompressed(gzip.compress(b"a") + gzip.compress(b"b"), "gzip") == b"ab"


@pytest.mark.parametrize(
    ("body", "encoding"),
    [(zlib.compress(b"abc")[:-4], "deflate"), (gzip.compress(b"") * 100_000, "gzip"), (b"", "gzip")],
    ids=["cut", "endless parts", "empty"],
)
def test_a_compressed_body_must_end(body, encoding):
    with pytest.raises(InputError, match="not whole"):
        decompressed(body, encoding)


def test_a_deeply_nested_tool_call_loses_no_trace_and_can_be_shown(desk):
    arguments, result = '{"a": ' * 400 + "1" + "}" * 400, '[{"type": "text", "text": ' * 400 + "1" + "}]" * 400
    desk.send([*rag_trace(), span(4, kind("TOOL", arguments, "ok")), span(5, kind("TOOL", "a", result))])
    [record] = desk.wait()
    assert json.loads(record["tool_calls"][0]["arguments"]) == json.loads(arguments)
