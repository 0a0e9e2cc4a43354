"""The table of metrics. Whatever differs from one metric to another is read from its row."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cache, cached_property, partial

from monitor.domain import behaviour_metrics, retrieval_metrics, text_metrics, tool_metrics
from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Score, Skipped
from monitor.domain.tool_metrics import TOOL_CALLS

DEFAULT_PASS_MARK = 0.7


class Needs(Flag):
    """What a metric reads. Every metric also depends on the question and the turns before it."""

    REFERENCES = auto()
    ANSWER = auto()
    PASSAGES = auto()
    DOCUMENT_IDS = auto()  # the case's and the answer's
    FAILURE_INDICATORS = auto()
    TOOL_CALLS = auto()  # those expected and those made


class Model(Enum):
    JUDGE = auto()
    SIMILARITY = auto()
    JUDGE_WITH_HISTORY = auto()  # the judge of correctness, with the usual answer for a reference


class Role(Enum):
    """What a low score says, the gravest first."""

    RIGHTNESS = auto()  # the answer is wrong
    SUPPORT = auto()  # its passages do not bear it out
    WORDING = auto()  # it is not worded like the reference, as few right answers are
    RANKING = auto()  # its documents came late or not at all
    FORM = auto()  # it is cut off, uncited or the like, whatever it says
    OTHER = auto()


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    needs: Needs
    scorer: Model | Callable[[Item], Score | Skipped]
    role: Role = Role.OTHER
    pass_mark: float | None = DEFAULT_PASS_MARK
    should_decline: bool | None = None  # if set, it applies only to cases that should be declined, or only to the rest
    custom: bool = False  # a team's own, which is judged on whatever it needs that is there
    version: str = "1"  # of a function; raise it when the same answer would get another score

    @property
    def applies_to_traffic(self) -> bool:
        """A user's question comes with nothing that says what a good answer is."""
        from_eval_set = Needs.REFERENCES | Needs.DOCUMENT_IDS | Needs.FAILURE_INDICATORS | Needs.TOOL_CALLS
        return self.custom or not (self.needs & from_eval_set or self.should_decline or self.needs_history)

    @property
    def needs_history(self) -> bool:
        return self.scorer is Model.JUDGE_WITH_HISTORY

    @property
    def seldom_applies(self) -> bool:
        """Most eval sets have no case for it."""
        return bool(self.should_decline) or bool(self.needs & (Needs.FAILURE_INDICATORS | Needs.TOOL_CALLS))

    def why_skipped(self, case: Case, answer: Answer) -> str | None:
        """The reason that it does not apply to this answer, or None if it does."""
        if self.should_decline not in (None, case.should_decline):
            return f"the case should be {'declined' if case.should_decline else 'answered'}"
        for is_lacking, reason in self._reasons_to_skip:
            if is_lacking(case, answer):
                return reason
        return None

    @cached_property
    def _reasons_to_skip(self) -> list[tuple[Callable[[Case, Answer], bool], str]]:
        return [] if self.custom else [(test, reason) for need, test, reason in _UNMET if need in self.needs]

    def case_fields(self, case: Case) -> dict[str, object]:
        """What it reads of a case. So a corrected reference touches correctness, and leaves recall alone."""
        fields: dict[str, object] = {"question": case.question, "history": case.history}
        if self.should_decline is not None:
            fields["should_decline"] = case.should_decline
        for need, name in _CASE_FIELDS.items():
            if need in self.needs:
                fields[name] = sorted(
                    map(str, case.expected_tools) if need is Needs.TOOL_CALLS else set(getattr(case, name))
                )
        return fields

    def answer_fields(self, answer: Answer) -> dict[str, object]:
        return {name: getattr(answer, name) for need, name in _ANSWER_FIELDS.items() if need in self.needs}


_UNMET: list[tuple[Needs, Callable[[Case, Answer], bool], str]] = [
    (Needs.REFERENCES, lambda case, _: not case.references, "the case has no reference answer"),
    (Needs.ANSWER, tool_metrics.is_only_a_call, "the reply is only a call of a tool"),
    (Needs.PASSAGES, lambda _, answer: answer.contexts is None, "the answer came without passages"),
    (
        Needs.PASSAGES,
        lambda _, answer: any(map(_is_stub, answer.contexts or ())),
        "the service sent only the start of a passage",
    ),
    (Needs.DOCUMENT_IDS, lambda case, _: not case.relevant_document_ids, "the case names no relevant documents"),
    (Needs.DOCUMENT_IDS, lambda _, answer: answer.document_ids is None, "the answer came without document ids"),
    (Needs.FAILURE_INDICATORS, lambda case, _: not case.failure_indicators, "the case lists no failure indicators"),
    (Needs.TOOL_CALLS, lambda case, _: not case.expected_tools, "the case expects no tools"),
    (Needs.TOOL_CALLS, lambda _, answer: answer.tool_calls is None, "the answer came without tool calls"),
]
_CASE_FIELDS = {
    Needs.REFERENCES: "references",
    Needs.DOCUMENT_IDS: "relevant_document_ids",
    Needs.FAILURE_INDICATORS: "failure_indicators",
    Needs.TOOL_CALLS: "expected_tools",
}
_ANSWER_FIELDS = {
    Needs.ANSWER: "text",
    Needs.PASSAGES: "contexts",
    Needs.DOCUMENT_IDS: "document_ids",
    Needs.TOOL_CALLS: "tool_calls",
}
_AT_K = re.compile(r"(precision|recall|ndcg)@([1-9][0-9]{0,3})")

# The metrics that diagnosis and review reason about by name.
CORRECTNESS, FAITHFULNESS, CONTEXT_RELEVANCE, SAS = "correctness", "faithfulness", "context_relevance", "sas"
APPROPRIATE_DECLINE, NO_FALSE_DECLINE, EXACT_MATCH = "appropriate_decline", "no_false_decline", "exact_match"
ANSWER_RELEVANCE, CONSISTENCY, HAS_CITATION = "answer_relevance", "consistency", "has_citation"


def _at_k(family: str, k: int) -> Metric:
    """The best possible precision or nDCG depends on the case, so they have no pass mark."""
    return Metric(
        name=f"{family}@{k}",
        needs=Needs.DOCUMENT_IDS,
        scorer=partial(getattr(retrieval_metrics, family), k=k),
        role=Role.RANKING,
        pass_mark=DEFAULT_PASS_MARK if family == "recall" else None,
    )


_against_reference = partial(Metric, needs=Needs.ANSWER | Needs.REFERENCES, should_decline=False)
_judged = partial(Metric, scorer=Model.JUDGE)
_of_form = partial(Metric, needs=Needs.ANSWER, role=Role.FORM)

# Each is scored by default, in this order.
METRICS = {
    row.name: row
    for row in (
        _against_reference(name=CORRECTNESS, scorer=Model.JUDGE, role=Role.RIGHTNESS),
        _judged(name=FAITHFULNESS, needs=Needs.ANSWER | Needs.PASSAGES, role=Role.SUPPORT),
        _judged(name=CONTEXT_RELEVANCE, needs=Needs.PASSAGES),
        _judged(name=ANSWER_RELEVANCE, needs=Needs.ANSWER, should_decline=False),
        Metric(name=CONSISTENCY, needs=Needs.ANSWER, scorer=Model.JUDGE_WITH_HISTORY, should_decline=False),
        _against_reference(name=SAS, scorer=Model.SIMILARITY, role=Role.WORDING),
        _against_reference(name=EXACT_MATCH, scorer=text_metrics.exact_match, role=Role.WORDING, version="2"),
        *(_at_k(family, k) for family in ("precision", "recall", "ndcg") for k in (1, 3, 5)),
        Metric(name="mrr", needs=Needs.DOCUMENT_IDS, scorer=retrieval_metrics.mrr, role=Role.RANKING, pass_mark=None),
        _judged(name=APPROPRIATE_DECLINE, needs=Needs.ANSWER, should_decline=True, role=Role.RIGHTNESS),
        _judged(name=NO_FALSE_DECLINE, needs=Needs.ANSWER, should_decline=False),
        Metric(
            name="no_failure_indicator",
            needs=Needs.ANSWER | Needs.FAILURE_INDICATORS,
            scorer=text_metrics.no_failure_indicator,
            version="2",
        ),
        Metric(name=TOOL_CALLS, needs=Needs.TOOL_CALLS, scorer=tool_metrics.tool_calls, pass_mark=1),
        _of_form(name=HAS_CITATION, scorer=behaviour_metrics.has_citation, should_decline=False),
        _of_form(name="citations_valid", scorer=behaviour_metrics.citations_valid, pass_mark=1),
        _of_form(name="not_truncated", scorer=behaviour_metrics.not_truncated),
        _of_form(name="language_match", scorer=behaviour_metrics.language_match),
    )
}
DEFAULT_METRICS = tuple(METRICS)
JUDGED_METRICS = tuple(name for name, row in METRICS.items() if row.scorer is Model.JUDGE)
DECLINE_METRICS = (APPROPRIATE_DECLINE, NO_FALSE_DECLINE)
# These are newer than custom metrics, so a team may already have its own of the same name.
YIELD_TO_CUSTOM = (
    TOOL_CALLS,
    ANSWER_RELEVANCE,
    CONSISTENCY,
    *(name for name, row in METRICS.items() if row.role is Role.FORM),
)


def metric_named(name: str, custom: Collection[str] = ()) -> Metric:
    """A name that is among `custom`, or is not built in, is a team's own judged metric."""
    return _custom(name) if name in custom else _built_in(name) or _custom(name)


@cache
def _built_in(name: str) -> Metric | None:
    at_k = _AT_K.fullmatch(name)
    return _at_k(at_k[1], int(at_k[2])) if at_k else METRICS.get(name)


@cache
def _custom(name: str) -> Metric:
    return _judged(name=name, needs=Needs.ANSWER | Needs.REFERENCES | Needs.PASSAGES, custom=True)


def needs_of(names: Iterable[str], custom: Collection[str] = ()) -> Needs:
    together = Needs(0)
    for name in names:
        together |= metric_named(name, custom).needs
    return together


def _is_stub(passage: str) -> bool:
    """AnythingLLM shows 1,000 UTF-16 units of a document that its model read whole, and marks even a shorter one."""
    mark = "...continued on in source document..."
    return passage.endswith(mark) and len(passage.encode("utf-16-le", "replace")) // 2 >= 990 + len(mark)
