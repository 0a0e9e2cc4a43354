"""What the judge has spent today, and whether it may spend more."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import date

from monitor.domain.grades import SpendLedger, Usage
from monitor.scorers.llm.errors import OutageError, OverBudgetError
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings

log = logging.getLogger(__name__)

_SYNC_SECONDS = 2


class Spending:
    """Counts in memory, and trades figures with the ledger that other processes share every few seconds."""

    def __init__(self, settings: JudgeSettings, ledger: SpendLedger | None, today: Callable[[], date]) -> None:
        self._prices, self._budget = settings.prices, settings.daily_budget
        self._ledger, self._today = ledger, today
        self._spent: defaultdict[date, Usage] = defaultdict(Usage)  # by everyone, as far as we know
        self._unsaved: defaultdict[date, Usage] = defaultdict(Usage)
        self._ledger_fault: str | None = None
        self._synced_at = 0.0
        self._lock = asyncio.Lock()
        # An estimate for each call in flight. It is made when needed, because replies that came meanwhile improve it.
        self.reserved: list[Callable[[], Usage]] = []

    def priced(self, prompt_tokens: int, completion_tokens: int) -> Usage:
        cost = 0.0
        if prices := self._prices:
            cost = (prompt_tokens * prices.prompt_per_million + completion_tokens * prices.completion_per_million) / 1e6
        return Usage(calls=1, prompt_tokens=prompt_tokens, completion_tokens=completion_tokens, cost=cost)

    def add(self, usage: Usage) -> None:
        day = self._today()
        self._spent[day] += usage
        self._unsaved[day] += usage

    def has_room(self, own_budget: DailyBudget | None) -> bool:
        """Whether budget would be left if the calls in flight cost what we expect. Raises if none is left now."""
        budgets = [each for each in (own_budget, self._budget) if each and (each.tokens, each.cost) != (None, None)]
        if not budgets:
            return True
        if self._ledger_fault:
            raise OutageError(f"The judge's budget cannot be checked ({self._ledger_fault}). Check the database.")
        spent = self._spent[self._today()]
        if limit := _limit_reached(spent, budgets):
            raise OverBudgetError(
                f"The judge's daily budget of {limit} is spent. It renews at 00:00 UTC; or raise judge.daily_budget."
            )
        return _limit_reached(sum((estimate() for estimate in self.reserved), spent), budgets) is None

    async def sync_if_due(self) -> None:
        if time.monotonic() - self._synced_at >= _SYNC_SECONDS:
            await self.sync()

    async def sync(self) -> None:
        self._synced_at = time.monotonic()
        if self._ledger is not None:
            # A cancelled run has still spent its money.
            await asyncio.shield(self._trade(self._ledger))

    async def _trade(self, ledger: SpendLedger) -> None:
        async with self._lock:
            saving, self._unsaved = self._unsaved, defaultdict(Usage)
            try:
                for day, usage in list(saving.items()):
                    await asyncio.to_thread(ledger.add, day, usage)
                    del saving[day]
                day = self._today()
                self._spent[day] = await asyncio.to_thread(ledger.spent_on, day) + self._unsaved.get(day, Usage())
                self._ledger_fault = None
            except Exception as error:  # the ledger's errors are its store's, and a scorer must not raise
                self._ledger_fault = type(error).__name__
                log.warning("Could not record the judge's spending (%s); it is kept for later", self._ledger_fault)
            finally:
                for day, usage in saving.items():
                    self._unsaved[day] += usage


def _limit_reached(usage: Usage, budgets: list[DailyBudget]) -> str | None:
    for budget in budgets:
        if budget.tokens is not None and usage.prompt_tokens + usage.completion_tokens >= budget.tokens:
            return f"{budget.tokens:,} tokens"
        if budget.cost is not None and usage.cost >= budget.cost:
            return f"{budget.cost:g} in cost"
    return None
