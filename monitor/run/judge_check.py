"""Grading frozen answers again, so that a judge that moved is not taken for a RAG system that did."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.diagnosis.symptoms import Change
from monitor.domain.alerts import Finding, Incident, Kind, Status
from monitor.domain.anchors import Anchor
from monitor.domain.grades import Grades
from monitor.domain.runs import Ask
from monitor.grading import drift
from monitor.grading.evaluator import Evaluator
from monitor.run.history import TargetState

# If the RAG system broke these cases, their old answers still pass, but for a few that the judge wavers on.
_SHARE_THAT_BLAMES_THE_JUDGE = 0.6


class JudgeWatch:
    """While the judge stays drifted, its scores have a version of their own, and are compared with each other."""

    def __init__(self, evaluator: Evaluator, state: TargetState, wanted: int) -> None:
        self._evaluator, self._wanted, self._drift = evaluator, wanted, state.open_incident(Kind.JUDGE_DRIFT)
        judged = evaluator.judge.versions if evaluator.judge else {}
        self._versions = {metric: version + state.settled_revision for metric, version in judged.items()}
        self._moved_again = False
        self.anchors = [anchor for anchor in state.anchors if anchor.versions == self._versions][:wanted]
        self.finding = Finding(kind=Kind.JUDGE_DRIFT, status=Status.UNKNOWN)

    @property
    def unreliable_metrics(self) -> frozenset[str]:
        """On the run that sees the judge move, either way, its scores mix with stored ones and compare with nothing."""
        moved = self._moved_again or self.finding.status is (Status.OK if self._drift else Status.FIRING)
        return frozenset(self._versions if moved else ())

    async def check_anchors(self, today: Sequence[Ask]) -> None:
        if not self.anchors:
            self.finding = replace(self.finding, status=Status.OK, summary="Another judge is in use now.")
        # A local model that graded nothing new cannot have moved a score, and loading it would be most of the run.
        elif self._evaluator.judge_wavers or self._evaluator.new_verdict_keys or self._drift:
            self.finding, grades = await self._regrade(self.anchors)
            if self.finding.status is Status.OK:
                self.anchors = list(map(drift.learn, self.anchors, grades))
        if self.finding.status is Status.OK and not self._drift:
            known = {anchor.item.case.id for anchor in self.anchors}
            fresh = drift.freeze([ask for ask in today if ask.case.id not in known], self._versions)
            self.anchors = [*self.anchors, *fresh][: self._wanted]

    async def check_old_answers(self, finding: Finding, broken: Sequence[Change], incident: Incident | None) -> None:
        """Before the RAG system is blamed for some cases, see whether the judge still passes their old answers.

        A judge can move on one kind of answer only, which a few anchors would miss.
        """
        judged = [metric in self._versions for metric in finding.metrics]
        is_muted = self.unreliable_metrics or (self._drift and finding.kind is Kind.BELOW_FLOOR)
        if is_muted or not (any if incident else all)(judged):
            return
        if incident:
            # Only what has broken since is in question. Most of that is flaky, and some of it the judge's own wavering.
            known = set(incident.finding.cases)
            broken = [each for each in broken if each.after.case.id not in known and not each.wavered]
        note = "These were earlier answers to questions that now fail, so they overstate how far it has moved."
        await self._check([each.before for each in broken if each.before], note)

    async def check_broken_answers(self, broken: Sequence[Ask], incident: Incident) -> None:
        """Before an incident resolves, see whether the judge still fails its answers. Most anchors are good ones."""
        if incident.finding.metrics[0] in self._versions and not self.unreliable_metrics:
            await self._check(broken, "These were the failing answers of an open incident, which therefore stays open.")

    async def _check(self, asks: Sequence[Ask], note: str) -> None:
        old = drift.freeze(asks[: self._wanted], self._versions)
        if len(old) < drift.MOVES_NEEDED:
            return
        found, _ = await self._regrade(old, share=_SHARE_THAT_BLAMES_THE_JUDGE)
        if found.status is Status.FIRING and self._drift:
            self._moved_again = True
        elif found.status is Status.FIRING:
            self.finding = replace(found, notes=(note, *found.notes))
            self.anchors = [drift.seasoned(anchor) for anchor in old]

    def screened(self, finding: Finding, incident: Incident | None) -> Finding:
        """The finding, or UNKNOWN if it holds this judge's scores against what was set or seen under another."""
        doubtful = self.unreliable_metrics
        if self._drift and (
            finding.kind is Kind.BELOW_FLOOR or (incident and incident.opened_at <= self._drift.opened_at)
        ):
            doubtful = frozenset(self._versions)
        if finding.status is Status.FIRING:
            in_doubt = (any if incident and self.unreliable_metrics else all)(m in doubtful for m in finding.metrics)
        else:
            in_doubt = incident is not None and not doubtful.isdisjoint(incident.finding.metrics)
        summary = "The judge has moved, so this run could not tell."
        return replace(finding, status=Status.UNKNOWN, summary=summary) if doubtful and in_doubt else finding

    async def _regrade(self, anchors: Sequence[Anchor], *, share: float = 0) -> tuple[Finding, list[Grades]]:
        judge, items = self._evaluator.judge, [anchor.item for anchor in anchors]
        assert judge, "anchors are made from a judge's grades"
        regradings: list[list[Grades]] = []
        for _ in range(drift.REGRADINGS if self._evaluator.judge_wavers else 1):
            regradings.append(await self._evaluator.grade(judge, items))
            finding = drift.judge_drift(anchors, regradings, share=share)
            if finding.status is not Status.FIRING:
                break
        return finding, regradings[0]
