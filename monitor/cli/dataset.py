"""`dataset show`: how an eval set is read, and what in it needs attention."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, OptionalConfigFile, TargetName
from monitor.cli.parsing import parse_columns
from monitor.cli.terminal import out, plain, print_json, table
from monitor.datasets.lint import REVIEW_DAYS, last_looked_at, near_duplicates, stale_cases
from monitor.datasets.load import Dataset, load_eval_set
from monitor.datasets.settings import FIELDS, Columns
from monitor.datasets.suggestions import as_setting, suggestion_note
from monitor.datasets.write import case_document
from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.text import counted

_SHOWN = 10


def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, JSON, YAML, CSV, TSV or xlsx.")],
    column: ColumnOptions = None,
    config: OptionalConfigFile = None,
    target: TargetName = None,
    as_json: AsJson = False,
) -> None:
    dataset = load_eval_set(file, _configured_columns(file, config, target) | parse_columns(column))
    cases = _in_force(dataset.cases, file, config, target)
    if cases != dataset.cases:
        note = "People's edits are counted in. `rag-monitor dataset edits` lists them."
        dataset = replace(dataset, notes=(*dataset.notes, note))
    alike = near_duplicates(cases)
    stale = stale_cases(cases, datetime.now(UTC).date())
    if as_json:
        print_json(
            {
                "cases": [case_document(case) for case in cases],
                "columns": dataset.columns,
                "ignored_columns": dataset.ignored,
                "suggested_columns": dataset.suggested,
                "notes": dataset.notes,
                "counts": _counts(cases),
                "spread": _spread(cases),
                "near_duplicates": [[case.id for case in group] for group in alike],
                "stale": [case.id for case in stale],
            }
        )
        return

    out.print(plain(f"{file}: {counted(len(cases), 'case')}", style="bold"), soft_wrap=True)
    _print_reading(dataset)
    _print_spread(cases)
    _print_list("Near-duplicate groups", [_describe(group) for group in alike])
    _print_list(
        f"Not verified for {REVIEW_DAYS} days", [f"{last_looked_at(case)}  {_describe([case])}" for case in stale]
    )


def _configured_columns(file: Path, config: Path | None, name: str | None) -> Columns:
    """The mapping of the named target, or else of the targets whose eval set this file is."""
    if config is None and name is None:
        return {}
    from monitor.config.load import load_config  # only now: it takes longer than reading most files

    targets = load_config(config or DEFAULT_CONFIG, ignore=("database", "server", "judge", "alerts")).select(name)
    mappings = [target.columns or {} for target in targets if name or target.has_dataset(file)]
    if any(mapping != mappings[0] for mapping in mappings):
        raise InputError(f"Several targets read {file}, with different columns. Choose one with --target.")
    return mappings[0] if mappings else {}


def _in_force(cases: tuple[Case, ...], file: Path, config_file: Path | None, name: str | None) -> tuple[Case, ...]:
    """With the edits of the one target that reads this file, if its database is at hand."""
    if config_file is None and name is None:
        return cases
    from monitor.config.load import load_config, load_target

    config = load_config(config_file or DEFAULT_CONFIG, ignore=("server", "judge", "alerts"), if_available=["database"])
    readers = [target for target in config.select(name) if target.has_dataset(file)]
    if len(readers) != 1 or (config.database_file and not config.database_file.exists()):
        return cases
    from monitor.review.editing import with_edits  # only now: SQLAlchemy is slow to import

    with closing(config.open_database()) as database, database.read() as connection:
        return tuple(with_edits(connection, load_target(config, readers[0], cases)).cases)


def _counts(cases: Sequence[Case]) -> dict[str, int]:
    return {
        "with_reference": sum(bool(case.references) for case in cases),
        "with_relevant_documents": sum(bool(case.relevant_document_ids) for case in cases),
        "to_decline": sum(case.should_decline for case in cases),
        "without_dates": sum(not (case.last_verified or case.created_at) for case in cases),
    }


def _spread(cases: Sequence[Case]) -> dict[str, dict[str, int]]:
    spread: dict[str, dict[str, int]] = {"query_type": {}, "difficulty": {}, "tag": {}}
    for (dimension, name), count in Counter(part for case in cases for part in case.slices).most_common():
        spread.setdefault(dimension, {})[name] = count
    return spread


def _print_reading(dataset: Dataset) -> None:
    first = dataset.records[0]
    example = case_document(first.case) | {"labels": dict(first.labels)}
    example["turns"] = first.case.turn and sum(case.conversation == first.case.conversation for case in dataset.cases)
    if answer := first.answer:
        example |= {
            "generated_answer": answer.text,
            "contexts": list(answer.contexts or ()),
            "retrieved_document_ids": list(answer.document_ids or ()),
            "tool_calls": list(map(str, answer.tool_calls or ())),
        }
    reading = table("Field", "Column", "In the first case")
    for field in FIELDS:
        if columns := dataset.columns.get(field):
            value = example.get(field)
            shown = str(value) if value or value is False else "-"
            reading.add_row(field, plain(", ".join(columns), width=40), plain(shown, width=70))
    out.print()
    out.print(reading)
    out.print()
    if dataset.ignored:
        out.print(plain(f"Ignored columns: {', '.join(dataset.ignored)}", width=2000))
    if dataset.suggested:
        out.print(plain(suggestion_note(as_setting(dataset.suggested)), style="yellow"), soft_wrap=True)
    for note in dataset.notes:
        out.print(plain(note))


def _print_spread(cases: Sequence[Case]) -> None:
    counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in _counts(cases).items())
    out.print(f"Cases: {', '.join(counts)}")
    for dimension, names in _spread(cases).items():
        if names:
            parts = [
                f"{name[:60]} {count:,} ({count / len(cases):.0%})" for name, count in list(names.items())[:_SHOWN]
            ]
            more = f", and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
            out.print(plain(f"By {dimension.replace('_', ' ')}: {', '.join(parts)}{more}", width=2000))


def _describe(group: Sequence[Case]) -> str:
    lines = [plain(f"{case.id}  {case.question}", width=100).plain for case in group[:3]]
    return "\n    ~ ".join(lines + [f"and {len(group) - 3:,} more"] * (len(group) > 3))


def _print_list(title: str, entries: Sequence[str]) -> None:
    out.print(plain(f"\n{title}: {len(entries):,}", style="bold"))
    for entry in entries[:_SHOWN]:
        out.print(plain(f"  {entry}"))
    if len(entries) > _SHOWN:
        out.print(f"  and {len(entries) - _SHOWN:,} more; --json lists them all")
