"""Eval sets and files of recorded answers, read whole."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from monitor.datasets.settings import Columns
from monitor.domain.answers import Answer, Record
from monitor.domain.cases import Case
from monitor.domain.digest import digest
from monitor.domain.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    records: tuple[Record, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def cases(self) -> tuple[Case, ...]:
        return tuple(record.case for record in self.records)


def load_eval_set(path: Path, columns: Columns | None = None) -> Dataset:
    return load_answers(path, columns)


def load_answers(path: Path, columns: Columns | None = None) -> Dataset:
    try:
        rows = [json.loads(line) for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    records = []
    for row in rows:
        row |= {name: row.get(column) for name, column in (columns or {}).items()}
        row = {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}
        known = row.keys() & set(Case.__slots__) - {"created_at", "last_verified", "history"}
        case = Case(**{"id": digest(row["question"])[:12], **{key: row[key] for key in known}})
        text, contexts, ids = row.get("generated_answer"), row.get("contexts"), row.get("retrieved_document_ids")
        answer = None if text is None else Answer(text=text, contexts=contexts, document_ids=ids)
        records.append(Record(case=case, answer=answer, labels=row.get("labels", {})))
    return Dataset(records=tuple(records))
