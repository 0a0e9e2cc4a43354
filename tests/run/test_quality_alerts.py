from datetime import timedelta

from monitor.config.load import load_target
from monitor.run import history
from monitor.run.layout import ScoreLayout
from monitor.store import asks, incidents
from monitor.store.targets import Silence, add_marker, set_silence
from tests.support.http import Response
from tests.support.rig import alerts_of, case, right


async def accept(rig):
    async with rig.monitor() as monitor:
        (incident,) = await monitor.database.fetch(incidents.still_open)
        await monitor.database.commit(monitor.announcer.accept, incident.id, now=rig.day + timedelta(hours=1))


async def test_a_drop_is_one_alert_with_its_cause_and_mending_it_one_recovery(rig_on_each_database):
    rig = rig_on_each_database
    assert (await rig.run(days=5)).alerts == ()

    rig.lose_documents(10)
    broken = await rig.run()
    later = await rig.run(days=3)
    rig.mend()
    await rig.run(days=3)

    (alert,) = broken.alerts
    assert (alert.kind, alert.state, alert.cause) == ("quality_drop", "opened", "retrieval")
    assert set(alert.metrics) == {"correctness", "recall@3"}
    assert set(alert.cases) == {f"q{number}" for number in range(10)}
    assert broken.overall["correctness"].mean.value == 0.75
    assert alerts_of(later) == [("quality_drop", "ongoing")]
    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "resolved")]


async def test_questions_that_often_fail_are_not_reported_as_a_second_fault(rig):
    def with_flaky_ones(reply):
        return lambda number: reply(number) | ({"answer": "Try the canteen."} if number >= 34 else {})

    for day in range(8):
        rig.reply = with_flaky_ones(right) if day == 2 else right
        await rig.run()
    rig.lose_documents(10)
    rig.reply = with_flaky_ones(rig.reply)
    await rig.run()

    alert = rig.webhook.requests[-1].json
    assert (alert["cause"], len(alert["cases"])) == ("retrieval", 16)
    assert "Generation" not in alert["details"]


async def test_a_lasting_drop_is_not_absorbed_into_its_baseline_and_reminds_weekly(rig):
    rig.configure(baseline_days=5, metrics=["recall@3"])
    await rig.run(days=5)
    rig.lose_documents(10)

    run = await rig.run(days=16)

    assert run.overall["recall@3"].baseline.value > 0.95
    assert [event for _, event in rig.messages] == ["opened", "reminder", "reminder"]


async def test_an_incident_speaks_again_when_it_gets_clearly_worse(rig):
    rig.configure(metrics=["recall@3"])
    await rig.run(days=5)
    rig.lose_documents(8)
    await rig.run(days=2)
    rig.lose_documents(30)
    await rig.run(days=2)

    assert [event for _, event in rig.messages] == ["opened", "worsened"]


async def test_a_day_without_data_does_not_close_an_incident(rig):
    await rig.run(days=4)
    rig.lose_documents(10)
    await rig.run()
    rig.reply = lambda number: Response("down", 503)

    run = await rig.run(days=4)

    assert set(alerts_of(run)) == {("quality_drop", "ongoing"), ("endpoint_failing", "ongoing")}


async def test_an_accepted_drop_is_the_new_normal_and_the_next_one_is_still_caught(rig):
    await rig.run(days=5)
    rig.lose_documents(10)
    await rig.run(days=2)
    await accept(rig)

    quiet = await rig.run(days=5)
    rig.lose_documents(22)
    await rig.run()

    assert quiet.alerts == ()
    assert abs(quiet.overall["correctness"].baseline.value - 0.75) < 0.03
    assert [event for _, event in rig.messages] == ["opened", "accepted", "opened"]


async def test_edited_cases_are_no_regression_and_blind_nothing_else(rig):
    await rig.run(days=5)
    harder = [case(n) | {"reference_answer": "something else"} for n in range(20)]
    added = [case(n) | {"reference_answer": "unknown", "relevant_document_ids": ["x"]} for n in range(40, 55)]
    rig.write_cases([*added, *harder, *map(case, range(20, 35))])

    edited = await rig.run()
    rig.lose_documents(10)
    broken = await rig.run()

    assert edited.overall["correctness"].mean.value == 0.3
    assert edited.alerts == ()
    assert broken.alerts[0].metrics == ("recall@3",)


async def test_a_stricter_judge_in_the_configuration_is_no_regression(rig):
    await rig.run(days=5)
    rig.config["judge"]["model"] = "stricter"
    rig.save()
    rig.judge.rule = lambda call: {"correctness": "partly"}

    run = await rig.run(days=3)

    assert run.overall["correctness"].mean.value == 0.5
    assert rig.messages == []


async def test_no_longer_scoring_what_had_dropped_is_no_recovery(rig):
    rig.configure(metrics=["recall@3", "faithfulness"])
    await rig.run(days=4)
    rig.lose_documents(10)
    await rig.run()
    rig.configure(metrics=["faithfulness"])
    await rig.run(days=2)

    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "withdrawn")]
    assert [each["state"] for each in rig.json("export", "--what", "incidents")["incidents"]] == ["withdrawn"]


async def test_a_floor_alerts_once_and_recovers(rig):
    rig.configure(floors={"correctness": 0.9})
    rig.lose_documents(16)
    await rig.run(days=3)
    rig.mend()
    await rig.run(days=3)

    assert rig.messages == [("below_floor", "opened"), ("below_floor", "resolved")]


async def test_a_silence_holds_an_alert_back_until_it_ends(rig):
    await rig.run(days=4)
    async with rig.monitor() as monitor:
        await monitor.database.commit(set_silence, "support", Silence(rig.day + timedelta(days=2, hours=1), "reindex"))
    rig.lose_documents(10)

    await rig.run(days=2)
    assert rig.messages == []
    await rig.run()
    assert rig.messages == [("quality_drop", "opened")]


async def test_the_alert_mentions_a_deployment_just_before_it(rig):
    await rig.run(days=4)
    async with rig.monitor() as monitor:
        await monitor.database.commit(add_marker, "support", rig.day + timedelta(hours=9), "chunker v2")
    rig.lose_documents(10)
    await rig.run(days=8)

    opened, reminder = (request.json for request in rig.webhook.requests)
    assert "chunker v2" in opened["details"]
    assert "chunker v2" in reminder["details"]
    assert reminder["onset"] == opened["onset"]


async def test_unchanged_answers_reuse_their_verdicts_but_follow_ups_are_judged_afresh(rig):
    rig.configure(judge_anchors=0)
    first, second = await rig.run(), await rig.run(days=3)
    rig.lose_documents(10)
    third = await rig.run()

    assert (first.usage.calls, second.usage.calls) == (40, 0)
    assert third.extra_asks > 0
    assert third.usage.calls == 10 + third.extra_asks


async def test_retention_drops_old_text_but_keeps_scores_and_what_an_open_incident_needs(rig):
    async def first_ask(run_id):
        async with rig.monitor() as monitor:
            return next(each for each in await monitor.database.fetch(asks.of_run, run_id) if each.ask.case.id == "q0")

    rig.config["retention_days"] = 3
    rig.configure(metrics=["recall@3"])
    await rig.run(days=6)
    rig.lose_documents(10)
    await rig.run(days=6)

    old, needed = await first_ask(1), await first_ask(6)
    assert (old.has_text, old.ask.score("recall@3")) == (False, 1)
    assert needed.ask.answer.text == right(0)["answer"]


async def test_frequent_runs_read_a_bounded_history_and_still_catch_and_clear_a_drop(rig):
    rig.configure(metrics=["recall@3"], schedule="* * * * *")
    await rig.run(40, every=timedelta(minutes=1))
    rig.lose_documents(10)
    await rig.run(20, every=timedelta(minutes=1))
    async with rig.monitor() as monitor:
        target = load_target(monitor.config, monitor.config.targets[0])
        state = await monitor.database.fetch(history.target_state, "support")
        layout = ScoreLayout(target.cases, target.metrics, {})
        sheets = (await monitor.database.fetch(history.load, target.settings, state, layout, rig.day)).sheets
    rig.mend()
    await rig.run(3, every=timedelta(minutes=1))

    assert len(sheets) == 3 + 12 + 12
    assert [event for _, event in rig.messages] == ["opened", "resolved"]


async def test_the_first_run_after_an_edit_or_a_new_judge_says_so(rig):
    await rig.run(days=2)
    rig.write_cases([case(n) | {"annotator_notes": "Checked."} for n in reversed(range(40))])
    assert (await rig.run()).notices == ()

    rig.write_cases(map(case, range(45)))
    rig.config["judge"]["model"] = "another"
    rig.save()
    edited, judged = (await rig.run()).notices

    assert "from 40 cases to 45" in edited
    assert "changed for correctness, faithfulness. 120 stored answers were graded again" in judged
    assert judged in rig.command("status").stdout
    assert (await rig.run()).notices == ()


async def test_an_incident_on_a_deterministic_target_does_not_blunt_its_stated_sensitivity(rig):
    rig.write_cases(map(case, range(150)))
    rig.configure(metrics=["recall@3"], sample_size=50)
    healthy = await rig.run(days=10)
    rig.lose_documents(20)
    broken = await rig.run()

    assert broken.overall["recall@3"].detectable_drop <= 1.25 * healthy.overall["recall@3"].detectable_drop
