import pytest

import monitor
from tests.support.http import Response
from tests.support.rig import case, lost, open_rig, right


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=60) as rig:
        rig.write_cases(case(n) | {"must_pass": n in (7, 8)} for n in range(60))
        rig.configure(sample_size=5, judge_anchors=0)
        yield rig


def times_asked(rig, number):
    return sum(request.json["question"] == case(number)["question"] for request in rig.endpoint.requests)


async def test_a_marked_case_is_asked_on_every_run_and_pages_alone_until_it_is_mended(rig):
    run = await rig.run(2)
    assert (times_asked(rig, 7), run.cases, rig.messages) == (2, 5, [])

    rig.reply = lambda number: (lost if number == 7 else right)(number)
    await rig.run(2)
    [page] = [request.json for request in rig.webhook.requests]
    assert (page["kind"], page["severity"], times_asked(rig, 7)) == ("case_failing", "critical", 8)
    assert '"What is the code of locker 7?" failed correctness 3 times in a row' in page["summary"]

    rig.reply = lambda number: (lost if number in (7, 8) else right)(number)
    await rig.run()
    rig.mend()
    await rig.run()
    assert [event for _, event in rig.messages] == ["opened", "worsened", "resolved"]


async def test_one_bad_answer_is_no_page_and_taking_the_mark_off_is_no_recovery(rig):
    rig.reply = lambda number: (lost if number == 7 and times_asked(rig, 7) <= 1 else right)(number)
    await rig.run()
    assert rig.messages == []

    rig.reply = lambda number: (lost if number == 7 else right)(number)
    await rig.run()
    rig.write_cases(map(case, range(60)))
    run = await rig.run()
    assert [alert.shown_state for alert in run.alerts] == ["withdrawn"]


async def test_a_judge_that_is_down_is_no_recovery(rig):
    rig.configure(metrics=["correctness", "not_truncated"])
    rig.reply = lambda number: (lost if number == 7 else right)(number)
    await rig.run()
    rig.reply = lambda number: lost(number) | {"answer": f"Locker {number} is out of order."}
    rig.judge.fault = lambda call: Response("No.", 401)
    await rig.run(2)

    assert [event for kind, event in rig.messages if kind == "case_failing"] == ["opened"]


async def test_consistency_does_not_decide(rig):
    rig.configure(metrics=["consistency", "not_truncated"])
    rig.write_cases({"id": f"q{n}", "question": case(n)["question"], "must_pass": n == 0} for n in range(5))
    await rig.run(2)
    rig.reply = lambda number: (lost if number == 0 else right)(number)
    run = await rig.run()

    assert run.overall["consistency"].pass_rate < 1
    assert rig.messages == []


def test_a_gate_that_could_not_grade_a_marked_case_has_not_passed(rig):
    (rig.folder / "rules.py").write_text("def fair(case, answer):\n    return 1 / (case.id != 'q7')\n")
    rig.configure(metrics=["recall@3"], checks={"fair": {"python": "rules.py:fair"}}, floors={"recall@3": 0.9})
    [report] = monitor.gate(config=rig.config_file).reports

    [unmet] = [each for each in report.criteria if each.outcome != "passed"]
    assert (unmet.kind, unmet.outcome, unmet.cases) == ("must_pass", "unmeasured", ("q7",))


async def test_a_marked_case_is_held_to_a_metric_that_no_case_of_the_sample_has(rig):
    rig.configure(metrics=["correctness", "no_failure_indicator"])
    rig.write_cases(
        case(n) | ({"must_pass": True, "failure_indicators": ["opens"]} if n == 7 else {}) for n in range(60)
    )
    run = await rig.run()

    assert run.overall["no_failure_indicator"].scored == 0
    assert rig.messages == [("case_failing", "opened")]
