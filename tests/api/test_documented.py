"""The examples of docs/python.md, run in order in a project like the one that they assume."""

import json
import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = re.findall(r"^```python\n(.*?)^```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.M | re.S)


def write_cases(folder, references):
    (folder / "evals").mkdir()
    rows = (
        {"id": f"c{n}", "question": f"Question {n}?", "reference_answer": each} for n, each in enumerate(references)
    )
    (folder / "evals/support.jsonl").write_text("\n".join(map(json.dumps, rows)))


async def test_the_examples_run(rig, monkeypatch):
    write_cases(rig.folder, ["14 days"] * 12)
    await rig.run()
    monkeypatch.chdir(rig.folder)

    exec("\n".join(EXAMPLES), names := {})

    names["test_quality"]()
    assert names["result"].passed
    assert names["result"].reports[0].baseline == "production's baseline"
    assert {row["trigger"] for row in names["scores"]} == {"rehearsal", "gate"}
    assert names["latest"].metrics["correctness"].value == 1


def test_a_failed_gate_is_a_failed_pytest_test_that_lists_the_cases(tmp_path):
    write_cases(tmp_path, ["14 days", "Yes", "14 days"])
    (tmp_path / "test_rag.py").write_text(f"import monitor\n{EXAMPLES[1]}")

    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_rag.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "1 failed" in output
    assert "exact_match is 0.667, under its floor of 0.9" in output
    assert re.search(r"c1: Question 1\?\nE +expected: Yes\nE +now: 14 days", output)
    assert "c0" not in output
    assert "tables.py" not in output
