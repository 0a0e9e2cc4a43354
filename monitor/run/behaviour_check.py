"""Today's answers beside the same cases' earlier ones: what has changed, and what the system usually says."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Self

from sqlalchemy import Connection

from monitor.detection import changed_system
from monitor.detection.behaviour import Behaviour
from monitor.detection.changes import MOST_CASES, BehaviourChange, compare
from monitor.detection.detector import Conclusion
from monitor.detection.settings import DetectionSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Example, Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import CONSISTENCY, CORRECTNESS
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.domain.text import WORD
from monitor.run.history import StoredHistory, TargetState, scores_of
from monitor.run.layout import ScoreLayout
from monitor.store import asks as ask_store

_EARLIER_ANSWERS = 4  # of each case
_CASES_AT_ONCE = 50
_EXAMPLES = 3


@dataclass(frozen=True)
class BehaviourCheck:
    changes: Sequence[BehaviourChange]
    last_answers: Mapping[str, str]  # by case id
    custom: Collection[str]  # the team's own metrics
    usual_answers: Mapping[str, str] = field(default_factory=dict)  # by case id, what `consistency` compares with

    @classmethod
    def of(cls, connection: Connection, past: StoredHistory, asks: Sequence[Ask]) -> Self:
        whole = [(ask.case.id, ask.answer) for ask in asks if ask.answer and not ask.answer.cut]
        today, cases, last_answers = dict(whole[:MOST_CASES]), [], {}
        held_to_usual, usual = _scored_for_consistency(past.layout), {}
        for case_id, earlier in earlier_answers(connection, past, held_to_usual.union(today)):
            if case_id in today:
                cases.append([Behaviour.of(each) for each in (*earlier, today[case_id])])
                last_answers[case_id] = earlier[-1].text
            if case_id in held_to_usual and (texts := [each.text for each in earlier if each.text.strip()]):
                usual[case_id] = _most_typical(texts)
        return cls(compare(cases), last_answers, past.layout.custom, usual)

    @property
    def wants_evidence(self) -> bool:
        return bool(changed_system.in_behaviour(self.changes))

    def weighed(
        self,
        conclusion: Conclusion,
        run: Run,
        first: Sequence[Ask],
        latest: Sequence[Run],
        state: TargetState,
        settings: DetectionSettings,
    ) -> tuple[Conclusion, Finding | None]:
        """The conclusion without a drop that is only rewording, and `system_changed` if no drop tells of the change."""
        quality, *others = conclusion.findings
        if run.status is not RunStatus.MEASURED or state.open_incident(Kind.QUALITY_DROP):
            return conclusion, None
        if state.open_incident(Kind.BELOW_FLOOR) and any(each.status is Status.OK for each in others):
            return conclusion, None  # the change is a repair, which the floor's own message tells
        allowed = changed_system.allowances(self.changes, conclusion, settings.min_drop, self.custom)
        if changed_system.is_excused(conclusion, allowed):
            conclusion = replace(conclusion, findings=(Finding(kind=quality.kind, status=Status.OK), *others))
        elif quality.status is Status.FIRING:
            return conclusion, None
        changes, baseline_start = list(self.changes), run.started_at - timedelta(days=settings.baseline_days)
        if conclusion.offset and not changed_system.is_already_told(conclusion.offset, state.changes, baseline_start):
            changes.append(changed_system.reshuffle(conclusion.offset))
        if not (changed_system.in_behaviour(changes) or (changes and changed_system.has_new_version(run, latest))):
            return conclusion, None
        finding = changed_system.system_changed(changes, conclusion, settings.min_drop, self.custom)
        return conclusion, replace(finding, examples=self._examples(first))

    def _examples(self, asks: Sequence[Ask]) -> tuple[Example, ...]:
        """Any that no longer say the same come first."""
        examples = (
            Example(
                case_id=ask.case.id,
                question=ask.case.question,
                before=before,
                after=ask.answer.text,
                trace_id=ask.answer.trace_id,
                reason=grade.reason if isinstance(grade := ask.grades.get(CONSISTENCY), Score) else "",
            )
            for ask in asks
            if ask.answer and (before := self.last_answers.get(ask.case.id, ask.answer.text)) != ask.answer.text
        )
        return tuple(sorted(examples, key=lambda each: not each.reason)[:_EXAMPLES])


def _scored_for_consistency(layout: ScoreLayout) -> set[str]:
    if CONSISTENCY not in layout.metrics or CONSISTENCY in layout.custom:
        return set()
    return {case.id for case in without_better_standard(layout.cases, layout.metrics)}


def without_better_standard(cases: Sequence[Case], metrics: Collection[str]) -> list[Case]:
    """A reference is better than the usual answer, and an answer that was put right must not count as inconsistent."""
    return [case for case in cases if not (case.references and CORRECTNESS in metrics)]


def _most_typical(texts: Sequence[str]) -> str:
    """The oldest of equals, so that a new answer takes over only once it is the commoner."""
    words = {text: set(WORD.findall(text.casefold())) for text in texts}

    def likeness(text: str) -> float:
        return sum(len(words[text] & words[other]) / max(len(words[text] | words[other]), 1) for other in texts)

    return max(texts, key=lambda text: round(likeness(text), 9))


def earlier_answers(
    connection: Connection, past: StoredHistory, case_ids: Collection[str]
) -> Iterator[tuple[str, list[Answer]]]:
    """Each case's latest healthy answers, one a run and oldest first."""
    layout, places = past.layout, dict[str, dict[int, int]]()
    runs = past.alike_runs[::-1] if case_ids else []
    for _, rows in scores_of(connection, runs[0].target if runs else "", runs):
        for row in rows:
            index = layout.index_of(row.case)
            if not row.answer_hash or index is None or (case_id := layout.cases[index].id) not in case_ids:
                continue
            if len(own := places.setdefault(case_id, {})) < _EARLIER_ANSWERS:
                own.setdefault(row.run_id, row.position)
        if len(places) == len(case_ids) and all(len(own) == _EARLIER_ANSWERS for own in places.values()):
            break
    cases = list(places.items())
    for start in range(0, len(cases), _CASES_AT_ONCE):
        batch = cases[start : start + _CASES_AT_ONCE]
        wanted = [place for _, own in batch for place in own.items()]
        answers = ask_store.answers_at(connection, wanted)
        for case_id, own in batch:
            if found := [answers[place] for place in reversed(own.items()) if place in answers]:
                yield case_id, found
