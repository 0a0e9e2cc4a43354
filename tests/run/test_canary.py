import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest

from monitor.config.load import load_target
from monitor.detection.canary import steady_streaks
from monitor.detection.score_matrix import ScoreMatrix
from monitor.domain.runs import Trigger
from monitor.run.canary import check_canary
from monitor.run.steps import run_target
from monitor.store import runs
from tests.support.http import Response, wait_for
from tests.support.rig import lost, open_rig, right


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=20) as rig:
        rig.configure(canary={"max_runs_per_day": 2}, judge_anchors=0)
        rig.day = datetime.now(UTC) - timedelta(days=2, minutes=5)
        rig.checked_at = datetime.now(UTC)
        yield rig


async def checks(rig, count):
    """So many checks, 15 minutes apart. Returns the runs that they started."""
    started = []
    async with rig.monitor() as monitor:
        target = load_target(monitor.config, monitor.config.targets[0])
        for _ in range(count):
            rig.checked_at += timedelta(minutes=15)
            if await check_canary(monitor, target, rig.checked_at):
                started.append(await run_target(monitor, target, Trigger.API))
                await monitor.deliver_now()
    return started


async def test_a_healthy_check_asks_five_new_cases_once_and_leaves_no_trace_in_the_history(rig):
    await rig.run(2)
    asked, judged = len(rig.endpoint.requests), len(rig.judge.calls)
    rig.reply = lambda number: right(number) | {"answer": f"Well, locker {number} opens with code{number}, I believe."}

    assert await checks(rig, 4) == []
    assert len({request.body for request in rig.endpoint.requests[asked:]}) == len(rig.endpoint.requests) - asked == 20
    assert len(rig.judge.calls) == judged
    async with rig.monitor() as monitor:
        target = load_target(monitor.config, monitor.config.targets[0])
        await check_canary(monitor, target, rig.checked_at)  # as a second replica would
        assert len(await monitor.database.fetch(runs.recent, "support")) == 2
    assert len(rig.endpoint.requests) == asked + 20


async def test_one_changed_case_starts_nothing_and_a_fifth_of_them_pages_once(rig):
    await rig.run(2)
    rig.reply = lambda number: (lost if number == 19 else right)(number)
    assert await checks(rig, 5) == []

    rig.lose_documents(4)
    [run] = await checks(rig, 8)
    assert (run.trigger, rig.messages) == (Trigger.CANARY, [("quality_drop", "opened")])
    assert "the reply has lost its usual sources" in run.notices[0]


async def test_on_a_short_history_three_changed_replies_may_be_flakiness(rig):
    await rig.run(2)
    asked = Counter()

    def flaky(number):
        asked[number] += 1
        return (lost if number < 4 and asked[number] <= 3 else right)(number)

    rig.reply = flaky
    assert await checks(rig, 4) == []


async def test_one_missing_reply_does_not_shorten_the_streak_that_changed_replies_take(rig):
    await rig.run(2)
    asked = Counter()

    def flaky(number):
        asked[number] += 1
        if number >= 4 or asked[number] > 3:
            return right(number)
        return lost(number) if asked[number] < 3 else Response("Down", 503)

    rig.reply = flaky
    assert await checks(rig, 4) == []


def test_a_case_that_has_failed_more_or_been_asked_less_takes_a_longer_streak():
    histories = [
        [1] * 30,
        [0] + [1] * 29,
        [1, 0, 1] * 10,
        [0, 0, 1] * 10,
        [1] * 29 + [0],
        [np.nan] * 29 + [1],
        [np.nan] * 30,
    ]
    scores = np.array(histories).T[:, None]
    past = ScoreMatrix(np.zeros(30), np.arange(30), scores, np.zeros((30, 7)))

    assert steady_streaks(past) == {0: 3, 1: 3, 2: 7, 5: 8}


async def test_an_outage_and_its_end_each_start_a_run_up_to_the_days_limit(rig):
    await rig.run(2)
    for reply in (lambda _: Response("Down", 503)), right, lambda _: Response("Down", 503):
        rig.reply = reply
        await checks(rig, 2)

    assert rig.messages == [("endpoint_failing", "opened"), ("endpoint_failing", "resolved")]


def test_the_daemon_checks_by_itself_and_a_deployment_can_ask_for_a_run(rig):
    rig.day = datetime.now(UTC) - timedelta(days=1, minutes=5)
    asyncio.run(rig.run())
    rig.configure(schedule=f"0 0 1 {(rig.day.month + 5) % 12 + 1} *")
    rig.lose_documents(20)

    with rig.serve():
        wait_for(lambda: rig.messages)
        assert rig.sample("canary_runs") == 1
        rig.mend()
        marker = httpx.post(
            f"{rig.url}/api/targets/support/markers", json={"label": "v2", "run": True}, trust_env=False
        )
        wait_for(lambda: rig.messages[1:])

    assert marker.json()["run_id"] == 3
    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "resolved")]
