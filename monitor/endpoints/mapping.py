"""Putting an answer together from the frames of a reply."""

import re
from collections.abc import Callable
from typing import Any

from monitor.domain.answers import Answer
from monitor.endpoints.faults import Fault
from monitor.endpoints.paths import is_true, search
from monitor.endpoints.replies import Frame, parse_json, refuse_web_page
from monitor.endpoints.settings import EndpointSettings
from monitor.endpoints.template import storable

_THINKING = re.compile(r"<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_KEEP_ALIVE = frozenset({"ping", "keepalive", "keep-alive", "heartbeat"})
_VERSION_LENGTH = 200


class Reading:
    """One reply, read as its frames arrive."""

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._pieces: list[str] | None = None
        self._contexts: list[str] | None = None
        self._document_ids: list[str] | None = None
        self._version: str | None = None
        self._first_token: float | None = None
        self._complete = not (settings.end_marker or settings.end_when)
        self.closed = False
        """The end marker came, so nothing more need be read."""

    def take_whole(self, text: str) -> None:
        refuse_web_page(text)
        self._complete = True
        if self._settings.answer is None:
            self._pieces = [text]
            return
        try:
            self._take(parse_json(text))
        except ValueError:
            if re.match(r"\s*(data:|event:|id:|:|\{.*\}\r?\n\{)", text):
                raise Fault("The reply is a stream", "set endpoint.stream to sse or ndjson") from None
            advice = "check endpoint.url, or set endpoint.answer to null if it answers in plain text"
            raise Fault("The reply is not JSON" if text.strip() else "The reply is empty", advice) from None

    def take_frame(self, frame: Frame, seconds: float) -> None:
        marker = self._settings.end_marker
        if frame.event == "error":
            raise _reported(_json_or_text(frame.data))
        if marker and marker in (frame.data.strip(), frame.event):
            self._complete = self.closed = True
        elif frame.data in ("", "[DONE]") or frame.event in _KEEP_ALIVE:
            return
        elif self._settings.answer is None:
            self._add(frame.data, seconds)
        else:
            try:
                document = parse_json(frame.data)
            except ValueError:
                refuse_web_page(frame.data)
                advice = "see the service's logs, or check endpoint.stream, endpoint.answer and endpoint.end_marker"
                raise Fault("A frame of the stream is cut short or not JSON", advice) from None
            self._take(document, seconds)

    def _take(self, document: Any, seconds: float | None = None) -> None:
        settings = self._settings
        if error := search(settings.error, document):
            raise _reported(error)
        if (piece := as_text(search(settings.answer, document))) is not None:
            if is_true(search(settings.replace_when, document)):
                self._pieces = []
            self._add(piece, seconds)
        self._contexts = _merged(self._contexts, as_texts(search(settings.contexts, document)))
        self._document_ids = _merged(self._document_ids, as_texts(search(settings.document_ids, document)))
        self._version = as_text(search(settings.version, document)) or self._version
        self._complete = self._complete or is_true(search(settings.end_when, document))

    def _add(self, piece: str, seconds: float | None) -> None:
        if self._pieces is None:
            self._pieces = []
        self._pieces.append(piece)
        if piece and self._first_token is None:
            self._first_token = seconds

    def answer(self, *, seconds: float, header_version: str | None, mask: Callable[[str], str]) -> Answer:
        if not self._complete:
            advice = "see the service's logs, and the timeouts of any proxy before it"
            raise Fault("The stream was cut short before its end marker", advice, passing=True)
        if self._pieces is None:
            advice = "mend that mapping, or see the service's logs; `rag-monitor init` can find it"
            raise Fault(f"The reply has no text at endpoint.answer ({self._settings.answer})", advice)

        def clean(texts: list[str] | None) -> tuple[str, ...] | None:
            return None if texts is None else tuple(mask(storable(text)) for text in texts)

        # Some chat templates open the block in the prompt, so that only its end is in the answer.
        text = _THINKING.sub("", mask(storable("".join(self._pieces)))).rpartition("</think>")[2]
        version = self._version or header_version
        return Answer(
            text=(self._settings.remove.sub("", text) if self._settings.remove else text).strip(),
            contexts=clean(self._contexts),
            document_ids=clean(self._document_ids),
            latency_seconds=seconds,
            first_token_seconds=self._first_token,
            system_version=mask(storable(version))[:_VERSION_LENGTH] if version else None,
        )


def as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return str(value).removesuffix(".0")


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
    if known[-len(found) :] != found:
        known += found
    return known


def _json_or_text(data: str) -> Any:
    try:
        return parse_json(data)
    except ValueError:
        return data


def _reported(error: Any) -> Fault:
    return Fault("The endpoint reported an error inside a successful reply", "see the service's logs", said=error)
