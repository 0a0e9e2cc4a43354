import json

import pytest

from tests.support.judge import error
from tests.support.rig import case

ROWS = [
    case(1) | {"generated_answer": "code1", "retrieved_document_ids": ["doc1"]},
    case(2) | {"generated_answer": "", "retrieved_document_ids": []},
    case(3) | {"generated_answer": "Code3!", "retrieved_document_ids": ["x", "doc3"]},
    case(4) | {"generated_answer": "no idea"},
]
JUDGED = ("--config", "monitor.yaml", "--metrics", "correctness")


@pytest.fixture
def answers(rig):
    rig.write_cases(ROWS)
    return rig.dataset


def test_a_file_is_scored_with_no_configuration_and_leaves_no_database(rig, answers):
    (run,) = rig.json("score", answers, "--metrics", "exact_match,mrr", "--out", "out.jsonl")["runs"]

    assert run["metrics"]["exact_match"].items() >= {"value": 0.5, "median": 0.5, "pass_rate": 0.5}.items()
    assert run["metrics"]["mrr"].items() >= {"value": 0.5, "scored": 3, "skipped": 1, "pass_rate": None}.items()
    rows = [json.loads(line) for line in (rig.folder / "out.jsonl").read_text().splitlines()]
    assert [(row["id"], row["scores"]["mrr"]) for row in rows] == [("q1", 1), ("q2", 0), ("q3", 0.5), ("q4", None)]
    assert not (rig.folder / "monitor.db").exists()


def test_each_failure_is_listed_with_its_reason_and_a_low_pass_rate_exits_1(rig, answers):
    result = rig.command("score", answers, *JUDGED, "--min-pass-rate", "0.6", expect=1)
    rig.command("score", answers, *JUDGED, "--min-pass-rate", "0.5")

    assert "The answer is empty." in result.stdout
    assert "Scripted correctness: no." in result.stdout
    assert "50.0%, under the required 60.0%" in result.stderr
    assert len(rig.judge.calls) == 3, "the second run reuses the verdicts"


def test_a_pass_rate_that_could_not_be_measured_is_no_pass(rig, answers):
    rig.judge.fault = lambda call: error(401)
    rig.command("score", answers, *JUDGED, "--min-pass-rate", "0", expect=3)
    rig.command("score", answers, "--metrics", "mrr,faithfulness", "--min-pass-rate", "faithfulness=0", expect=3)


def test_a_row_without_an_answer_is_an_error_or_is_asked_of_the_target(rig):
    rig.write_cases([ROWS[3], case(5)])

    assert "q5" in rig.command("score", rig.dataset, *JUDGED, expect=2).stderr
    (run,) = rig.json("score", rig.dataset, *JUDGED, "--target", "support")["runs"]

    assert run["metrics"]["correctness"]["value"] == 0.5
    assert len(rig.endpoint.requests) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metrics", "recal@5"], "did you mean recall@5"),
        (["--metrics", "mrr", "--min-pass-rate", "0.5"], "correctness, which is not being scored"),
        (["--metrics", "mrr", "--min-pass-rate", "mrr=0.5"], "no pass mark"),
        (["--min-pass-rate", "90"], "from 0 to 1"),
        (["--out", "cases.jsonl"], "would overwrite"),
    ],
)
def test_bad_options_are_refused_before_any_work(rig, answers, options, message):
    assert message in rig.command("score", answers, *options, expect=2).stderr
