"""Putting an answer together from the frames of a reply."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import httpx

from monitor.domain.answers import Answer
from monitor.domain.text import storable
from monitor.domain.text_limits import within_limits
from monitor.domain.thinking import without_thinking
from monitor.domain.tools import ToolCall, ToolCallReader, TooManyCallsError
from monitor.endpoints import replies
from monitor.endpoints.endings import StreamEndings
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.paths import is_true, search
from monitor.endpoints.replies import ReplyFrame, json_or_text, kind_of, parse_json, refuse_web_page
from monitor.endpoints.sessions import Session, as_session_id
from monitor.endpoints.settings import SIGN_OF_TOOL_CALLS, USUAL_TOOL_CALLS, EndpointSettings

_KEEP_ALIVE = frozenset({"ping", "keepalive", "keep-alive", "heartbeat"})
_LABEL_LENGTH = 200  # of a version, title, citation mark or the like
_MOST_LABELS = 200
_MOST_TOOL_CALLS = 10_000
_LARGEST_AMOUNT = 1e12
_LINGER_SECONDS = 1
_MOST_LAST_FRAMES = 100


async def read_answer(
    settings: EndpointSettings,
    mask: Callable[[str], str],
    response: httpx.Response,
    started: float,
    session: Session | None = None,
    endings: StreamEndings | None = None,
) -> Answer:
    """`session` takes the id that the reply gives, and `endings` knows the endpoint's earlier streams."""
    builder, kind = _AnswerBuilder(settings), replies.media_type(response)
    # A service that cannot stream may answer in one piece, and a sign-in page always does.
    if settings.stream == "none" or (settings.stream == "sse" and kind in ("application/json", "text/html")):
        builder.take_whole(await replies.text_of(response, settings.max_reply_megabytes), kind)
        seconds = time.monotonic() - started
    else:
        seconds = await _read_stream(settings, builder, response, started, endings or StreamEndings())
    version = response.headers.get(settings.version_header) if settings.version_header else None
    answer = within_limits(builder.answer(seconds, version, mask))
    if session and builder.session_id is not None:
        session.was_greeted = builder.is_greeting and session.id is None
        session.id = builder.session_id
    return answer


async def _read_stream(
    settings: EndpointSettings,
    builder: "_AnswerBuilder",
    response: httpx.Response,
    started: float,
    endings: StreamEndings,
) -> float:
    split = replies.sse_frames if settings.stream == "sse" else replies.ndjson_frames
    ended_after = None
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as linger:
            async for frame in split(replies.chunks_of(response, settings.max_reply_megabytes)):
                seconds = time.monotonic() - started
                if settings.end_marker and settings.end_marker in (frame.data.strip(), frame.event):
                    builder.take_details(json_or_text(frame.data), frame.data)
                    return seconds
                builder.take_frame(frame, seconds)
                if builder.ended and ended_after is None:
                    # Passages or an error may still follow, but a service that never closes must not hold us.
                    ended_after = seconds
                    linger.reschedule(asyncio.get_running_loop().time() + _LINGER_SECONDS)
    if ended_after is not None:
        return ended_after
    if settings.end_marker or settings.end_when or endings.broke_off(builder.last_frames, builder.pieces_sent):
        advice = "see the service's logs, and the timeouts of any proxy before it"
        raise EndpointError("The stream was cut short before its end marker", advice, retryable=True)
    return time.monotonic() - started


class _AnswerBuilder:
    """One reply, read as its frames arrive."""

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._pieces: list[str] = []
        self._length = 0
        self._kind: object = None
        self._contexts: list[str] | None = None
        self._document_ids: list[str] | None = None
        self._titles: list[str] | None = None
        self._title_by_id: dict[str, str] = {}
        self._version: str | None = None
        self._finish_reason: str | None = None
        self._trace_id: str | None = None
        self._amounts: dict[str, float] = {}
        self._amount_paths = [(name, path) for name, path in settings.usage if path]
        self._first_token: float | None = None
        self._tools = ToolCallReader(_MOST_TOOL_CALLS)
        # Where the mapping is the service's own, a reply without calls made none.
        self._shows_tools = settings.tool_calls not in (None, USUAL_TOOL_CALLS)
        self.session_id: str | int | None = None
        self.ended = self.is_greeting = False
        self.last_frames: deque[ReplyFrame] = deque(maxlen=_MOST_LAST_FRAMES)  # from the last piece of text on
        self.pieces_sent = 0

    def take_whole(self, text: str, media_type: str) -> None:
        refuse_web_page(text)
        if self._settings.answer is None and media_type != "application/json":
            self._pieces = [text]
            return
        try:
            document = parse_json(text)
        except ValueError:
            if (stream := replies.stream_in(text)) not in ("none", self._settings.stream):
                raise EndpointError("The reply is a stream", f"set endpoint.stream to {stream}") from None
            advice = "check endpoint.url, or set endpoint.answer to null if it answers in plain text"
            raise EndpointError("The reply is not JSON" if text.strip() else "The reply is empty", advice) from None
        self.take_details(document, text)
        self._add(as_text(search(self._settings.answer or "@", document)), None, None)

    def take_frame(self, frame: ReplyFrame, seconds: float) -> None:
        if frame.event == "error":
            raise _reported(json_or_text(frame.data))
        if frame.event not in _KEEP_ALIVE:
            self._read_frame(frame, seconds)
            self.last_frames.append(frame)

    def _read_frame(self, frame: ReplyFrame, seconds: float) -> None:
        settings = self._settings
        if frame.data in ("", "[DONE]"):
            return
        if settings.answer_event not in (None, frame.event):
            self.take_details(json_or_text(frame.data), frame.data)
        elif settings.answer is None:
            self._add(frame.data, None, seconds)
        else:
            try:
                document = parse_json(frame.data)
            except ValueError:
                refuse_web_page(frame.data)
                advice = "see the service's logs, or check endpoint.stream, endpoint.answer and endpoint.end_marker"
                raise EndpointError("A frame of the stream is cut short or not JSON", advice) from None
            self.take_details(document, frame.data)
            piece = as_text(search(settings.answer, document))
            if piece and is_true(search(settings.replace_when, document)):
                self._pieces, self._length = [], 0
            self._add(piece, (frame.event, kind_of(document)), seconds)

    def take_details(self, document: Any, text: str) -> None:
        settings = self._settings
        if error := search(settings.error, document):
            raise _reported(error)
        self._contexts = _merged(self._contexts, as_texts(search(settings.contexts, document)))
        ids, titles = as_texts(search(settings.document_ids, document)), as_texts(search(settings.titles, document))
        self._document_ids, self._titles = _merged(self._document_ids, ids), _merged(self._titles, titles)
        # Where some documents have no title, nothing says which the others belong to.
        if ids and titles and len(ids) == len(titles):
            self._title_by_id.update(zip(ids, titles, strict=True))
        self._finish_reason = as_text(search(settings.finish_reason, document)) or self._finish_reason
        self._trace_id = as_text(search(settings.trace_id, document)) or self._trace_id
        for name, path in self._amount_paths:
            if (amount := as_amount(search(path, document))) is not None:
                self._amounts[name] = amount
        self._version = as_text(search(settings.version, document)) or self._version
        may_call = settings.tool_calls != USUAL_TOOL_CALLS or SIGN_OF_TOOL_CALLS.search(text)
        if may_call and (calls := search(settings.tool_calls, document)) is not None:
            try:
                self._tools.take(calls)
            except TooManyCallsError:
                advice = "see whether the agent is in a loop, or check endpoint.tool_calls"
                raise EndpointError(f"The reply has more than {_MOST_TOOL_CALLS:,} tool calls", advice) from None
            self._shows_tools = True
        if (session_id := as_session_id(search(settings.session_id, document))) is not None:
            self.session_id = session_id
        self.is_greeting = self.is_greeting or is_true(search(settings.greeting_when, document))
        self.ended = self.ended or is_true(search(settings.end_when, document))

    def _add(self, piece: str | None, kind: object, seconds: float | None) -> None:
        # Some services close with a frame of another kind that repeats the whole answer.
        if piece is None or (kind != self._kind and len(piece) == self._length > 0 and piece == "".join(self._pieces)):
            return
        self._pieces.append(piece)
        self._length, self._kind = self._length + len(piece), kind
        if piece:
            self._first_token = self._first_token if self.pieces_sent else seconds
            self.pieces_sent += 1
            self.last_frames.clear()

    def answer(self, seconds: float, header_version: str | None, mask: Callable[[str], str]) -> Answer:
        calls = tuple(
            ToolCall(mask(call.name), mask(call.arguments), call.result and mask(call.result))
            for call in self._tools.calls
        )
        if not (self._pieces or (calls and calls[-1].result is None)):  # one may leave the call to its client
            advice = "see the service's logs, or fix that mapping; `rag-monitor init` can find it"
            raise EndpointError("The reply has no text where endpoint.answer points", advice)

        def clean(texts: list[str] | None) -> tuple[str, ...] | None:
            return None if texts is None else tuple(mask(storable(text)) for text in texts)

        def label(text: str | None) -> str | None:
            return mask(storable(text))[:_LABEL_LENGTH] if text else None

        def labels(texts: Iterable[str]) -> tuple[str, ...]:
            return tuple(label(text) or "" for text in islice(texts, _MOST_LABELS))

        def count(name: str) -> int | None:
            return round(self._amounts[name]) if name in self._amounts else None

        text, remove = without_thinking(mask(storable("".join(self._pieces)))), self._settings.remove
        titles = self._titles
        if self._document_ids:
            titles = [self._title_by_id.get(each, each) for each in self._document_ids] if self._title_by_id else None
        return Answer(
            text=(remove.sub("", text) if remove else text).strip(),
            contexts=clean(self._contexts),
            document_ids=clean(self._document_ids),
            latency_seconds=seconds,
            first_token_seconds=self._first_token,
            system_version=label(self._version or header_version),
            titles=None if titles is None else labels(titles),
            removed=labels(found[0].strip() for found in remove.finditer(text)) if remove else None,
            finish_reason=label(self._finish_reason),
            prompt_tokens=count("prompt_tokens"),
            completion_tokens=count("completion_tokens"),
            cost=self._amounts.get("cost"),
            trace_id=label(self._trace_id),
            tool_calls=calls if self._shows_tools else None,
        )


def as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        return None
    return str(value).removesuffix(".0")


def as_amount(value: Any) -> float | None:
    """A count or a price. Some services send prices as text."""
    try:
        amount = float(as_text(value) or "")
    except ValueError:
        return None
    return amount if 0 <= amount <= _LARGEST_AMOUNT else None


def as_texts(value: Any) -> list[str] | None:
    """None unless the value is text or a list of it."""
    if not isinstance(value, list):
        text = as_text(value)
        return None if text is None else [text] if text else []
    groups = [as_texts(item) for item in value if item is not None]
    if None in groups or (value and not groups):
        return None
    return [text for group in groups for text in group or ()]


def _merged(known: list[str] | None, found: list[str] | None) -> list[str] | None:
    """Streams send passages once, one at a time, or again and again with all so far."""
    if known is None or found is None:
        return known if found is None else found
    if len(found) >= len(known) and found[: len(known)] == known:
        return found
    if found and known[-len(found) :] != found:
        known += found
    return known


def _reported(error: Any) -> EndpointError:
    return EndpointError(
        "The endpoint reported an error inside a successful reply", "see the service's logs", said=error
    )
