"""What the judging drivers read and write. They run in the peers' environments, with the model and the concurrency."""

import json
import sys
from pathlib import Path

MODEL, CONCURRENCY = sys.argv[1], int(sys.argv[2])
CASES = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]


def write_scores(by_case):
    Path("scores.jsonl").write_text("\n".join(json.dumps({"scores": scores}) for scores in by_case))
