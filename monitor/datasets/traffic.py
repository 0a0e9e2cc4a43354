"""Rows of a query log -> queries."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, time, timedelta
from functools import cache, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from monitor.datasets import values
from monitor.datasets.columns import find_column, normalized_name
from monitor.datasets.dates import AmbiguousDate, day_comes_first, read_time
from monitor.datasets.files import read_rows
from monitor.datasets.masking import masked_message
from monitor.datasets.records import RecordReader, case_id
from monitor.datasets.rows import MAX_COLUMNS, BadRow, Row, Unreadable, quoted
from monitor.datasets.settings import FIELDS, TRAFFIC_FIELDS, Columns, TrafficColumns
from monitor.datasets.suggestions import as_options, as_setting, suggested_columns, suggestion_note
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.text import storable
from monitor.domain.traffic import Query

MAX_QUESTION_CHARACTERS = 100_000

# What a log records beside the question and its answer, and the usual names of each.
_EVENT_COLUMNS = {
    "time": "time timestamp asked_at created_at start_time datetime ts date",
    "user_group": "user_group group user_segment segment cohort",
    "feedback": "feedback user_feedback thumbs thumb vote thumbs_up thumbs_down",
    "asked_again": "asked_again user_asked_again reasked repeated rephrased",
    "version": "system_version app_version service_version release version",
    "model": "model model_name",
    "session": "session_id conversation_id thread_id session",
    "trace_id": "trace_id",
}
# Phoenix, LangSmith and Langfuse export the steps of a request as rows of their own.
_PARENT_COLUMNS = ("parent_id", "parent_run_id", "parentObservationId")
_SPAN_COLUMNS = ("span_kind", "run_type", "parent_run_id", "parentObservationId")
_SPAN_ID_COLUMNS = ("id", "span_id", "context.span_id")
_LABELS = ("version", "model", "session", "trace_id")  # no record is rejected over these
_UP = frozenset(("up", "thumbsup", "thumbup", "upvote", "like", "liked", "positive", "good", "helpful"))
_DOWN = frozenset(
    ("down", "thumbsdown", "thumbdown", "downvote", "dislike", "disliked", "negative", "bad", "unhelpful", "nothelpful")
)
# A clock that is local but does not say so runs this far ahead of UTC.
_MAX_UTC_OFFSET = timedelta(hours=14)
_OPENING_ROWS = 2  # two logs may well begin with the same favourite question


class QueryReader:
    """Reads the rows of one file or request."""

    def __init__(self, columns: TrafficColumns, *, now: datetime) -> None:
        self._mapping: Mapping[str, str | None] = {str(field): name for field, name in columns.items()}
        # What only an eval set needs is left unread, so that it can spoil no record.
        self._columns: Columns = {
            field: self._mapping.get(field) for field in FIELDS if field in self._mapping or field not in TRAFFIC_FIELDS
        }
        self._records = RecordReader("traffic", self._columns)
        self._now = now
        self._event_columns = lru_cache(maxsize=1024)(self._find_event_columns)
        self._seen: dict[str, None] = {}
        self._used: dict[str, str] = {}
        self._copies: Counter[str] = Counter()
        self._day_first: Callable[[], bool | None] = lambda: None

    @property
    def notes(self) -> list[str]:
        suggested = suggested_columns(self.ignored, {*self.columns, *self._mapping}, in_log=True)
        how = f"give {as_options(suggested)}, or {as_setting(suggested, 'traffic.columns')}"
        offer = [suggestion_note(how)] if suggested else []
        return [*map(masked_message, self._records.notes), *offer]

    @property
    def columns(self) -> dict[str, str]:
        """Our field -> the column that it was read from."""
        used = {field: next(iter(names)) for field, names in self._records.used.items()} | self._used
        return {field: masked_message(storable(name)) for field, name in used.items()}

    @property
    def ignored(self) -> list[str]:
        used = {name for names in self._records.used.values() for name in names} | set(self._used.values())
        return [masked_message(quoted(name)).strip("'") for name in self._seen if name not in used][:50]

    def read_file(self, path: Path) -> Iterator[Query | BadRow]:
        rows = read_rows(path, self._columns)
        try:
            # A log is known by how it opens, which stays the same as it grows or is renamed.
            opening = list(islice(rows, _OPENING_ROWS))
            source = digest(*(_fingerprint(row) for row in opening if isinstance(row, Row)))
            # Each takes another pass over the file, so only a log that needs it pays for it.
            self._day_first = cache(lambda: day_comes_first(self._times(path)))
            span_ids = cache(lambda: _span_ids(read_rows(path, self._columns)))
            for number, row in enumerate(chain(opening, rows)):
                if (parent := _parent_span(row)) and parent in span_ids():
                    self._records.note("Spans whose parent is in the file are left out, so each request counts once.")
                elif query := self.read(row, f"{source} {number}"):
                    yield query
        except InputError as error:
            raise InputError(f"{path}{masked_message(str(error).removeprefix(str(path)))}") from None

    def _times(self, path: Path) -> Iterator[object]:
        for row in read_rows(path, self._columns):
            cells = self._records.cells(row) if isinstance(row, Row) else {}
            if source := self._event_columns(tuple(cells)).get("time"):
                yield values.value_at(cells[source[0]], source[1])

    def read(self, row: Row | BadRow, origin: str) -> Query | BadRow | None:
        """`origin` helps to name the event if the row has neither an id nor a time of day."""
        try:
            if isinstance(row, BadRow):
                raise Unreadable(row.cause)
            return self._query(row, origin)
        except Unreadable as error:
            return BadRow(row.place, masked_message(storable(str(error))))

    def _query(self, row: Row, origin: str) -> Query | None:
        record = self._records.read(row)
        if isinstance(record, BadRow):
            raise Unreadable(record.cause)
        if record is None:
            return None
        case, answer = record.case, record.answer
        if len(case.question) > MAX_QUESTION_CHARACTERS:
            raise Unreadable(f"its question is longer than {MAX_QUESTION_CHARACTERS:,} characters")
        had_id = not case.id.startswith("q-") or case.id != case_id(case.question, case.history)
        if answer and row.from_table and not answer.text:
            answer = None  # a table has no null, and an answer that was not logged must not score 0
        event = self._event_values(row)
        is_timed = bool((at := event.get("time")) and at.time() != time())
        return Query(
            key=digest("id", case.id) if had_id else self._key(row, None if is_timed else origin),
            is_known_by_time=is_timed and not had_id,
            at=min(at or self._now, self._now),
            undated=not at,
            # The case's id is generated when it is read back, as most records never are.
            case=Case(id="", question=case.question, history=case.history),
            answer=answer,
            user_group=event.get("user_group"),
            thumbs_down=event.get("feedback"),
            asked_again=event.get("asked_again"),
            **{field: event.get(field) for field in _LABELS},
        )

    def _key(self, row: Row, origin: str | None) -> str:
        """An event with a time of day needs no `origin`: it is the same wherever it stands, so exports may overlap."""
        content = _fingerprint(row)
        if origin is not None:
            return digest(content, origin)
        self._copies[content] += 1
        return digest(content, self._copies[content])

    def _event_values(self, row: Row) -> dict[str, Any]:
        cells, found = self._records.cells(row), dict[str, Any]()
        for field, (column, path) in self._event_columns(tuple(cells)).items():
            try:
                word = values.text(values.value_at(cells[column], path))
                if word.lower() not in values.UNSET or (field == "user_group" and word.isupper()):  # NA is a region
                    found[field] = self._convert(field, word, (column, *path)[-1])
            except Unreadable as error:
                if field not in _LABELS:
                    raise Unreadable(f"{quoted(column)} {error}. To ignore it, map {field} to nothing") from None
        return found

    def _convert(self, field: str, word: str, column: str) -> object:
        match field:
            case "time":
                try:
                    at = read_time(word)
                except AmbiguousDate:
                    at = read_time(word, self._day_first())
                if at and at > self._now + _MAX_UTC_OFFSET:
                    raise Unreadable("holds a time in the future")
                return at
            case "feedback":
                return is_thumbs_down(word, column)
        return values.flag(word) if field == "asked_again" else word

    def _find_event_columns(self, names: tuple[str, ...]) -> dict[str, tuple[str, tuple[str, ...]]]:
        if len(self._seen) < MAX_COLUMNS:
            self._seen |= dict.fromkeys(names)
        # Tracing tools keep such columns under `metadata`.
        by_last_step = {normalized_name(name.rpartition(".")[2]): name for name in sorted(names, key=len, reverse=True)}
        found = {}
        for field, usual in _EVENT_COLUMNS.items():
            if field in self._mapping:
                source = find_column(wanted, names) if (wanted := self._mapping[field]) else None
            else:
                known = (by_last_step.get(normalized_name(name)) for name in usual.split())
                source = next(((name, ()) for name in known if name), None)
            if source:
                found[field] = source
                self._used.setdefault(field, source[0])
        return found


def _parent_span(row: Row | BadRow) -> str:
    parent = next(filter(None, map(row.values.get, _PARENT_COLUMNS)), "") if isinstance(row, Row) else ""
    is_span = parent and isinstance(row, Row) and not row.values.keys().isdisjoint(_SPAN_COLUMNS)
    return parent if is_span and isinstance(parent, str) else ""


def _span_ids(rows: Iterator[Row | BadRow]) -> set[str]:
    found = (row.values.get(name) for row in rows if isinstance(row, Row) for name in _SPAN_ID_COLUMNS)
    return {each for each in found if isinstance(each, str)}


def _fingerprint(row: Row) -> str:
    return hashlib.sha256(repr(row.values).encode()).hexdigest()[:32]


def is_thumbs_down(word: str, column: str) -> bool:
    if word[0] in "👍👎":
        return word[0] == "👎"
    if word in ("-1", "-1.0", "+1"):
        return word[0] == "-"
    if (name := normalized_name(word[:30])) in _UP or name in _DOWN:
        return name in _DOWN
    try:
        return values.flag(word) == normalized_name(column).endswith("down")
    except Unreadable:
        raise Unreadable(f"holds {quoted(word)}, which is neither up nor down") from None
