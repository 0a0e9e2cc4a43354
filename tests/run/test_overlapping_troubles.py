"""One trouble on top of another, and edits during an incident, must neither hide a fault nor invent a recovery."""

from datetime import timedelta

import httpx
import pytest

from monitor.store.asks import drop_texts
from tests.run.troubles import last, number_in, paraphrase
from tests.support.http import Response
from tests.support.judge import error
from tests.support.rig import case, right


@pytest.mark.parametrize("fixed_drop", [None, 0.05])
@pytest.mark.parametrize("edited", [[], [case(n) | {"reference_answer": "other"} for n in range(10)]])
async def test_editing_or_deleting_the_broken_cases_is_no_recovery(rig, edited, fixed_drop):
    rig.configure(metrics=["correctness"], fixed_drop=fixed_drop)
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run()
    rig.write_cases([*edited, *map(case, range(10, 40))])
    await rig.run(days=4)

    assert [event for _, event in rig.messages] == ["opened", "withdrawn"]
    assert last(rig)["summary"].startswith("10 of the 10 failing questions were removed, or edited")


async def test_the_run_that_withdraws_an_incident_does_not_show_a_recovery(rig):
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run()
    rig.write_cases(map(case, range(10, 40)))
    (run,) = rig.json("run")["runs"]

    (alert,) = (each for each in run["alerts"] if each["kind"] == "quality_drop")
    assert (alert["state"], alert["withdrawn"]) == ("resolved", True)
    assert "quality_drop withdrawn:" in rig.command("show", str(run["id"])).stdout
    with rig.serve("--no-schedule"):
        async with httpx.AsyncClient(base_url=rig.url) as client:
            page = (await client.get(f"/runs/{run['id']}")).text
    assert "Quality drop: withdrawn." in page
    assert "banner good" not in page


async def test_a_judge_that_drifts_during_an_incident_is_not_blamed_on_the_rag_system(rig):
    rig.configure(metrics=["correctness", "recall@3"])
    paraphrase(rig)
    await rig.run(days=5)
    anchored = {number_in(call) for call in rig.judge.calls[-10:]}
    others = [number for number in range(40) if number not in anchored]
    paraphrase(rig, without_document=others[:8])
    await rig.run()
    rig.judge.rule = lambda call: {"correctness": "no"} if number_in(call) in others[10:] else {}
    await rig.run(days=2)

    assert rig.messages == [("quality_drop", "opened"), ("judge_drift", "opened")]
    assert "0.00" not in last(rig)["subject"]


@pytest.mark.parametrize("accepted", [False, True])
async def test_a_collapse_under_a_drifted_judge_still_pages(rig, accepted):
    rig.configure(metrics=["correctness"], floors={"correctness": 0.9})
    paraphrase(rig)
    await rig.run(days=5)
    rig.judge.rule = lambda call: {"correctness": "no"} if number_in(call) < 8 else {}
    await rig.run(days=4)
    assert rig.messages == [("judge_drift", "opened")]

    if accepted:
        rig.command("accept", "--kind", "judge_drift")
    paraphrase(rig, wrong=range(20, 40))
    run = await rig.run()

    assert {alert.kind: alert.cause for alert in run.alerts}["quality_drop"] == "generation"


async def test_a_drifted_judge_that_moves_further_is_still_not_the_rag_systems_fault(rig):
    rig.configure(metrics=["correctness"])
    paraphrase(rig)
    await rig.run(days=5)
    for harshness in 8, 30, 0:
        rig.judge.rule = lambda call, below=harshness: {"correctness": "no"} if number_in(call) < below else {}
        await rig.run(days=3)

    assert rig.messages == [("judge_drift", "opened"), ("judge_drift", "resolved")]


async def test_a_lost_index_pages_while_the_judge_is_down(rig):
    paraphrase(rig)
    await rig.run(days=5)
    rig.judge.fault = lambda call: error(401)
    await rig.run()
    paraphrase(rig, without_document=range(10))
    run = await rig.run()

    assert run.status == "unmeasured"
    assert rig.messages == [("judge_failing", "opened"), ("quality_drop", "opened")]
    assert (last(rig)["cause"], last(rig)["onset"]) == ("retrieval", run.started_at.isoformat())

    paraphrase(rig)
    await rig.run(days=3)
    assert len(rig.messages) == 2, "a run that has not measured ends nothing"
    rig.judge.fault = lambda call: None
    await rig.run()
    assert ("quality_drop", "resolved") in rig.messages


async def test_a_few_questions_that_keep_failing_are_reported_and_a_bad_day_is_not(rig):
    def failing(number):
        return Response("broken", 500) if number < 3 else right(number)

    for reply, days in (right, 4), (failing, 1), (right, 1), (failing, 2):
        rig.reply = reply
        await rig.run(days=days)
    assert rig.messages == []

    await rig.run(days=2)
    assert (rig.messages, sorted(last(rig)["cases"])) == ([("coverage_drop", "opened")], ["q0", "q1", "q2"])
    rig.mend()
    await rig.run()
    assert rig.messages[1:] == [], "one good run may be luck"
    await rig.run(days=2)
    assert rig.messages[1:] == [("coverage_drop", "resolved")]


async def test_a_drop_accepted_in_a_rehearsal_is_the_baseline_of_the_runs_after_it(rig):
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run()
    rig.command("accept")
    await rig.run(days=3)
    for count in 25, 10:
        rig.lose_documents(count)
        await rig.run(days=2)

    assert [event for _, event in rig.messages] == ["opened", "accepted", "opened", "resolved"]


async def test_moving_a_floor_is_not_told_as_a_change_in_the_rag_system(rig):
    paraphrase(rig, wrong=range(8))
    await rig.run(days=5)
    rig.configure(floors={"correctness": 0.99})
    await rig.run()
    assert (last(rig)["cause"], last(rig)["summary"]) == ("unknown", "correctness is 0.800, under its floor of 0.99.")

    rig.configure(floors={"correctness": 0.6})
    await rig.run()
    assert (last(rig)["event"], "lowered to 0.6" in last(rig)["summary"]) == ("withdrawn", True)


async def test_a_reminder_says_when_its_figures_are_old(rig):
    """Retention has taken the answers that another judge would need for a baseline."""
    rig.configure(metrics=["correctness"], remind_after_days=2)
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run()
    async with rig.monitor() as monitor:
        await monitor.database.commit(drop_texts, "support", rig.day + timedelta(hours=1))
    rig.config["judge"]["model"] = "another"
    rig.save()
    rig.lose_documents(30)
    await rig.run(days=2)

    assert "from an earlier run. The latest: correctness has lately been 0.25" in last(rig)["details"]


async def test_a_drop_after_a_long_pause_still_has_its_cause(rig):
    await rig.run(days=5)
    rig.lose_documents(10)
    run = await rig.run(every=timedelta(days=35))
    assert {alert.kind: alert.cause for alert in run.alerts}["quality_drop"] == "retrieval"


async def test_a_judge_that_starts_to_pass_everything_resolves_nothing(rig):
    rig.configure(metrics=["correctness"])
    paraphrase(rig)
    await rig.run(days=5)
    paraphrase(rig, wrong=range(10))
    await rig.run()
    for rule in {"correctness": "yes"}, {}:
        rig.judge.rule = lambda call, rule=rule: rule
        await rig.run(days=3)

    assert rig.messages == [("quality_drop", "opened"), ("judge_drift", "opened"), ("judge_drift", "resolved")]


async def test_a_kinder_judge_does_not_resolve_an_incident_whose_questions_still_fail(rig):
    rig.configure(metrics=["correctness"])
    rig.judge.rule = lambda call: {"correctness": "no"} if number_in(call) >= 30 else {}
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run()
    rig.judge.rule, rig.config["judge"]["model"] = (lambda call: {}), "kinder"
    rig.save()
    await rig.run(days=4)
    assert rig.messages == [("quality_drop", "opened")]

    rig.mend()
    await rig.run(days=3)
    assert rig.messages[1:] == [("quality_drop", "resolved")]


async def test_deleting_the_failing_cases_does_not_resolve_a_floor(rig):
    rig.configure(floors={"recall@3": 0.9})
    rig.lose_documents(10)
    await rig.run(days=2)
    rig.write_cases(map(case, range(10, 40)))
    await rig.run()

    assert rig.messages == [("below_floor", "opened"), ("below_floor", "withdrawn")]
