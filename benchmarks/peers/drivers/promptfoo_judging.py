"""promptfoo's command, on answers that its `echo` provider hands back."""

import json
import subprocess
from pathlib import Path

from files import CASES, CONCURRENCY, MODEL, write_scores

checks = [
    {"type": "factuality", "value": "{{reference_answer}}"},
    {"type": "context-faithfulness", "threshold": 0},
    {"type": "context-relevance", "threshold": 0},
]
suite = {
    "providers": ["echo"],
    "prompts": ["{{generated_answer}}"],
    "defaultTest": {
        "assert": [check | {"metric": check["type"]} for check in checks],
        "options": {"provider": f"openai:chat:{MODEL}", "disableVarExpansion": True},
    },
    "tests": [{"vars": case | {"query": case["question"], "context": case["contexts"]}} for case in CASES],
}
Path("promptfooconfig.json").write_text(json.dumps(suite))
options = ["--max-concurrency", str(CONCURRENCY), "--output", "results.json", "--no-table"]
subprocess.run(["promptfoo", "eval", *options], check=True)
write_scores(each["namedScores"] for each in json.loads(Path("results.json").read_text())["results"]["results"])
