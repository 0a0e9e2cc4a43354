"""Grading frozen answers again, so that a judge that moved is not taken for a RAG system that did."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.analysis import drift
from monitor.domain.alerts import Finding, Kind, Status
from monitor.domain.anchors import Anchor
from monitor.domain.grades import Grades
from monitor.domain.runs import Ask
from monitor.pipeline.evaluate import Evaluator

# If the RAG system broke these cases, their old answers still pass, but for a few that the judge wavers on.
_SHARE_THAT_BLAMES_THE_JUDGE = 0.6


class JudgeWatch:
    def __init__(self, evaluator: Evaluator, anchors: Sequence[Anchor], wanted: int, *, was_drifting: bool) -> None:
        self._evaluator, self._wanted, self._was_drifting = evaluator, wanted, was_drifting
        self._versions = dict(evaluator.versions_of(evaluator.judge)) if evaluator.judge else {}
        self.anchors = [anchor for anchor in anchors if anchor.versions == self._versions][:wanted]
        self.finding = Finding(kind=Kind.JUDGE_DRIFT, status=Status.UNKNOWN)

    @property
    def unreliable_metrics(self) -> frozenset[str]:
        status = self.finding.status
        drifting = status is Status.FIRING or (self._was_drifting and status is Status.UNKNOWN)
        return frozenset(self._versions if drifting else ())

    async def check_anchors(self, today: Sequence[Ask]) -> None:
        if not self.anchors:
            self.finding = replace(self.finding, status=Status.OK, summary="Another judge is in use now.")
        # A local model that graded nothing new cannot have moved a score, and loading it would be most of the run.
        elif self._evaluator.judge_wavers or self._evaluator.new_verdict_keys or self._was_drifting:
            self.finding, grades = await self._regrade(self.anchors)
            if self.finding.status is Status.OK:
                self.anchors = list(map(drift.learn, self.anchors, grades))
        if self.finding.status is Status.OK:
            known = {anchor.item.case.id for anchor in self.anchors}
            fresh = drift.freeze([ask for ask in today if ask.case.id not in known], self._versions)
            self.anchors = [*self.anchors, *fresh][: self._wanted]

    async def check_old_answers(self, before: Sequence[Ask]) -> None:
        """Before the RAG system is blamed for some cases, see whether the judge still passes their old answers.

        A judge can move on one kind of answer only, which a few anchors would miss.
        """
        if old := drift.freeze(before[: self._wanted], self._versions):
            finding, _ = await self._regrade(old, share=_SHARE_THAT_BLAMES_THE_JUDGE)
            if finding.status is Status.FIRING:
                self.finding = finding
                self.anchors = [drift.seasoned(anchor) for anchor in old]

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
