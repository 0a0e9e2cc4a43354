"""Eval sets and files of recorded answers, read whole."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path

from monitor.datasets.columns import find_column, how_to_map, listed
from monitor.datasets.conversations import ConversationRow, read_turns, split_turns
from monitor.datasets.dates import day_comes_first
from monitor.datasets.files import check_size, read_rows
from monitor.datasets.in_memory import rows_in_memory
from monitor.datasets.records import RecordReader, case_id
from monitor.datasets.rows import MAX_RECORDS, BadRow, Row, Unreadable, check_width, quoted
from monitor.datasets.settings import FIELDS, Columns
from monitor.datasets.suggestions import suggested_columns
from monitor.datasets.tables import UNNAMED
from monitor.datasets.values import spelling_key, value_at
from monitor.datasets.write import CASE_COLUMNS, CORE_COLUMNS, case_document
from monitor.domain.answers import Answer, Record
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.text import storable

_FAULTS_SHOWN = 10
_DECIMAL = re.compile(r"\d+\.(\d+)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    """A file's records in its own order, and how it was understood."""

    records: tuple[Record, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # our field -> the columns it was read from
    ignored: tuple[str, ...] = ()
    suggested: Mapping[str, str] = field(default_factory=dict)  # our field -> an ignored column that seems to hold it
    notes: tuple[str, ...] = ()
    rows: Sequence[tuple[str, Case]] = field(default=(), compare=False)  # each place and its case, repeats included

    @property
    def cases(self) -> tuple[Case, ...]:
        return tuple(record.case for record in self.records)


def load_eval_set(source: object, columns: Columns | None = None) -> Dataset:
    """Every case has its own id: a case that is repeated is kept once."""
    return _load(source, RecordReader("eval_set", columns))


def load_answers(source: object, columns: Columns | None = None) -> Dataset:
    """Every row is kept, so several records may share a case and its id."""
    return _load(source, RecordReader("answers", columns))


def name_of(source: object) -> str:
    return str(Path(source)) if isinstance(source, str | PathLike) else "The rows given"


def _load(source: object, reader: RecordReader) -> Dataset:
    """`source` is a path, or rows in memory."""
    path = name_of(source)
    if isinstance(source, str | PathLike):
        check_size(Path(source))
        unread = read_rows(Path(source), reader.columns, reader.note)
    else:
        unread = rows_in_memory(source)
    rows = list(islice(unread, MAX_RECORDS + 1))
    if len(rows) > MAX_RECORDS:
        raise InputError(f"{path}: it has more than {MAX_RECORDS:,} rows. Split it into several files.")
    split = [split_turns(row, reader) for row in rows]
    single = (each for row in split for each in (row.turns if isinstance(row, ConversationRow) else [row]))
    parsed = [row for row in single if isinstance(row, Row)]
    try:
        names = _inspect_columns(parsed, reader) if parsed else ()
    except Unreadable as error:
        raise InputError(f"{path}: {error}.") from None

    read: list[tuple[str, Record | BadRow]] = []
    for row in split:
        if isinstance(row, ConversationRow):
            read += read_turns(row, reader)
        elif (result := reader.read(row)) is not None:
            read.append((row.place, result))
    faults = [result for _, result in read if isinstance(result, BadRow)]
    placed = [(place, result) for place, result in read if isinstance(result, Record)]
    placed = _with_whole_ids(_unify_spellings(placed, reader), reader)
    records = _deduplicate(placed, reader, faults)
    if faults:
        raise InputError(_fault_message(path, faults))
    if not records:
        raise InputError(f"{path}: it holds no cases.")
    if repeats := len(placed) - len(records):
        reader.note(f"Rows left out because they repeat an earlier case: {repeats}.")
    if parsed[0].from_table:
        records = _without_unfilled_answers(records, reader)
        _note_stray_cells(parsed, names, reader)

    used = {column for columns in reader.used.values() for column in columns}
    sources = {name: [reader.columns.get(name) or column for column in reader.used.get(name, ())] for name in FIELDS}
    ignored = tuple(storable(name) for name in names if name not in used)
    return Dataset(
        records=tuple(records),
        columns={name: tuple(map(storable, columns)) for name, columns in sources.items() if columns},
        ignored=ignored,
        suggested=suggested_columns(ignored, _settled_fields(reader)),
        notes=tuple(reader.notes),
        rows=[(place, record.case) for place, record in placed],
    )


def _settled_fields(reader: RecordReader) -> set[str]:
    settled = {*reader.used, *reader.columns}
    if not settled.isdisjoint(opposites := {"answerable", "should_decline"}):
        settled |= opposites
    return settled | ({"generated_answer", "retrieved_document_ids"} if reader.purpose == "eval_set" else set())


def _with_whole_ids(placed: list[tuple[str, Record]], reader: RecordReader) -> list[tuple[str, Record]]:
    """pandas and spreadsheets save the id 7 as 7.0. Beside a 7.1, though, that is the number of a section."""
    sides = ((each.case.relevant_document_ids, each.answer or each.retrieval) for _, each in placed)
    ids = {name for relevant, found in sides for name in (*relevant, *((found and found.document_ids) or ()))}
    if {match[1] for match in map(_DECIMAL.fullmatch, ids) if match} != {"0"}:
        return placed
    reader.note("Document ids such as 7.0 are read as whole numbers.")

    def whole(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.removesuffix(".0") if _DECIMAL.fullmatch(name) else name for name in names)

    def retrieved(answer: Answer | None) -> Answer | None:
        return answer and replace(answer, document_ids=answer.document_ids and whole(answer.document_ids))

    def mended(record: Record) -> Record:
        case = replace(record.case, relevant_document_ids=whole(record.case.relevant_document_ids))
        return replace(record, case=case, answer=retrieved(record.answer), retrieval=retrieved(record.retrieval))

    return [(place, mended(record)) for place, record in placed]


def _inspect_columns(rows: Sequence[Row], reader: RecordReader) -> tuple[str, ...]:
    """Settle what only the whole file can: what `answer` means and which way round its dates are."""
    table, beside_turns = [], set(reader.used)
    for row in rows:
        try:
            table.append(reader.cells(row))
        except Unreadable as error:
            raise Unreadable(f"{row.place}: {error}") from None
    shapes = dict.fromkeys(map(tuple, table))
    names = tuple(dict.fromkeys(name for shape in shapes for name in shape))
    check_width(names)
    reader.names_in_file = names
    column_maps = {shape: reader.column_map(shape) for shape in shapes}

    def column(name: str) -> list[object]:
        sources = ((cells, column_maps[tuple(cells)].fields.get(name)) for cells in table if name in reader.used)
        return [value_at(cells[source[0]], source[1]) for cells, source in sources if source]

    for name, wanted in reader.columns.items():
        source = find_column(wanted, names) if wanted else None
        if (
            wanted
            and name not in beside_turns
            and (not source or (source[1] and all(value is None for value in column(name))))
        ):
            raise Unreadable(f"{name} is mapped to {quoted(wanted)}, which no row has (found {listed(names)})")
    if "question" not in reader.used:
        raise Unreadable(f"no column holds the question (found {listed(names)}). {how_to_map('question')}")
    reader.day_first = day_comes_first(column("created_at") + column("last_verified"))
    return names


def _unify_spellings(placed: list[tuple[str, Record]], reader: RecordReader) -> list[tuple[str, Record]]:
    """`Billing` among many `billing` would otherwise be a slice of its own."""
    counts = Counter(
        name
        for _, record in placed
        for name in (record.case.query_type, record.case.difficulty, *record.case.tags)
        if name
    )
    usual: dict[str, str] = {}
    respelled: dict[str | None, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name.swapcase())):
        if (best := usual.setdefault(spelling_key(name), name)) != name:
            respelled[name] = best
            reader.note(f"{quoted(name)} is read as {quoted(best)}, its usual spelling in this file.")

    def respell(case: Case) -> Case:
        return replace(
            case,
            query_type=respelled.get(case.query_type, case.query_type),
            difficulty=respelled.get(case.difficulty, case.difficulty),
            tags=tuple(respelled.get(tag, tag) for tag in case.tags),
        )

    return [(place, replace(record, case=respell(record.case))) for place, record in placed] if respelled else placed


def _deduplicate(placed: list[tuple[str, Record]], reader: RecordReader, faults: list[BadRow]) -> list[Record]:
    """Make each id stand for one case. An eval set keeps only the first row of each."""
    sharing: dict[str, list[int]] = {}
    for index, (_, record) in enumerate(placed):
        sharing.setdefault(record.case.id, []).append(index)
    records: list[Record | None] = [record for _, record in placed]
    for indices in (indices for indices in sharing.values() if len(indices) > 1):
        versions: dict[Case, list[int]] = {}
        for index in indices:
            case = placed[index][1].case
            if reader.purpose != "eval_set":  # there, the date and the notes may be the answer's
                case = replace(case, created_at=None, last_verified=None, annotator_notes=None)
            elif (case := replace(case, must_pass=False)) in versions:
                records[index] = None
                if placed[index][1].case.must_pass:  # the mark counts on whichever copy of a row has it
                    kept = versions[case][0]
                    records[kept] = placed[index][1]
                    placed[kept] = placed[kept][0], placed[index][1]
                continue
            versions.setdefault(case, []).append(index)
        first, *others = versions
        where = {case: placed[rows[0]][0] for case, rows in versions.items()}
        if first.id != case_id(first.question, first.history):
            for case in others:
                differing = ", ".join(name for name in CASE_COLUMNS if getattr(case, name) != getattr(first, name))
                cause = f"it has the same id ({quoted(case.id)}) as {where[first]}, but differs in {differing}"
                faults.append(BadRow(where[case], cause))
        elif others:
            places = ", ".join(islice(where.values(), _FAULTS_SHOWN))
            reader.note(f"One question is in rows that differ otherwise, each a case of its own: {places}.")
            # Named by content rather than by position, and by as little of it as tells them apart.
            by_reference = len({case.references for case in versions}) == len(versions)
            for case, rows in versions.items():
                name = f"{case.id}-{digest(case.references if by_reference else _content(case))[:8]}"
                for index in rows:
                    records[index] = replace(placed[index][1], case=replace(placed[index][1].case, id=name))
    return [record for record in records if record]


def _content(case: Case) -> dict[str, object]:
    """What names a case among others with its question. A later field counts only where it is filled in."""
    document = case_document(replace(case, must_pass=False))
    return {name: value for name, value in document.items() if value or name in CORE_COLUMNS}


def _note_stray_cells(rows: Sequence[Row], names: Sequence[str], reader: RecordReader) -> None:
    for name in (name for name in names if name.startswith(UNNAMED)):
        places = [row.place for row in rows if row.values.get(name)]
        if 0 < len(places) <= min(_FAULTS_SHOWN, len(rows) / 2):
            reader.note(f"Check for a misplaced quote or separator: only {', '.join(places)} has text in {name}.")


def _without_unfilled_answers(records: list[Record], reader: RecordReader) -> list[Record]:
    """A table has no null. A column left wholly blank was never filled in; a blank among answers is an empty answer."""
    empty = sum(record.answer is not None and not record.answer.text for record in records)
    if empty and not any(record.answer and record.answer.text for record in records):
        reader.note("The column of the system's answers is blank throughout, so no row has an answer.")
        return [replace(record, answer=None, retrieval=record.answer) for record in records]
    if empty and reader.purpose != "eval_set":
        reader.note(f"Blank cells read as empty answers: {empty}.")
    return records


def _fault_message(path: str, faults: list[BadRow]) -> str:
    places: dict[str, list[str]] = {}
    for fault in faults:
        places.setdefault(fault.cause, []).append(fault.place)
    lines = []
    for cause, where in islice(places.items(), _FAULTS_SHOWN):
        more = f" and {len(where) - _FAULTS_SHOWN} more" if len(where) > _FAULTS_SHOWN else ""
        lines.append(f"{', '.join(where[:_FAULTS_SHOWN])}{more}: {cause}.")
    if len(lines) == 1:
        return f"{path}, {lines[0]}"
    rest = [f"… and {len(places) - len(lines)} other faults."] if len(places) > len(lines) else []
    return "\n  ".join([f"{path}: {len(faults)} rows cannot be read.", *lines, *rest])
