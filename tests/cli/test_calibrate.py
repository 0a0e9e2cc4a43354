import json

import pytest

from tests.support.command import rag_monitor, rag_monitor_json
from tests.support.judge import error, judge_server


def row(index, answer, **labels):
    case = {"id": f"q{index}", "question": f"How long does refund {index} take?", "reference_answer": "30 days"}
    return case | {"generated_answer": answer, "labels": labels}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def configure(path, judge, **more):
    return write(path, [{"judge": judge.settings(), **more}])


@pytest.fixture
def labelled(tmp_path):
    """A judge that goes by containment is right on all of these but the last two."""
    answers = [("30 days", 1)] * 14 + [("90 days", 0)] * 14 + [("A month [red]", 1), ("Not 30 days", 0)]
    rows = [row(index, answer, correctness=label) for index, (answer, label) in enumerate(answers)]
    return write(tmp_path / "labels.jsonl", [*rows, row(99, "Nobody read this one.")])


def test_a_judge_is_held_against_the_labelled_rows_and_its_verdicts_are_reused(labelled, tmp_path):
    with judge_server() as judge:
        config = configure(tmp_path / "monitor.yaml", judge, pass_marks={"correctness": 0.4})
        document = rag_monitor_json("calibrate", labelled, "--config", config)
        shown = rag_monitor("calibrate", labelled, "--config", config).stdout

    result = document["judges"][0]["metrics"]["correctness"]
    assert result["agreement"]["low"] < result["agreement"]["value"] == pytest.approx(28 / 30)
    assert (result["scored"], result["pass_mark"]) == (30, 0.4)
    assert [each["id"] for each in result["disagreements"]] == ["q28", "q29"]
    assert len(judge.calls) == 30
    assert "0.933 (" in shown
    assert "A month [red]" in shown
    assert "Scripted correctness: no." in shown


def test_a_target_brings_its_own_pass_marks(rig, labelled):
    rig.configure(pass_marks={"correctness": 0.3})
    document = rig.json("calibrate", labelled, "--target", "support")
    assert document["judges"][0]["metrics"]["correctness"]["pass_mark"] == 0.3
    assert rig.endpoint.requests == []


def test_the_better_of_two_judges_is_named(labelled, tmp_path):
    with judge_server(lambda call: {"correctness": "yes"}) as lenient, judge_server() as careful:
        configs = [
            "--config",
            configure(tmp_path / "a.yaml", lenient),
            "--against",
            configure(tmp_path / "b.yaml", careful),
        ]
        shown = rag_monitor("calibrate", labelled, *configs).stdout
        gap = rag_monitor_json("calibrate", labelled, *configs)["comparison"]["correctness"]["balanced_accuracy"]

    assert "b.yaml) has the better balanced accuracy" in " ".join(shown.split())
    assert 0 < gap["low"] < gap["value"] == pytest.approx(14 / 15 - 0.5)


def test_a_judge_that_is_down_gives_no_figure(labelled, tmp_path):
    with judge_server(fault=lambda call: error(401)) as judge:
        config = configure(tmp_path / "monitor.yaml", judge)
        result = rag_monitor("calibrate", labelled, "--config", config, "--json", expect=3)

    measured = json.loads(result.stdout)["judges"][0]["metrics"]["correctness"]
    assert (measured["agreement"], measured["failed"]) == (None, 30)
    assert "judge.api_key" in result.stderr


def test_two_answers_to_one_case_both_count_and_a_label_for_no_metric_is_reported(tmp_path):
    file = write(tmp_path / "a.jsonl", [row(1, "30 days", exact_match=1, useful=1), row(1, "No", exact_match=0)])

    result = rag_monitor("calibrate", file, "--json", cwd=tmp_path)

    assert json.loads(result.stdout)["judges"][0]["metrics"]["exact_match"]["scored"] == 2
    assert "'useful'" in result.stderr
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([row(1, "30 days")], [], "no row has labels"),
        ([row(1, None, correctness=1)], [], "no generated_answer, such as 'q1'"),
        ([row(1, "30 days", correctness=1)], ["--metrics", "faithfulness"], "no row has a label for faithfulness"),
        ([row(1, "30 days", corectness=1)], [], "did you mean correctness"),
    ],
)
def test_a_file_that_cannot_be_calibrated_on_says_why(tmp_path, rows, options, message):
    assert message in rag_monitor("calibrate", write(tmp_path / "a.jsonl", rows), *options, expect=2).stderr
