"""Cases that are worth a page alone: what to ask of them, and what to conclude."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from monitor.detection.noise import LASTING
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CASES_NAMED, Example, Finding, Incident, Status
from monitor.domain.cases import Case
from monitor.domain.grades import Score, Skipped
from monitor.domain.metrics import Role, metric_named
from monitor.domain.runs import Ask
from monitor.domain.text import listed, short

_EXAMPLES = 5


@dataclass(frozen=True)
class MustPass:
    """A case fails if every one of three asks does. One that was failing has recovered if all three pass."""

    cases: Sequence[Case]  # those with the mark
    pass_marks: Mapping[str, float]
    rules: Collection[str]  # the metrics that hold an answer to something the team wrote down
    incident: Incident | None

    def next_cases(self, asks: Sequence[Ask]) -> list[Case]:
        """Given all of the run's asks so far."""
        made = self._by_case(asks)
        return [
            case
            for case in self.cases
            if len(own := made[case.id]) < LASTING
            and (not own or self._outcomes(own) == {False} or (self._outcomes(own) == {True} and case.id in self._open))
        ]

    def finding(self, asks: Sequence[Ask]) -> Finding:
        made = self._by_case(asks)
        # A case that has passed once in this run is not broken, whichever ask it was.
        failing = [own for own in made.values() if len(own) >= LASTING and self._outcomes(own) == {False}]
        if failing:
            return self._firing(sorted((own[-1] for own in failing), key=lambda ask: ask.case.id in self._open))
        watched = [own for case_id, own in made.items() if case_id in self._open]
        if self.incident and not watched:
            summary = "What was failing is no longer marked must_pass, and was not seen to recover."
            return Finding(kind=Kind.CASE_FAILING, status=Status.UNWATCHED, summary=summary)
        if not self.incident and (ungraded := [own[-1] for own in made.values() if self._is_ungraded(own)]):
            summary = f'The must-pass question "{short(ungraded[0].case.question)}" could not be graded.'
            cases = tuple(ask.case.id for ask in ungraded)
            return Finding(kind=Kind.CASE_FAILING, status=Status.UNKNOWN, summary=summary, cases=cases)
        if all(len(own) >= LASTING and self._outcomes(own) == {True} for own in watched):
            summary = f"What was failing has now passed {LASTING} times in a row."
            return Finding(kind=Kind.CASE_FAILING, status=Status.OK, summary=summary)
        return Finding(kind=Kind.CASE_FAILING, status=Status.UNKNOWN)

    @property
    def _open(self) -> Collection[str]:
        return self.incident.finding.cases if self.incident else ()

    def _by_case(self, asks: Sequence[Ask]) -> dict[str, list[Ask]]:
        made: dict[str, list[Ask]] = {case.id: [] for case in self.cases}
        for ask in asks:
            made.get(ask.case.id, []).append(ask)
        return made

    def _outcomes(self, asks: Sequence[Ask]) -> set[bool | None]:
        return set(map(self._passed, asks))

    def _is_ungraded(self, asks: Sequence[Ask]) -> bool:
        return True not in self._outcomes(asks) and any(map(self._deciding, asks))

    def _passed(self, ask: Ask) -> bool | None:
        """None if it could not be graded."""
        if ask.answer is None or self._missed(ask):
            return False
        deciding = self._deciding(ask)
        # A scorer that is down is left out of follow-ups, so a grade may be missing as well as failed.
        return True if deciding and all(ask.score(name) is not None for name in deciding) else None

    def _deciding(self, ask: Ask) -> dict[str, float]:
        """Whether the answer is right, and the team's rules. The rest count only where rightness is not scored."""
        marks = {name: mark for name, mark in self.pass_marks.items() if not isinstance(ask.grades.get(name), Skipped)}
        rightness = [name for name in marks if metric_named(name).role is Role.RIGHTNESS]
        return {name: mark for name, mark in marks.items() if not rightness or name in rightness or name in self.rules}

    def _missed(self, ask: Ask) -> list[str]:
        return ask.missed(self._deciding(ask))

    def _firing(self, failing: Sequence[Ask]) -> Finding:
        first = failing[0]
        how = f"failed {listed(self._missed(first), 'and')}" if first.answer else "got no answer"
        what = f'"{short(first.case.question)}" {how} {LASTING} times in a row.'
        lead = f"{len(failing)} must-pass questions fail" if failing[1:] else "A must-pass question fails"
        return Finding(
            kind=Kind.CASE_FAILING,
            status=Status.FIRING,
            summary=f"{lead}: {what}",
            cases=tuple(ask.case.id for ask in failing[:CASES_NAMED]),
            magnitude=len(failing) / len(self.cases),
            examples=tuple(map(self._example, failing[:_EXAMPLES])),
        )

    def _example(self, ask: Ask) -> Example:
        reasons = (grade.reason for name in self._missed(ask) if isinstance(grade := ask.grades[name], Score))
        return Example(
            case_id=ask.case.id,
            question=ask.case.question,
            reference=ask.case.reference_answer,
            after=ask.answer.text if ask.answer else "",
            reason=ask.why_unanswered or next(filter(None, reasons), ""),
        )
