from datetime import timedelta

import pytest
from sqlalchemy import func, select

from monitor.config.load import load_target
from monitor.domain.review import Label, Pool
from monitor.domain.runs import RunStatus, Trigger
from monitor.review import sample
from monitor.run.steps import run_target
from monitor.store import incidents, reviews, tables, traffic, traffic_copies
from monitor.traffic.draft import draw
from tests.support.judge import COMPLETION_TOKENS, PROMPT_TOKENS, error
from tests.support.rig import alerts_of, case
from tests.support.traffic import everything_stored, load, record

SCORES_ONLY = {"watch_coverage": False, "sample_size": 10}


def real_calls(rig):
    return [call for call in rig.judge.calls if call.answer.startswith("Reply")]


async def report_of(rig):
    async with rig.monitor() as monitor:
        return await monitor.database.fetch(traffic.report, "support")


async def test_a_new_topic_is_noticed_named_accepted_covered_and_in_the_end_forgotten(rig):
    rig.write_cases(map(case, range(5)))
    rig.configure(traffic={"sample_size": 2, "retention_days": 10}, judge_anchors=0)

    async with rig.monitor() as monitor:

        async def day(*subjects, later=1):
            load(rig, [record(n, subjects[n // 2 % len(subjects)]) for n in range(200 if subjects else 0)])
            rig.day += timedelta(days=later)
            target = load_target(monitor.config, monitor.config.targets[0])
            run = await run_target(monitor, target, Trigger.BACKDATED, as_of=rig.day)
            await monitor.deliver_now()
            return [each for each in alerts_of(run) if each[0] == "coverage_drop"]

        usual = ["lockers"] * 3
        assert await day(*usual) == await day(*usual) == []
        assert await day(*usual, "vaccines") == [("coverage_drop", "opened")]
        assert "vaccine" in rig.webhook.requests[-1].body.decode()
        assert await day(*usual, "vaccines") == [("coverage_drop", "ongoing")]

        (incident,) = await monitor.database.fetch(incidents.still_open)
        await monitor.database.commit(monitor.announcer.accept, incident.id, now=rig.day)
        assert await day(*usual, "vaccines") == []
        assert await day("lockers", "lockers", "vaccines", "football") == [("coverage_drop", "opened")]
        (incident,) = await monitor.database.fetch(incidents.still_open)
        assert "football" in incident.finding.notes[0]

        target = load_target(monitor.config, monitor.config.targets[0])
        draft = await draw(monitor.embeddings(target.settings), 4, near=0.5, extend=target.cases, now=rig.day)
        await monitor.database.commit(traffic_copies.replace_draft, "support", draft.cases)
        added = [{"question": f"{each.case.question} 0", "reference_answer": "x"} for each in draft.cases]
        added = [each for each in added if "football" in each["question"]]
        rig.write_cases([*map(case, range(5)), *added])
        assert await day("lockers", "vaccines", "football", "lockers") == [("coverage_drop", "resolved")]

        await monitor.database.commit(sample.draw, "support", rig.day)
        assert "vaccine" in everything_stored(rig)
        await day(later=11)
        assert not any(word in everything_stored(rig) for word in ("vaccine", "Reply"))
        with monitor.database.read() as connection:
            assert connection.scalar(select(func.count()).select_from(tables.traffic_vectors)) == 0


async def test_a_sample_is_scored_once_a_day_by_group_and_apart_from_the_eval_set(rig_on_each_database):
    rig = rig_on_each_database
    rig.configure(traffic={"watch_coverage": False, "sample_size": 40})
    wrong = {"contexts": ["Nothing."], "user_group": "trial", "feedback": "down"}
    log = [record(n, **(wrong if n % 4 == 0 else {"user_group": "paid", "feedback": "up"})) for n in range(40)]
    assert (load(rig, log).added, load(rig, log).duplicates) == (40, 40)

    run = await rig.run()
    report = await report_of(rig)
    assert run.overall["faithfulness"].mean.value == 1
    assert {each.user_group: each.mean.value for each in report.scores} == {"all": 0.75, "paid": 1, "trial": 0}
    assert [(each.signal, each.auroc.value) for each in report.predictions] == [("thumbs_down", 1)]

    rig.day -= timedelta(hours=20)
    load(rig, [record(99)])
    await rig.run()
    assert len(real_calls(rig)) == 40


async def test_personal_data_reaches_no_table_and_no_judge(rig):
    rig.configure(traffic=SCORES_ONLY)
    secret = "jane@example.com +1 415 555 2671"
    load(rig, [{"id": secret, "question": secret, "answer": f"Reply {secret}", "contexts": [secret], "group": secret}])
    await rig.run()
    seen = everything_stored(rig) + str([call.body for call in real_calls(rig)])
    assert len(real_calls(rig)) == 1
    assert "jane" not in seen
    assert "555 2671" not in seen


async def test_traffic_leaves_the_budget_that_other_targets_runs_need(rig):
    call = PROMPT_TOKENS + COMPLETION_TOKENS
    rig.config["judge"]["daily_budget"] = {"tokens": 150 * call}
    rig.target["schedule"] = "0 0 * * *"  # so that no later run is still to come today, whatever the hour
    rig.config["targets"].append(rig.target | {"name": "sales", "sample_size": 12, "judge_anchors": 0})
    rig.configure(traffic={"watch_coverage": False, "sample_size": 200}, sample_size=8, judge_anchors=0)
    load(rig, map(record, range(200)))

    await rig.run()
    assert real_calls(rig)
    assert len(rig.judge.calls) <= 150 - 5 * 12 + 1
    assert "budget" in (await report_of(rig)).problems[0]
    async with rig.monitor() as monitor:
        run = await run_target(monitor, load_target(monitor.config, monitor.config.targets[1]), Trigger.MANUAL)
    assert run.status is RunStatus.MEASURED


async def test_a_missing_model_and_a_failing_judge_give_no_figures_and_do_not_fail_the_run(rig):
    rig.configure(traffic={"embedding_model": "./no-such-model"})
    rig.judge.fault = lambda call: error(400) if call.answer.startswith("Reply") else None
    load(rig, [record(1), record(2, answer="")])
    run, report = await rig.run(), await report_of(rig)
    assert (run.status, run.alerts) == (RunStatus.MEASURED, ())
    assert (report.uncovered, report.scores, len(report.problems)) == (None, (), 2)


async def test_a_target_without_traffic_loads_no_model(rig):
    async with rig.monitor() as monitor:
        await run_target(monitor, load_target(monitor.config, monitor.config.targets[0]), Trigger.MANUAL)
        assert monitor.judges.worker.pid is None


@pytest.mark.parametrize("change", ["failing", "renamed"])
async def test_retention_spares_only_labelled_reviews_even_if_runs_fail_or_the_target_is_gone(
    rig_on_each_database, change
):
    rig = rig_on_each_database
    rig.configure(traffic=SCORES_ONLY | {"retention_days": 3}, sample_size=5)
    load(rig, map(record, range(20)))
    await rig.run()
    async with rig.monitor() as monitor:
        drawn = await monitor.database.commit(sample.draw, "support", rig.day, monthly=True)
        first, *others = [each for each in drawn if each.pool is Pool.TRAFFIC]
        assert len(others) == 9
        assert "faithfulness" in first.rulings
        item_id = await monitor.database.fetch(reviews.id_of, "support", first.origin)
        await monitor.database.commit(reviews.set_label, item_id, Label(useful="yes"), rig.day)

    if change == "renamed":
        rig.configure(name="renamed")
    else:
        rig.reply = lambda number: error(500)
    rig.day += timedelta(days=3)
    await rig.run()

    stored = everything_stored(rig)
    assert [n for n in range(20) if f"Reply {n} " in stored] == [int(first.item.answer.text.split()[1])]
    assert (await report_of(rig)).scores == ()
