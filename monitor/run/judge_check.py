"""Grading frozen answers again, so that a judge that moved is not taken for a RAG system that did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from monitor.config.targets import Target
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident, Status
from monitor.domain.anchors import Anchor
from monitor.domain.grades import Grades
from monitor.domain.runs import Ask
from monitor.grading import drift
from monitor.grading.evaluator import Evaluator
from monitor.run.explaining import changes
from monitor.run.history import TargetState, broken_asks
from monitor.run.layout import ScoreLayout
from monitor.store.database import Database

# If the RAG system broke these cases, their old answers still pass, but for a few that the judge wavers on.
_SHARE_THAT_BLAMES_THE_JUDGE = 0.6
_NOT_CHECKED = Finding(kind=Kind.JUDGE_DRIFT, status=Status.UNKNOWN)


@dataclass(frozen=True, kw_only=True)
class JudgeCheck:
    """While the judge stays drifted, its scores have a version of their own, and are compared with each other."""

    evaluator: Evaluator
    state: TargetState
    wanted: int
    versions: Mapping[str, str]
    anchors: Sequence[Anchor]
    finding: Finding = _NOT_CHECKED
    moved_again: bool = False

    @classmethod
    def of(cls, evaluator: Evaluator, state: TargetState, wanted: int) -> Self:
        versions = replace(evaluator, metrics=evaluator.judged, drift_revision=state.settled_revision).versions
        anchors = [anchor for anchor in state.anchors if anchor.versions == versions][:wanted]
        return cls(evaluator=evaluator, state=state, wanted=wanted, versions=versions, anchors=anchors)

    @property
    def _drift(self) -> Incident | None:
        return self.state.open_incident(Kind.JUDGE_DRIFT)

    @property
    def unreliable_metrics(self) -> frozenset[str]:
        """On the run that sees the judge move, either way, its scores mix with stored ones and compare with nothing."""
        moved = self.moved_again or self.finding.status is (Status.OK if self._drift else Status.FIRING)
        return frozenset(self.versions if moved else ())

    @property
    def trusted(self) -> Evaluator:
        return replace(self.evaluator, unversioned=self.unreliable_metrics)

    async def on_anchors(self, today: Sequence[Ask]) -> Self:
        finding, anchors = self.finding, self.anchors
        if not anchors:
            finding = replace(finding, status=Status.OK, summary="Another judge is in use now.")
        # A local model that graded nothing new cannot have moved a score, and loading it would be most of the run.
        elif self.evaluator.judge_wavers or self.evaluator.new_verdict_keys or self._drift:
            finding, grades = await self._regrade(anchors)
            if finding.status is Status.OK:
                anchors = list(map(drift.learn, anchors, grades))
        if finding.status is Status.OK and not self._drift:
            known = {anchor.item.case.id for anchor in anchors}
            anchors = [*anchors, *drift.freeze([ask for ask in today if ask.case.id not in known], self.versions)]
        return replace(self, finding=finding, anchors=anchors[: self.wanted])

    async def on_findings(
        self,
        findings: Sequence[Finding],
        asks: Sequence[Ask],
        database: Database,
        target: Target,
        layout: ScoreLayout,
        now: datetime,
    ) -> Self:
        """A judge can move on one kind of answer only, which a few anchors would miss.

        So before the RAG system is blamed, see whether the judge still passes the old answers; and before an incident
        resolves, whether it still fails the broken ones.
        """
        for finding in findings:
            incident = self.state.open_incident(*finding.subject)
            if self.unreliable_metrics or (self._drift and finding.kind is Kind.BELOW_FLOOR):
                break
            if finding.status is Status.FIRING and (any if incident else all)(
                m in self.versions for m in finding.metrics
            ):
                broken, _ = await database.fetch(changes, finding, asks, target, layout, now)
                if incident:
                    # Only what has broken since is in question. Most of that is flaky, and some the judge's wavering.
                    broken = [
                        each for each in broken if each.after.case.id not in incident.finding.cases and not each.wavered
                    ]
                note = "These were earlier answers to questions that now fail, so they overstate how far it has moved."
                self = await self._on_answers([each.before for each in broken if each.before], note)
            elif (
                finding.status is Status.OK
                and finding.kind is Kind.QUALITY_DROP
                and incident
                and incident.finding.metrics[0] in self.versions
            ):
                note = "These were the failing answers of an open incident, which therefore stays open."
                self = await self._on_answers(await database.fetch(broken_asks, layout, incident), note)
        return self

    async def _on_answers(self, asks: Sequence[Ask], note: str) -> Self:
        if len(old := drift.freeze(asks[: self.wanted], self.versions)) < drift.MOVES_NEEDED:
            return self
        found, _ = await self._regrade(old, share=_SHARE_THAT_BLAMES_THE_JUDGE)
        if found.status is not Status.FIRING:
            return self
        if self._drift:
            return replace(self, moved_again=True)
        return replace(self, finding=replace(found, notes=(note, *found.notes)), anchors=list(map(drift.seasoned, old)))

    def screened(self, finding: Finding) -> Finding:
        """The finding, or UNKNOWN if it holds this judge's scores against what was set or seen under another."""
        doubtful, incident = self.unreliable_metrics, self.state.open_incident(*finding.subject)
        if self._drift and (
            finding.kind is Kind.BELOW_FLOOR or (incident and incident.opened_at <= self._drift.opened_at)
        ):
            doubtful = frozenset(self.versions)
        if finding.status is Status.FIRING:
            in_doubt = (any if incident and self.unreliable_metrics else all)(m in doubtful for m in finding.metrics)
        else:
            in_doubt = incident is not None and not doubtful.isdisjoint(incident.finding.metrics)
        summary = "The judge has moved, so this run could not tell."
        return replace(finding, status=Status.UNKNOWN, summary=summary) if doubtful and in_doubt else finding

    async def _regrade(self, anchors: Sequence[Anchor], *, share: float = 0) -> tuple[Finding, list[Grades]]:
        judge, regradings = replace(self.evaluator, metrics=self.evaluator.judged), list[list[Grades]]()
        for _ in range(drift.REGRADINGS if judge.judge_wavers else 1):
            regradings.append(await judge.grade([anchor.item for anchor in anchors], judge_afresh=True))
            finding = drift.judge_drift(anchors, regradings, share=share)
            if finding.status is not Status.FIRING:
                break
        return finding, regradings[0]
