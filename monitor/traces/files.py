"""Files of OTLP traces, as the Collector's file exporter writes them or as one request was saved."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from monitor.domain.errors import InputError
from monitor.traces.otlp import MAX_REQUEST_BYTES, Span, spans_in_json, spans_in_protobuf

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"resourceSpans"')
# A request opens with its first ResourceSpans, and that with its resource or spans: field 1 or 2, and a length.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LENGTH_BYTES = 4


def holds_traces(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with _opened(path) as file:
            start = file.read(4096)
    except InputError:
        return False
    return bool(_JSON.match(start)) or _is_protobuf(start) or _is_protobuf(start[_LENGTH_BYTES:])


def spans_in_file(path: Path) -> Iterator[Span]:
    with _opened(path) as file:
        start = file.read(4096)
        file.seek(0)
        if _JSON.match(start):
            read, bodies = spans_in_json, _json_documents(file)
        else:
            read, bodies = spans_in_protobuf, iter([_whole(file)]) if _is_protobuf(start) else _framed(file)
        for number, body in enumerate(bodies, 1):
            try:
                if len(body) > MAX_REQUEST_BYTES:
                    raise InputError(f"it is larger than {MAX_REQUEST_BYTES >> 20} MiB")
                spans = list(read(body))
            except InputError as error:
                raise InputError(f"{path}, request {number}: {error}.") from None
            yield from spans


def _is_protobuf(start: bytes) -> bool:
    return bool(_PROTOBUF.match(start) and _CONTROL.search(start))


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: it cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _whole(file: BufferedIOBase) -> bytes:
    return file.read(MAX_REQUEST_BYTES + 1)


def _json_documents(file: BufferedIOBase) -> Iterator[bytes]:
    """One to a line, or else one over many lines."""
    lines = filter(bytes.strip, iter(lambda: file.readline(MAX_REQUEST_BYTES + 1), b""))
    if (first := next(lines)).rstrip().endswith(b"}"):
        yield first
        yield from lines
    else:
        yield first + _whole(file)


def _framed(file: BufferedIOBase) -> Iterator[bytes]:
    while length := file.read(_LENGTH_BYTES):
        yield file.read(min(int.from_bytes(length), MAX_REQUEST_BYTES + 1))
