"""Requests that are cheap to send and would be dear to read."""

import gzip
import json
import subprocess
import sys
import zlib

import pytest

from monitor.domain.errors import InputError
from monitor.traces import otlp
from monitor.traces.otlp import MAX_VALUES, TooLarge, decompressed, spans_in_json, spans_in_protobuf
from monitor.traces.shapes import parsed
from tests.traces.spans import as_protobuf, kind, rag_trace, span


def test_json_of_too_many_values_is_not_read():
    values = "[" + "0," * (MAX_VALUES - 3) + "0]"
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


READ_CRAFTED = """
import resource, sys
from monitor.traces.otlp import TooLarge, spans_in_protobuf

*around, body = map(bytes.fromhex, sys.argv[1:])
body *= 60 * 2**20 // len(body)
for tag in reversed(around):
    body = tag + bytes(len(body) >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)) + body
resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2)
try:
    next(spans_in_protobuf(body))
except TooLarge as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("tags", "limit"), [("0a 12 1200", "200,000 spans"), ("0a 12 12 4a00", "5,000,000 values")], ids=["spans", "values"]
)
def test_protobuf_of_millions_of_empty_messages_is_refused_in_little_memory(tags, limit):
    assert limit in subprocess.check_output([sys.executable, "-c", READ_CRAFTED, *tags.split()], text=True)


def test_protobuf_whose_text_only_looks_like_many_values_is_read(monkeypatch):
    monkeypatch.setattr(otlp, "MAX_VALUES", 1000)
    body = as_protobuf(rag_trace(answer="J\n" * 200_000))
    assert len(list(spans_in_protobuf(body))) == 3
    with pytest.raises(InputError, match="not an ExportTraceServiceRequest"):
        list(spans_in_protobuf(body[:-9]))
