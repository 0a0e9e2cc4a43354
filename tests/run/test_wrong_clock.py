"""Only this process's clock is moved."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from monitor.config.load import load_target
from monitor.domain.runs import Trigger
from monitor.reports.overview import overviews
from monitor.run.steps import run_target
from monitor.store import asks, runs

START = datetime(2026, 3, 2, 6, 0, 5, tzinfo=UTC)


async def scheduled(rig, *days):
    """What the schedule does on each of these days. Returns the last run."""
    async with rig.monitor() as monitor:
        for day in days:
            with time_machine.travel(START + timedelta(days=day)):
                target = load_target(monitor.config, monitor.config.targets[0])
                run = await run_target(monitor, target, Trigger.SCHEDULE)
                await monitor.deliver_now()
    return run


async def stored(rig, query, *arguments):
    async with rig.monitor() as monitor:
        return await monitor.database.fetch(query, *arguments)


async def days_of_runs(rig):
    return [round((run.started_at - START) / timedelta(days=1), 1) for run in await stored(rig, runs.recent, "support")]


async def test_after_a_run_a_year_ahead_runs_go_on_with_their_baseline_and_their_text(rig_on_each_database):
    rig = rig_on_each_database
    rig.config["retention_days"] = 60
    rig.configure(review_size=0, metrics=["recall@3"])
    await scheduled(rig, 0, 1, 2, 3, 369)

    async with rig.monitor() as monitor:
        (overview,) = await monitor.database.fetch(overviews, monitor.config.targets, START + timedelta(days=4))
    assert (overview.state, "future" in overview.lapses[0]) == ("monitor failing", True)

    rig.lose_documents(10)
    run = await scheduled(rig, 5)
    assert run.overall["recall@3"].baseline.value == 1
    assert rig.messages == [("quality_drop", "opened")]
    assert await days_of_runs(rig) == [0, 1, 2, 3, 5, 5]
    assert all(each.has_text for each in await stored(rig, asks.of_run, 1))
    assert await scheduled(rig, 5.5) is None, "and it is due no more often than before"


async def test_an_incident_dated_ahead_keeps_its_frozen_baseline_and_reminds_and_resolves(rig):
    rig.configure(metrics=["recall@3"])
    await scheduled(rig, 0, 1, 2, 3)
    rig.lose_documents(10)
    await scheduled(rig, 100, 101, 102)

    run = await scheduled(rig, *range(4, 13))
    assert run.overall["recall@3"].baseline.value == 1
    rig.mend()
    run = await scheduled(rig, 13, 14, 15)

    assert run.overall["recall@3"].baseline.value == 1
    assert [event for kind, event in rig.messages if kind == "quality_drop"] == ["opened", "reminder", "resolved"]


async def test_a_resolved_drop_stays_out_of_the_baseline_after_a_run_a_year_ahead(rig):
    rig.configure(metrics=["recall@3"])
    await scheduled(rig, 0, 1, 2, 3)
    rig.lose_documents(20)
    await scheduled(rig, 4, 5, 6)
    rig.mend()

    run = await scheduled(rig, 7, 8, 9, 375, 11)

    assert run.overall["recall@3"].baseline.value == 1


@pytest.mark.parametrize("wrong_day", [2.5, -4000])
async def test_a_clock_that_is_behind_redates_nothing_and_still_pages(rig, wrong_day):
    rig.configure(metrics=["recall@3"])
    await scheduled(rig, *range(10))
    rig.lose_documents(10)

    await scheduled(rig, wrong_day)

    assert rig.messages == [("quality_drop", "opened")]
    assert await days_of_runs(rig) == [*range(10), 9]


async def test_after_a_real_pause_retention_catches_up_in_a_week(rig):
    rig.config["retention_days"] = 30
    rig.configure(metrics=["recall@3"])
    await scheduled(rig, 0, 100, 108)
    assert not any(each.has_text for each in await stored(rig, asks.of_run, 1))
