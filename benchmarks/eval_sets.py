"""How long an eval set takes to load in each format: `python -m benchmarks.eval_sets [--cases N]`."""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml
from openpyxl import Workbook

from monitor.datasets.lint import near_duplicates
from monitor.datasets.load import load_eval_set

T = TypeVar("T")


def made_up_cases(count: int) -> list[dict[str, Any]]:
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(5000)]
    return [
        {
            "id": f"case-{number}",
            "question": " ".join(chance.choices(words, k=12)) + "?",
            "reference_answer": " ".join(chance.choices(words, k=30)) + ".",
            "relevant_document_ids": [f"doc-{chance.randrange(9999)}" for _ in range(2)],
            "query_type": chance.choice(["factual_lookup", "synthesis"]),
            "difficulty": chance.choice(["easy", "hard"]),
            "tags": chance.sample(words[:20], 2),
            "last_verified": str(date(2025, 1, 1) + timedelta(days=chance.randrange(365))),
        }
        for number in range(count)
    ]


def save_in_every_format(cases: list[dict[str, Any]], folder: Path) -> None:
    (folder / "set.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "set.json").write_text(json.dumps(cases, indent=2))
    (folder / "set.yaml").write_text(yaml.dump(cases, Dumper=yaml.CSafeDumper))
    for name, separator, spell in (
        ("set.csv", ",", json.dumps),
        ("python-lists.csv", ",", str),
        ("set.tsv", "\t", json.dumps),
    ):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows(_table(cases, spell))
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in _table(cases, json.dumps):
        sheet.append(cells)
    book.save(folder / "set.xlsx")


def _table(cases: list[dict[str, Any]], spell: Callable[[Any], str]) -> list[list[str]]:
    return [
        list(cases[0]),
        *([spell(cell) if isinstance(cell, list) else cell for cell in case.values()] for case in cases),
    ]


def timed(label: str, job: Callable[[], T]) -> T:
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    print(f"{label:<18} {time.perf_counter() - wall:6.2f} s wall {time.process_time() - cpu:6.2f} s CPU", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    count = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as folder:
        save_in_every_format(made_up_cases(count), Path(folder))
        cases = load_eval_set(Path(folder, "set.jsonl")).cases
        for path in sorted(Path(folder).iterdir()):
            if timed(path.name, partial(load_eval_set, path)).cases != cases:
                raise SystemExit(f"{path.name} gave different cases")
    timed("near-duplicates", partial(near_duplicates, cases))


if __name__ == "__main__":
    main()
