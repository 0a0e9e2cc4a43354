"""The built-in metrics: their names, when they apply, and what of a case they depend on."""

import re
from functools import cache

from monitor.domain.answers import Answer
from monitor.domain.cases import Case

DECLINE_METRICS = ("appropriate_decline", "no_false_decline")
JUDGED_METRICS = ("correctness", "faithfulness", "context_relevance", *DECLINE_METRICS)
DEFAULT_METRICS = (
    "correctness",
    "faithfulness",
    "context_relevance",
    "sas",
    "exact_match",
    *(f"{family}@{k}" for family in ("precision", "recall", "ndcg") for k in (1, 3, 5)),
    "mrr",
    *DECLINE_METRICS,
    "no_failure_indicator",
)
DEFAULT_PASS_MARK = 0.7

_AGAINST_REFERENCE = frozenset({"correctness", "sas", "exact_match"})
_AGAINST_PASSAGES = frozenset({"faithfulness", "context_relevance"})
_AT_K = re.compile(r"(precision|recall|ndcg)@[1-9][0-9]{0,3}")


@cache
def is_retrieval(metric: str) -> bool:
    return metric == "mrr" or _AT_K.fullmatch(metric) is not None


def is_built_in(metric: str) -> bool:
    return metric in DEFAULT_METRICS or is_retrieval(metric)


def default_pass_mark(metric: str) -> float | None:
    """Precision, nDCG and MRR have none: their best possible value depends on the case."""
    return None if is_retrieval(metric) and not metric.startswith("recall") else DEFAULT_PASS_MARK


def why_skipped(metric: str, case: Case, answer: Answer) -> str | None:
    """The reason the metric does not apply to this answer, or None if it does."""
    if is_retrieval(metric):
        if not case.relevant_document_ids:
            return "the case names no relevant documents"
        return "the answer came without document ids" if answer.document_ids is None else None
    if metric in _AGAINST_REFERENCE:
        if case.should_decline:
            return "the case should be declined"
        return None if case.references else "the case has no reference answer"
    if metric in _AGAINST_PASSAGES and answer.contexts is None:
        return "the answer came without passages"
    if metric == "appropriate_decline" and not case.should_decline:
        return "the case should be answered"
    if metric == "no_false_decline" and case.should_decline:
        return "the case should be declined"
    if metric == "no_failure_indicator" and not case.failure_indicators:
        return "the case lists no failure indicators"
    return None


def basis(metric: str, case: Case) -> tuple[object, ...]:
    """The parts of a case that a metric depends on. Two scores compare only if these are equal.

    So a corrected reference starts a new history for correctness and leaves the one for recall alone.
    """
    asked = (case.question, case.history)
    if is_retrieval(metric):
        return (*asked, frozenset(case.relevant_document_ids))
    if metric == "no_failure_indicator":
        return (*asked, frozenset(case.failure_indicators))
    if metric in _AGAINST_PASSAGES or metric in DECLINE_METRICS:
        return (*asked, case.should_decline)
    return (*asked, case.should_decline, frozenset(case.references))
