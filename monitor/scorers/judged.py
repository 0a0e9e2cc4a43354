"""The rules that turn a judge's rulings into grades, the same for the LLM judge and the local one."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from monitor.domain.answers import Item
from monitor.domain.grades import Grade, Score, Skipped
from monitor.domain.metrics import ANSWER_RELEVANCE, CORRECTNESS, DECLINE_METRICS, FAITHFULNESS, Needs, metric_named


class Declining(NamedTuple):
    declined: bool
    reason: str


def settled_grades(metrics: Iterable[str], item: Item, custom: Collection[str] = ()) -> dict[str, Grade]:
    """The grades that need no judge. The metrics left out are the judge's to rule on."""
    grades: dict[str, Grade] = {}
    for metric in metrics:
        if reason := metric_named(metric, custom).why_skipped(*item):
            grades[metric] = Skipped(reason)
        elif Needs.ANSWER not in metric_named(metric, custom).needs:
            if not item.answer.contexts:
                grades[metric] = Score(0.0, "No passages were retrieved.")
        elif not item.answer.text.strip():
            grades[metric] = Score(0.0, "The answer is empty.")
    return grades


def ruled_grades(
    metrics: Iterable[str], item: Item, declining: Declining, rulings: Mapping[str, Grade], custom: Collection[str] = ()
) -> dict[str, Grade]:
    """Grade the metrics that `settled_grades` left open. `rulings` is read only where declining does not decide."""
    grades: dict[str, Grade] = {}
    for metric in metrics:
        if metric in custom:
            grades[metric] = rulings[metric]
        elif metric in DECLINE_METRICS:
            grades[metric] = Score(float(declining.declined == item.case.should_decline), declining.reason)
        elif metric == CORRECTNESS and declining.declined:
            grades[metric] = Score(0.0, f"It should have answered. {declining.reason}")
        elif metric == ANSWER_RELEVANCE and declining.declined:
            grades[metric] = Skipped("the answer declines, which no_false_decline counts")
        elif metric == FAITHFULNESS and declining.declined:
            grades[metric] = Skipped("the answer declines, so it makes no claim")
        elif metric == FAITHFULNESS and not item.answer.contexts:
            grades[metric] = Score(0.0, "No passages were retrieved, so nothing supports the answer.")
        else:
            grades[metric] = rulings[metric]
    return grades
