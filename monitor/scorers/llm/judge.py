"""The LLM judge: grades from one call a case, or a failure that says why. It never makes up a number."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from monitor.domain.answers import Item
from monitor.domain.errors import InputError
from monitor.domain.grades import Failed, Grades, Score, Tally
from monitor.domain.metrics import JUDGED_METRICS, needs_of
from monitor.scorers.judged import Declining, ruled_grades, settled_grades
from monitor.scorers.llm import prompt
from monitor.scorers.llm.client import LlmBatch, LlmClient, LlmRequest
from monitor.scorers.llm.errors import CallError, OverBudgetError
from monitor.scorers.llm.settings import DECLINED, DailyBudget

_TOKENS_PER_RULING = 60


class LlmJudge:
    """A scorer of judged and custom metrics. With a `budget`, it stops before the configured one is spent.

    The judge is also shown what the metrics `beside` these need, so that it rules as it does when asked for them all.
    """

    def __init__(
        self, client: LlmClient, metrics: Collection[str], budget: DailyBudget | None = None, beside: Iterable[str] = ()
    ) -> None:
        self._client, self._settings, self._budget = client, client.settings, budget
        self._shown = needs_of([*metrics, *beside], self._settings.custom_metrics)
        known = dict.fromkeys([*JUDGED_METRICS, *self._settings.custom_metrics])
        if unknown := [metric for metric in metrics if metric not in known]:
            raise InputError(f"The judge has no metric {unknown[0]!r}. It has {', '.join(known)}.")
        self.versions = {metric: prompt.version(metric, self._shown, self._settings) for metric in metrics}

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        return await self._client.map(self._grade_one, items, tally, self._budget)

    async def _grade_one(self, item: Item, batch: LlmBatch) -> Grades:
        metrics, custom = self.versions.keys(), self._settings.custom_metrics
        grades = settled_grades(metrics, item, custom)
        if undecided := [metric for metric in metrics if metric not in grades]:
            try:
                rulings = await self._median_rulings(prompt.axes_for(undecided, custom, item), item, batch)
            except CallError as error:
                grades |= dict.fromkeys(undecided, Failed(str(error), over_budget=isinstance(error, OverBudgetError)))
            else:
                # An answer that declines only in part is judged on the part it gives.
                declined = rulings.get(DECLINED, Score(0.0))
                declining = Declining(declined.value == 1, declined.reason)
                grades |= ruled_grades(undecided, item, declining, rulings, custom)
        return {metric: grades[metric] for metric in metrics}

    async def _median_rulings(self, axes: tuple[str, ...], item: Item, batch: LlmBatch) -> dict[str, Score]:
        request = LlmRequest(
            name="verdict",
            instructions=prompt.instructions(axes, self._settings),
            content=prompt.evidence(self._shown, item),
            schema=prompt.schema(axes),
            parse=partial(prompt.read_rulings, axes=axes),
            retry_advice="Keep each reason short.",
            expected_tokens=_TOKENS_PER_RULING * len(axes),
        )
        if (length := len(request.content)) > (limit := self._settings.max_case_characters):
            raise CallError(f"The case has {length:,} characters, and judge.max_case_characters allows {limit:,}.")
        judgings = [await self._client.ask(request, batch) for _ in range(self._settings.median_of)]
        middle = (len(judgings) - 1) // 2
        return {axis: sorted((each[axis] for each in judgings), key=lambda s: s.value)[middle] for axis in axes}
