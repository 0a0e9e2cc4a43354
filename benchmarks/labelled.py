"""Reading the public labelled sets as items to score."""

import json
from pathlib import Path
from typing import Any

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case, Turn

Row = dict[str, Any]


def rows(data: Path, name: str) -> list[Row]:
    with (data / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def item(row: Row, **changes: Any) -> Item:
    row = row | changes
    case = Case(
        id=str(row["id"]),
        question=row["question"],
        reference_answer=row.get("reference_answer"),
        acceptable_answer_variants=tuple(row.get("acceptable_answer_variants", ())),
        history=tuple(Turn(turn["role"], turn["content"]) for turn in row.get("history", ())),
    )
    contexts = tuple(row["contexts"]) if "contexts" in row else None
    return Item(case, Answer(text=row["generated_answer"], contexts=contexts))
