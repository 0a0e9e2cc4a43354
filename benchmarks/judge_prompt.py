"""How well the LLM judge's prompt works, with verdicts from any model that has not seen the labels.

    python -m benchmarks.judge_prompt sample DATA ROWS [--tuning]
    python -m benchmarks.judge_prompt record ROWS FOLDER [--checkout PATH] [--metrics LIST]
    python -m benchmarks.judge_prompt replay ROWS FOLDER [--checkout PATH] [--metrics LIST] [--misses]

`sample` writes labelled ROWS, which the model must not see. `record` writes each request that `rag-monitor score` makes
for them to FOLDER/BATCH/NAME.txt. Have the model answer each batch afresh, with each reply in NAME.json beside its
request. `replay` scores again, with those replies. `--checkout` runs another version's code, such as the last release.

No row is from a conversation or question that the prompt was written on. Of the 119 published rows, people labelled 83,
eight are answers to another turn, and 28 are top-rated answers made wrong by `wrong_edits.py`.
"""

import argparse
import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.labelled import Row, rows
from benchmarks.wrong_edits import WRONG_EDITS
from monitor.domain.metrics import DEFAULT_PASS_MARK
from tests.support.command import COMMAND
from tests.support.http import Request, Response, http_server
from tests.support.judge import completion, error

BATCHES = 4
_CONVERSATION = ("question", "history", "generated_answer")
_SHOWN = {"correctness": (*_CONVERSATION, "reference_answer"), "faithfulness": (*_CONVERSATION, "contexts")}
_ON_THE_QUESTION = {"top marks": True, "another turn's answer": False}  # the kinds that label answer_relevance too


def sample(data: Path, *, tuning: bool) -> list[Row]:
    """From one half of MTRAG's conversations, and the matching part of RAGTruth."""

    def shuffled(name: str) -> list[Row]:
        found = rows(data, name)
        return random.Random(0).sample(found, len(found))

    rated = shuffled("long_answers/mtrag_rated")
    conversations = sorted({row["conversation"] for row in rated})
    middle = len(conversations) // 2
    half = conversations[:middle] if tuning else conversations[middle:]
    turns = [row for row in rated if row["conversation"] in half and row["system"] != "reference"]
    ours = {(row["question"], row["reference_answer"]) for row in turns}
    top = [row for row in turns if row["answerability"] == "answerable" and min(row["rated"].values()) == 4]
    distant = [
        row
        for row in shuffled("long_answers/mtrag_correctness")
        if (row["question"], row["reference_answer"]) in ours and not row["labels"]["correctness"]
    ]
    grounded = [row for row in turns if row["contexts"]]
    ragtruth = shuffled(f"faithfulness/ragtruth_qa_{'fit' if tuning else 'test'}")
    groups = [
        ("correctness", "top marks", True, top[:30]),
        ("correctness", "another turn's answer", False, distant[:8]),
        *(("correctness", kind, False, edited(top, edits)) for kind, edits in WRONG_EDITS.items()),
        ("faithfulness", "MTRAG", True, [row for row in grounded if row["rated"]["faithfulness"] == 4][-20:]),
        ("faithfulness", "MTRAG", False, [row for row in grounded if row["rated"]["faithfulness"] <= 2][:8]),
        ("faithfulness", "RAGTruth", True, [row for row in ragtruth if row["labels"]["faithfulness"]][:12]),
        ("faithfulness", "RAGTruth", False, [row for row in ragtruth if not row["labels"]["faithfulness"]][:16]),
    ]
    return [
        {"metric": metric, "kind": kind, "good": good, "case": {key: row[key] for key in _SHOWN[metric] if key in row}}
        for metric, kind, good, members in groups
        for row in members
    ]


def edited(right: list[Row], edits: list[tuple[str, str, str]]) -> list[Row]:
    return [
        row | {"generated_answer": re.sub(pattern, replacement, row["generated_answer"], flags=re.DOTALL)}
        for key, pattern, replacement in edits
        for row in right
        if row["id"] == key
    ]


def request_text(request: Request) -> str:
    return "".join(f"=== {message['role']} ===\n{message['content']}\n" for message in request.json["messages"])


def name_of(text: str) -> str:
    """It tells nothing of the label, and sorting by it shuffles."""
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def score(labelled: list[Row], respond: Callable[[Request], object], metrics: str, checkout: Path | None) -> list[Row]:
    """Each row as `score --out` gives it, with `respond` as the judge's server."""
    with tempfile.TemporaryDirectory() as folder, http_server(respond) as server:
        judge = {"model": "recorded", "base_url": f"{server.url}/v1", "api_key": "none"}
        Path(folder, "monitor.yaml").write_text(json.dumps({"judge": judge}))
        cases = (json.dumps(row["case"] | {"id": str(place)}) for place, row in enumerate(labelled))
        Path(folder, "cases.jsonl").write_text("\n".join(cases))
        command = [COMMAND, "score", "cases.jsonl", "--config", "monitor.yaml", "--metrics", metrics]
        environment = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
        done = subprocess.run(
            [*command, "--out", "scored.jsonl"],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if not Path(folder, "scored.jsonl").exists():
            sys.exit(done.stderr)
        return rows(Path(folder), "scored")


def record(labelled: list[Row], folder: Path, metrics: str, checkout: Path | None) -> None:
    questions: dict[str, str] = {}

    def respond(request: Request) -> object:
        questions[request_text(request)] = json.loads(request.json["messages"][-1]["content"])["question"]
        axes = request.json["response_format"]["json_schema"]["schema"]["properties"]
        return completion(json.dumps({axis: {"reason": "Recorded.", "verdict": "no"} for axis in axes}))

    score(labelled, respond, metrics, checkout)
    # Dealt out by question, so that an answer and its spoiled copy are seldom in one batch to be compared.
    for place, text in enumerate(sorted(questions, key=lambda text: (questions[text], name_of(text)))):
        batch = folder / str(place % BATCHES + 1)
        batch.mkdir(parents=True, exist_ok=True)
        (batch / f"{name_of(text)}.txt").write_text(text, encoding="utf-8")
    print(f"{len(questions)} requests in {BATCHES} batches under {folder}")


def replay(labelled: list[Row], folder: Path, metrics: str, checkout: Path | None) -> list[Row]:
    """The rows, each with its `scores` and `reasons`. It stops unless every request has a valid reply."""
    replies = {path.stem: path.read_text(encoding="utf-8") for path in folder.glob("*/*.json")}

    def respond(request: Request) -> Response | Row:
        name = name_of(request_text(request))
        return completion(replies[name]) if name in replies else error(422, f"there is no valid reply {name}.json")

    scored = score(labelled, respond, metrics, checkout)
    if failed := [row["reasons"][row["failed"][0]] for row in scored if row["failed"]]:
        sys.exit("\n".join([f"{len(failed)} of {len(scored)} cases have no verdict:", *failed[:10]]))
    return [row | result for row, result in zip(labelled, scored, strict=True)]


def outcome(row: Row, metric: str) -> str:
    value = row["scores"][metric]
    return "skipped" if value is None else "passed" if value >= DEFAULT_PASS_MARK else "failed"


def table(scored: list[Row]) -> str:
    counts: defaultdict[tuple[str, bool, str], Counter[str]] = defaultdict(Counter)
    for row in scored:
        for metric, kind in (row["metric"], row["kind"]), ("both", "all"):
            counts[metric, row["good"], kind][outcome(row, row["metric"])] += 1
        if row["kind"] in _ON_THE_QUESTION and "answer_relevance" in row["scores"]:
            counts["answer_relevance", _ON_THE_QUESTION[row["kind"]], row["kind"]][
                outcome(row, "answer_relevance")
            ] += 1
    lines = ["| Metric | Answers | Passed | Failed | Skipped as declining | Right |", "|---" * 6 + "|"]
    for (metric, good, kind), count in sorted(counts.items(), key=lambda each: (each[0][0], not each[0][1])):
        right = count["passed" if good else "failed"] / count.total()
        cells = metric, f"{'good' if good else 'bad'}: {kind}", count["passed"], count["failed"], count["skipped"]
        lines.append(f"| {' | '.join(map(str, cells))} | {right:.0%} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["sample", "record", "replay"])
    parser.add_argument("source", type=Path)
    parser.add_argument("place", type=Path)
    parser.add_argument("--tuning", action="store_true", help="sample the part that the prompt was written on")
    parser.add_argument("--checkout", type=Path)
    parser.add_argument("--metrics", default="correctness,faithfulness,answer_relevance")
    parser.add_argument("--misses", action="store_true", help="list the verdicts that differ from the label")
    options = parser.parse_args()
    if options.step == "sample":
        options.place.write_text("\n".join(map(json.dumps, sample(options.source, tuning=options.tuning))))
        return
    labelled = [json.loads(line) for line in options.source.read_text().splitlines()]
    if options.step == "record":
        record(labelled, options.place, options.metrics, options.checkout)
        return
    scored = replay(labelled, options.place, options.metrics, options.checkout)
    print(table(scored))
    for row in scored if options.misses else ():
        if outcome(row, row["metric"]) != ("passed" if row["good"] else "failed"):
            print(f"\n{row['kind']}: {row['question']}\n{row['reasons'][row['metric']]}")


if __name__ == "__main__":
    main()
