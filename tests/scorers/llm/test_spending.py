import asyncio
from collections import defaultdict
from datetime import date, timedelta

import pytest

from monitor.domain.grades import Tally, Usage
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings
from tests.scorers.llm.judging import correctness, item, items, judged
from tests.support.http import wait_for
from tests.support.judge import completion, verdict

PRICES = {"prompt_per_million": 1000, "completion_per_million": 5000}  # 0.2 a scripted call of 120 tokens


class Ledger:
    def __init__(self):
        self.days = defaultdict(Usage)
        self.down = False

    def spent_on(self, day):
        if self.down:
            raise OSError("password=hunter2")
        return self.days[day]

    def add(self, day, usage):
        self.days[day] = self.spent_on(day) + usage

    @property
    def total(self):
        return sum(self.days.values(), Usage())


async def test_tokens_and_money_reach_the_tally_and_the_ledger(server):
    tally, ledger = Tally(), Ledger()

    await judged(server.settings(prices=PRICES), items(5), tally=tally, ledger=ledger)

    assert (
        tally.usage == ledger.total == Usage(calls=5, prompt_tokens=500, completion_tokens=100, cost=pytest.approx(1))
    )


@pytest.mark.parametrize("budget", [{"tokens": 1200}, {"cost": 1.99}])
async def test_the_budget_stops_the_spending_even_with_many_calls_in_flight(server, budget):
    batch = await judged(server.settings(prices=PRICES, daily_budget=budget, concurrency=64), items(100))

    assert correctness(batch).count(1) == len(server.calls) == 10
    assert batch[-1]["correctness"].over_budget
    assert "daily budget" in batch[-1]["correctness"].reason


@pytest.mark.parametrize(("own_tokens", "first", "second"), [(240, 2, 3), (6000, 5, 0)])
async def test_a_batch_stops_at_its_own_budget_or_the_configured_one_and_leaves_the_rest(
    server, own_tokens, first, second
):
    settings = JudgeSettings(**server.settings(daily_budget={"tokens": 600}))
    async with LlmClient(settings, Ledger()) as client:
        limited = await LlmJudge(client, ["correctness"], DailyBudget(tokens=own_tokens)).score(items(9), Tally())
        usual = await LlmJudge(client, ["correctness"]).score(items(9), Tally())

    assert (correctness(limited).count(1), correctness(usual).count(1)) == (first, second)


async def test_what_another_process_spent_counts(server):
    settings, ledger = server.settings(daily_budget={"tokens": 360}), Ledger()

    await judged(settings, items(2), ledger=ledger)

    assert correctness(await judged(settings, items(3), ledger=ledger)) == [1, None, None]


async def test_the_budget_renews_the_next_day(server):
    day = date(2026, 3, 2)
    settings = JudgeSettings(**server.settings(daily_budget={"tokens": 1}))
    async with LlmClient(settings, Ledger(), today=lambda: day) as client:
        scorer = LlmJudge(client, ["correctness"])
        assert correctness(await scorer.score(items(2), Tally())) == [1, None]
        day += timedelta(days=1)
        assert correctness(await scorer.score(items(2), Tally())) == [1, None]


async def test_a_server_that_counts_no_tokens_cannot_outrun_the_budget(server):
    server.fault = lambda call: completion(verdict(call), usage=None)

    await judged(server.settings(daily_budget={"tokens": 1000}), items(20))

    assert 2 <= len(server.calls) <= 4


async def test_a_cancelled_batch_still_records_what_it_spent(server):
    server.fault = lambda call: server.hang() if call.question == "q2" else None
    tally, ledger = Tally(), Ledger()
    run = asyncio.create_task(judged(server.settings(concurrency=1), items(5), tally=tally, ledger=ledger))
    await asyncio.to_thread(wait_for, lambda: len(server.calls) == 3)

    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    assert ledger.total == tally.usage
    assert ledger.total.calls == 3


async def test_a_budget_that_cannot_be_read_is_not_spent(server):
    ledger = Ledger()
    ledger.down = True

    [grades] = await judged(server.settings(daily_budget={"tokens": 9000}), [item()], ledger=ledger)

    assert "database" in grades["correctness"].reason
    assert "hunter2" not in grades["correctness"].reason
    assert not server.calls


async def test_spending_is_kept_until_the_ledger_is_back(server):
    ledger = Ledger()
    async with LlmClient(JudgeSettings(**server.settings()), ledger) as client:
        ledger.down = True
        assert correctness(await LlmJudge(client, ["correctness"]).score(items(2), Tally())) == [1, 1]
        ledger.down = False

    assert ledger.total.calls == 2
