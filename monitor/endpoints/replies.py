"""A response's bytes as frames: one for a blocking reply, many for a stream."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import httpx
from httpx_sse import EventSource

from monitor.domain.nesting import MAX_NESTING, is_deeper_than
from monitor.endpoints.errors import EndpointError

_HTML = re.compile(
    r"\s*(<!--.{0,1000}?-->\s*)?<(!doctype html|html|head|body|meta|script|form|title)", re.IGNORECASE | re.DOTALL
)


class ReplyFrame(NamedTuple):
    data: str
    event: str | None = None


def media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def parse_json(text: str) -> Any:
    """Raises ValueError for what is not JSON."""
    too_deep = EndpointError(f"The reply is nested more than {MAX_NESTING} levels deep", "have the service send less")
    try:
        document = json.loads(text, strict=False)
    except RecursionError:
        raise too_deep from None
    if is_deeper_than(MAX_NESTING, document, text):
        raise too_deep
    return document


def json_or_text(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text


def kind_of(document: Any) -> tuple[str, str] | None:
    """The field by which a frame says what it is, and its value."""
    fields = ("event", "type") if isinstance(document, dict) else ()
    return next(((field, document[field]) for field in fields if isinstance(document.get(field), str)), None)


def stream_in(text: str) -> Literal["none", "sse", "ndjson"]:
    """The kind of stream that a reply begins like."""
    if re.match(r"\s*(data|event|id|retry|message|):", text):
        return "sse"
    return "ndjson" if re.match(r"\s*\{.*\}\s*\n\{", text[:1_000_000]) else "none"


def refuse_web_page(text: str) -> None:
    if _HTML.match(text):
        advice = "check endpoint.url, and the credentials in endpoint.headers"
        raise EndpointError("The endpoint sent a web page, perhaps a sign-in page", advice)


async def chunks_of(response: httpx.Response, megabytes: float) -> AsyncIterator[bytes]:
    # We ask for no compression. gzip swells a chunk at most a thousandfold; other encodings have no such bound.
    if response.headers.get("content-encoding", "").lower() not in ("", "identity", "utf-8", "gzip", "deflate"):
        raise EndpointError(
            "The reply is compressed in a way that was not asked for", "have the service send gzip or none"
        )
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > megabytes * 1e6:
            advice = "have the service send less, or raise endpoint.max_reply_megabytes"
            raise EndpointError(f"The reply is larger than {megabytes:g} MB", advice)
        yield chunk


async def text_of(response: httpx.Response, megabytes: float) -> str:
    content = b"".join([chunk async for chunk in chunks_of(response, megabytes)])
    try:
        return content.decode(response.encoding or "utf-8", "replace").lstrip("\ufeff")
    except (LookupError, UnicodeError):
        raise EndpointError(
            "The reply names a charset that is not one for text", "have the service send UTF-8"
        ) from None


async def complaint_in(response: httpx.Response) -> Any:
    """What an error reply says, if that is JSON or plain text."""
    with suppress(EndpointError, httpx.HTTPError):
        text = await text_of(response, 1)
        return None if text.lstrip().startswith("<") else json_or_text(text)
    return None


async def sse_frames(chunks: AsyncIterator[bytes]) -> AsyncIterator[ReplyFrame]:
    async def closed() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            yield chunk
        yield b"\n\n"  # Dropping an unfinished last event, as browsers do, would hide that the stream was cut.

    headers = {"content-type": "text/event-stream"}
    source = EventSource(httpx.Response(200, headers=headers, content=closed(), default_encoding="utf-8-sig"))
    async for event in source.aiter_sse():
        yield ReplyFrame(event.data, event.event)


async def ndjson_frames(chunks: AsyncIterator[bytes]) -> AsyncIterator[ReplyFrame]:
    """Splits bytes, because splitting text would also break lines at U+2028, which JSON strings may hold."""
    pending = bytearray()
    async for chunk in chunks:
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield ReplyFrame((pending + ending).decode("utf-8-sig", "replace").strip())
            pending.clear()
        pending += rest
    yield ReplyFrame(pending.decode("utf-8-sig", "replace").strip())
