import json

import pytest

from benchmarks.judge_prompt import record, replay, table


def test_requests_are_recorded_without_their_labels_and_replies_are_replayed(tmp_path):
    case = {"question": "When?", "reference_answer": "In May."}
    labelled = [
        {"metric": "correctness", "kind": "secret", "good": good, "case": case | {"generated_answer": answer}}
        for answer, good in (("May", True), ("June", False))
    ]

    record(labelled, tmp_path, "correctness", None)

    requests = list(tmp_path.glob("*/*.txt"))
    assert len({request.parent for request in requests}) == 2
    assert not any("secret" in request.read_text() for request in requests)
    with pytest.raises(SystemExit, match="2 of 2 cases have no verdict"):
        replay(labelled, tmp_path, "correctness", None)
    reply = {"declined": {"reason": "No.", "verdict": "no"}, "correctness": {"reason": "Fine.", "verdict": "yes"}}
    for request in requests:
        request.with_suffix(".json").write_text(json.dumps(reply))
    shown = table(replay(labelled, tmp_path, "correctness", None))
    assert "good: secret | 1 | 0 | 0 | 100%" in shown
    assert "bad: secret | 1 | 0 | 0 | 0%" in shown
