"""What a request in protobuf holds, counted before it is read: two bytes of it can take two hundred once they are."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

_VARINT, _WITH_LENGTH = 0, 2
_DEEPEST = 200  # protobuf reads no further than 100
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
# A nested message opens with a byte that ends in its wire type, however its tag is padded.
_OTHER_BYTES = bytes(byte for byte in range(256) if byte & 7 != _WITH_LENGTH)


def count(body: bytes, *, most_spans: int, most_values: int) -> tuple[int, int]:
    """Its spans and values, until either is past its limit.

    Counting is slow, so what is inside spans is passed over if the body cannot hold too many nested messages.
    """
    look_in_spans = len(body) > 2 * most_values and len(body.translate(None, _OTHER_BYTES)) > most_values
    spans = values = 0
    # Depth first, so that the count itself holds next to nothing.
    opened = [(_fields(body, 0, len(body)), _nested(ExportTraceServiceRequest.DESCRIPTOR))]
    while opened:
        fields, nested = opened[-1]
        for number, start, end in fields:
            is_span = (message := nested.get(number)) is Span.DESCRIPTOR
            spans, values = spans + is_span, values + 1
            if spans > most_spans or values > most_values:
                return spans, values
            if start < end and message and (look_in_spans or not is_span):
                opened.append((_fields(body, start, end), _nested(message)))
                break
        else:
            opened.pop()
        if len(opened) > _DEEPEST:
            raise DecodeError
    return spans, values


@cache
def _nested(message: Any) -> dict[int, Any]:
    """The descriptor of each field that holds a message, by its number."""
    return {field.number: field.message_type for field in message.fields if field.message_type}


def _fields(body: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its content begins and ends if it has a length."""
    try:
        while at < end:
            tag, at = (byte, at + 1) if (byte := body[at]) < 0x80 else _varint(body, at)
            if (kind := tag & 7) == _WITH_LENGTH:
                length, start = (byte, at + 1) if (byte := body[at]) < 0x80 else _varint(body, at)
                at = start + length
            else:
                start = at = _varint(body, at)[1] if kind == _VARINT else at + _FIXED_BYTES.get(kind, 0)
            yield tag >> 3, start, at
    except IndexError:
        raise DecodeError from None


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= ((byte := body[at]) & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
    raise DecodeError
