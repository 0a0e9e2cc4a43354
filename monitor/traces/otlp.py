"""An OTLP export request, in protobuf or JSON -> spans with plain attributes."""

import json
import zlib
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from monitor.domain.errors import InputError
from monitor.domain.text import Document
from monitor.traces import protobuf_size

MAX_REQUEST_BYTES = 64 * 2**20  # after decompression
MAX_REQUEST_SPANS = 200_000
MAX_VALUES = 5_000_000  # each takes up to 200 bytes once read, and as few as one in the request
ENCODINGS = ("gzip", "deflate")

_SERVER, _ERROR = trace_pb2.Span.SPAN_KIND_SERVER, trace_pb2.Status.STATUS_CODE_ERROR
_REMOTE_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_GEN_AI_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.evaluation.result")
_MOST_STREAMS = 100  # a sender writes one, and gzip allows several in a row
_VECTOR = ".vector"  # an embedding: thousands of numbers that nothing reads

Attributes = dict[str, Any]


class TooLarge(InputError):
    pass


class Span(NamedTuple):
    trace_id: str
    id: str
    parent: str
    name: str
    start: int  # nanoseconds since 1970
    end: int
    is_entry: bool  # where the request came into its service
    failed: bool
    lost_attributes: bool
    attributes: Attributes
    resource: Attributes

    @property
    def is_valid(self) -> bool:
        return len(self.trace_id) == 32 and len(self.id) == 16 and bool(self.trace_id.strip("0"))


def decompressed(body: bytes, encoding: str) -> bytes:
    plain = b""
    with suppress(zlib.error):
        for _ in range(_MOST_STREAMS):
            stream = zlib.decompressobj(zlib.MAX_WBITS + 16 * (encoding == "gzip"))
            plain += stream.decompress(body, MAX_REQUEST_BYTES + 1 - len(plain))
            if len(plain) > MAX_REQUEST_BYTES:
                raise TooLarge(f"it is larger than {MAX_REQUEST_BYTES >> 20} MiB once decompressed")
            if stream.eof and not stream.unused_data:
                return plain
            body = stream.unused_data
    raise InputError(f"it is not whole {encoding} data")


def has_too_many_values(text: bytes | str) -> bool:
    """Of JSON, before it is read."""
    return _values_in_json(text) > MAX_VALUES


def _values_in_json(text: bytes | str) -> int:
    """At most."""
    marks = b"[{," if isinstance(text, bytes) else "[{,"
    return len(text) if len(text) <= MAX_VALUES else sum(map(text.count, marks))  # type: ignore[arg-type]


def spans_in_protobuf(body: bytes) -> Iterator[Span]:
    try:
        if len(body) > 2 * MAX_REQUEST_SPANS:  # each takes at least two bytes
            _check_counts(*protobuf_size.count(body, most_spans=MAX_REQUEST_SPANS, most_values=MAX_VALUES))
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InputError("it is not an ExportTraceServiceRequest in protobuf") from None
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                attributes = _attributes(span.attributes)
                for event in span.events:
                    if event.name in _GEN_AI_EVENTS:
                        attributes |= _attributes(event.attributes)
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    parent := span.parent_span_id.hex(),
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    _is_entry(parent, span.kind, span.flags),
                    span.status.code == _ERROR,
                    span.dropped_attributes_count > 0,
                    attributes,
                    resource,
                )


def spans_in_json(body: bytes) -> Iterator[Span]:
    """Read directly: OTLP's ids are hex where protobuf's JSON has base64, and protobuf's parser is ten times slower."""
    _check_counts(values=_values_in_json(body))
    try:
        request = json.loads(body) if body.strip() else {}
    except (ValueError, RecursionError) as error:
        place = f" (line {error.lineno}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"it is not JSON{place}") from None
    try:
        groups = request.get("resourceSpans") or ()
        scopes = [[scope.get("spans") or () for scope in group.get("scopeSpans") or ()] for group in groups]
        _check_counts(spans=sum(map(len, chain.from_iterable(scopes))))
        for group, own in zip(groups, scopes, strict=True):
            resource = _json_attributes((group.get("resource") or {}).get("attributes"))
            for span in chain.from_iterable(own):
                yield _json_span(span, resource)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise InputError("it is JSON, but not in the shape of an ExportTraceServiceRequest") from None


def _check_counts(spans: int = 0, values: int = 0) -> None:
    if spans > MAX_REQUEST_SPANS:
        raise TooLarge(f"it holds more than {MAX_REQUEST_SPANS:,} spans")
    if values > MAX_VALUES:
        raise TooLarge(f"it holds more than {MAX_VALUES:,} values")


def _is_entry(parent: str, kind: int, flags: int) -> bool:
    return not parent.strip("0") or kind == _SERVER or bool(flags & _REMOTE_PARENT)


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {
        key: pair.value.string_value or _value(pair.value) for pair in pairs if not (key := pair.key).endswith(_VECTOR)
    }


def _value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "string_value" | "int_value" | "double_value" | "bool_value" as kind:
            return getattr(value, kind)
    return None


def _json_span(span: Document, resource: Attributes) -> Span:
    attributes = _json_attributes(span.get("attributes"))
    for event in span.get("events") or ():
        if event.get("name") in _GEN_AI_EVENTS:
            attributes |= _json_attributes(event.get("attributes"))
    return Span(
        _json_id(span.get("traceId")),
        _json_id(span.get("spanId")),
        parent := _json_id(span.get("parentSpanId")),
        str(span.get("name") or ""),
        int(span.get("startTimeUnixNano") or 0) % 2**64,
        int(span.get("endTimeUnixNano") or 0) % 2**64,
        _is_entry(parent, _json_enum(span.get("kind")), int(span.get("flags") or 0)),
        _json_enum((span.get("status") or {}).get("code")) == _ERROR,
        int(span.get("droppedAttributesCount") or 0) > 0,
        attributes,
        resource,
    )


def _json_id(text: str | None) -> str:
    """Base64, which is what a file saved with protobuf's own JSON writer has, always ends in padding here."""
    try:
        return (b64decode(text) if text.endswith("=") else bytes.fromhex(text)).hex() if text else ""
    except ValueError:
        return ""


def _json_enum(value: int | str | None) -> int:
    return _enum_numbers().get(value, 0) if isinstance(value, str) else value or 0


@cache
def _enum_numbers() -> dict[str, int]:
    return dict(trace_pb2.Span.SpanKind.items()) | dict(trace_pb2.Status.StatusCode.items())


def _json_attributes(pairs: Sequence[Document] | None) -> Attributes:
    return {
        key: _json_value(pair.get("value") or {})
        for pair in pairs or ()
        if not (key := pair.get("key", "")).endswith(_VECTOR)
    }


def _json_value(value: Document) -> Any:
    for kind, inner in value.items():
        match kind:
            case "stringValue" | "boolValue":
                return inner
            case "intValue":
                return int(inner)
            case "doubleValue":
                return float(inner)
            case "arrayValue":
                return [_json_value(each) for each in inner.get("values") or ()]
            case "kvlistValue":
                return _json_attributes(inner.get("values"))
    return None
