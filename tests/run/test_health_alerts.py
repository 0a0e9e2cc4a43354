from datetime import timedelta

from monitor.store import incidents
from tests.support.http import Response, free_port
from tests.support.judge import error
from tests.support.rig import alerts_of, case, right


async def test_a_dead_endpoint_alerts_on_its_first_run_and_gives_no_score(rig):
    rig.configure(endpoint={"url": f"http://127.0.0.1:{free_port()}", "retries": 0})

    run = await rig.run()

    assert (run.status, run.answered) == ("unmeasured", 0)
    assert all(summary.mean is None for summary in run.summaries)
    assert rig.messages == [("endpoint_failing", "opened")]


async def test_a_few_unanswered_cases_enter_no_mean_and_raise_nothing(rig):
    rig.reply = lambda number: Response("no", 500) if number < 2 else right(number)

    run = await rig.run()

    assert (run.status, run.answered, run.overall["correctness"].mean.value) == ("measured", 38, 1)
    assert run.alerts == ()


async def test_a_dead_judge_is_its_own_alert_and_no_drop_in_quality(rig):
    await rig.run(days=3)
    rig.reply = lambda number: right(number) | {"answer": f"It is code{number}."}
    rig.judge.fault = lambda call: error(401)

    run = await rig.run()
    rig.judge.fault = lambda call: None
    rig.mend()
    await rig.run()

    assert (run.status, run.overall["correctness"].mean, run.overall["correctness"].failed) == ("unmeasured", None, 40)
    assert rig.messages == [("judge_failing", "opened"), ("judge_failing", "resolved")]


async def test_a_spent_budget_says_so(rig):
    rig.config["judge"] |= {"daily_budget": {"tokens": 1000}}
    rig.save()

    run = await rig.run()

    assert alerts_of(run) == [("budget_exhausted", "opened")]
    assert run.usage.calls < 20


async def test_passages_that_stop_coming_are_noticed(rig):
    await rig.run(days=2)
    rig.reply = lambda number: {"answer": right(number)["answer"], "citations": right(number)["sources"]}

    run = await rig.run(days=2)
    rig.mend()
    await rig.run()

    assert "endpoint.contexts" in run.alerts[0].summary
    assert rig.messages == [
        (kind, event) for event in ("opened", "resolved") for kind in ("coverage_drop", "quality_drop")
    ]


async def test_cases_not_verified_for_long_bring_one_notice(rig):
    rig.write_cases([case(0) | {"last_verified": "2020-01-01"}, *map(case, range(1, 20))])

    run = await rig.run(days=9)

    assert run.stale_cases == 1
    assert rig.messages == [("review_due", "opened")]


async def test_a_judge_that_moves_is_blamed_and_the_rag_system_is_not(rig):
    await rig.run(days=5)
    rig.reply = lambda number: right(number) | {"answer": f"opens with code{number}"}
    rig.judge.rule = lambda call: {"correctness": "no"}

    run = await rig.run(days=2)
    rig.judge.rule = lambda call: {}
    rig.mend()
    await rig.run(days=3)

    assert run.alerts[0].cause == "judge"
    # The answers did change their length, which is told once the judge can say that they are no worse.
    assert rig.messages == [("judge_drift", "opened"), ("system_changed", "opened"), ("judge_drift", "resolved")]


async def test_verdicts_given_while_the_judge_drifted_are_not_reused_once_it_is_back(rig):
    await rig.run(days=5)
    rig.reply = lambda number: right(number) | {"answer": f"opens with code{number}"}
    rig.judge.rule = lambda call: {"correctness": "no"}
    await rig.run()
    rig.judge.rule = lambda call: {}

    run = await rig.run(days=2)

    assert run.overall["correctness"].mean.value == 1
    assert {kind for kind, _ in rig.messages} == {"judge_drift", "system_changed"}


async def test_a_judge_that_moves_only_on_answers_outside_its_anchors_is_still_blamed(rig):
    await rig.run(days=5)
    anchored = {call.question for call in rig.judge.calls[-10:]}
    rig.reply = lambda number: right(number) | {"answer": f"opens with code{number}"}
    rig.judge.rule = lambda call: {} if call.question in anchored else {"correctness": "no"}

    await rig.run(days=2)

    assert rig.messages == [("judge_drift", "opened")]


async def test_retrieval_is_still_watched_while_the_judge_drifts(rig):
    await rig.run(days=5)
    rig.judge.rule = lambda call: {"correctness": "no"}
    rig.lose_documents(10)

    run = await rig.run()

    assert {alert.kind: alert.metrics for alert in run.alerts}["quality_drop"] == ("recall@3",)


async def test_an_accepted_judge_starts_a_new_history(rig):
    await rig.run(days=5)
    rig.judge.rule = lambda call: {"correctness": "partly"}
    await rig.run()
    async with rig.monitor() as monitor:
        (incident,) = await monitor.database.fetch(incidents.still_open)
        await monitor.database.commit(monitor.announcer.accept, incident.id, now=rig.day + timedelta(hours=1))

    run = await rig.run(days=4)

    assert run.overall["correctness"].mean.value == 0.5
    assert rig.messages == [("judge_drift", "opened"), ("judge_drift", "accepted")]
