"""Grading frozen answers again, so that a judge that moved is not taken for a RAG system that did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.anchors import Anchor, JudgeState
from monitor.domain.answers import Item
from monitor.domain.digest import digest
from monitor.domain.grades import Grades, Score
from monitor.domain.metrics import DEFAULT_PASS_MARK
from monitor.domain.runs import Ask
from monitor.grading import drift
from monitor.grading.evaluator import Evaluator
from monitor.run.explaining import changes
from monitor.run.history import StoredHistory, TargetState
from monitor.store import asks as ask_store

# If the RAG system broke these cases, their old answers still pass, but for a few that the judge wavers on.
_SHARE_THAT_BLAMES_THE_JUDGE = 0.6
_NOT_CHECKED = Finding(kind=Kind.JUDGE_DRIFT, status=Status.UNKNOWN)
_TELLING = (
    "These answers were chosen because their questions' scores had changed, so they overstate how far it has drifted."
)


@dataclass(frozen=True, kw_only=True)
class JudgeCheck:
    """What a run has learnt of its judge. If `state.revision` is new, so is the judge's version."""

    judge: Evaluator
    wanted: int
    now: datetime
    state: JudgeState
    finding: Finding = _NOT_CHECKED

    @classmethod
    async def on_anchors(
        cls, evaluator: Evaluator, target: TargetState, wanted: int, today: Sequence[Item], now: datetime
    ) -> Self:
        """Call before today's answers are graded."""
        state = target.judge
        if state.has_drifted and not target.open_incident(Kind.JUDGE_DRIFT):  # someone has accepted it
            state = JudgeState(anchors=state.moved_anchors, settled_revision=state.revision, revision=state.revision)
        check = cls(judge=evaluator.only(evaluator.judged), wanted=wanted, now=now, state=state)
        anchors = drift.still_telling(state.anchors, check._versions)[:wanted]
        # After any change they are frozen anew, but not while they are the proof of a drift.
        if not state.has_drifted and any(anchor.versions != check._versions for anchor in anchors):
            anchors = ()
        if not anchors:
            return check._settled((), replace(_NOT_CHECKED, status=Status.OK, summary="Another judge is in use now."))
        # A local model with nothing new to grade cannot move a score, and loading it would be most of the run.
        if not today or not (evaluator.judge_wavers or state.has_drifted or not await evaluator.has_judged(today)):
            return check

        finding, regradings = await check._regraded(anchors)
        if finding.status is Status.OK:
            return check._settled(tuple(map(drift.learn, anchors, regradings[0])), finding)
        check = replace(check, finding=finding)
        known = drift.still_telling(state.moved_anchors, check._versions)[:wanted]
        if finding.status is Status.FIRING and (
            len(known) != len(anchors) or drift.judge_drift(known, regradings).status is Status.FIRING
        ):
            return check._moved(anchors, drift.as_graded_now(anchors, regradings))
        return check

    async def on_answers(self, asks: Sequence[Ask]) -> Self | None:
        """A judge can move on one kind of answer only, which a few anchors would miss. None if it has not."""
        if len(old := drift.freeze(asks[: self.wanted], self._versions)) < drift.MOVES_NEEDED:
            return None
        finding, regradings = await self._regraded(old, share=_SHARE_THAT_BLAMES_THE_JUDGE)
        if finding.status is not Status.FIRING:
            return None
        if self.state.has_drifted:
            return self._moved(self.state.anchors, self.state.moved_anchors)
        # They become the anchors, so that the judge is not called steady again until it is back on these.
        made_up = [anchor for anchor in self.state.anchors if anchor.made_up]
        room = self.wanted - len(made_up)
        anchors = (*list(map(drift.seasoned, old))[:room], *made_up)
        check = replace(self, finding=replace(finding, notes=(_TELLING, *finding.notes)))
        return check._moved(anchors, (*drift.as_graded_now(old, regradings)[:room], *made_up))

    def next_state(self, today: Sequence[Ask]) -> JudgeState:
        if self.finding.status is not Status.OK:
            return self.state
        return replace(self.state, anchors=drift.topped_up(self.state.anchors, today, self._versions, self.wanted))

    @property
    def _versions(self) -> Mapping[str, str]:
        return replace(self.judge, drift_revision="").versions

    def _settled(self, anchors: tuple[Anchor, ...], finding: Finding) -> Self:
        revision = self.state.settled_revision
        return replace(
            self, finding=finding, state=JudgeState(anchors=anchors, settled_revision=revision, revision=revision)
        )

    def _moved(self, anchors: tuple[Anchor, ...], moved: tuple[Anchor, ...]) -> Self:
        revision = digest(self.state.revision, self.now.isoformat())[:12]
        return replace(self, state=replace(self.state, anchors=anchors, revision=revision, moved_anchors=moved))

    async def _regraded(self, anchors: Sequence[Anchor], *, share: float = 0) -> tuple[Finding, list[list[Grades]]]:
        regradings: list[list[Grades]] = []
        for _ in range(drift.REGRADINGS if self.judge.judge_wavers else 1):
            regradings.append(await self.judge.grade([anchor.item for anchor in anchors], judge_afresh=True))
            finding = drift.judge_drift(anchors, regradings, share=share)
            if finding.status is not Status.FIRING:
                break
        return finding, regradings


def answers_in_question(
    connection: Connection,
    findings: Sequence[Finding],
    asks: Sequence[Ask],
    judged: Sequence[str],
    settings: TargetSettings,
    past: StoredHistory,
    now: datetime,
) -> list[Ask]:
    """Stored answers on whose grades the findings rest, each with just those grades.

    Before the RAG system is blamed, the judge must still pass the old answers. Before an incident ends, it must still
    fail the broken ones.
    """
    found: list[Ask] = []
    for finding in findings:
        incident = next((each for each in past.open_incidents if each.finding.subject == finding.subject), None)
        if finding.status is Status.FIRING and (metrics := [name for name in finding.metrics if name in judged]):
            known = incident.finding.cases if incident and metrics[0] in incident.finding.metrics else ()
            # Cases that broke on another metric would drown those that the judge is blamed for.
            about = replace(finding, drops=tuple(drop for drop in finding.drops if drop.metric in metrics))
            broken, steady = changes(connection, about, asks, settings, past.layout, now)
            found += [
                replace(each.before, grades={name: each.before.grades[name] for name in fallen})
                for each in (broken if finding.metrics[0] in judged else (*broken, *steady))
                if each.before and each.after.case.id not in known and not (incident and each.wavered)
                if (
                    fallen := [
                        name for name in metrics if (each.before.score(name) or 0) > (each.after.score(name) or 0)
                    ]
                )
            ]
        elif finding.status is Status.OK and incident and incident.finding.metrics[0] in judged:
            found += _failing_answers(connection, finding, incident.finding.metrics[0], past)
    return list({ask.case.id: ask for ask in found}.values())


def _failing_answers(connection: Connection, finding: Finding, metric: str, past: StoredHistory) -> list[Ask]:
    if (broken := past.broken.get(finding.subject)) is None:
        return []
    layout, failing = past.layout, {}
    for row in broken.rows:
        index, score = layout.index_of(row.case), layout.scores(row, broken.run.scorer_versions).get(metric)
        if index is not None and score is not None and score < DEFAULT_PASS_MARK:
            failing[row.run_id, row.position] = layout.cases[index], Score(score)
    return [
        Ask(case=case, reply=each.ask.reply, grades={metric: score})
        for each in ask_store.at_places(connection, failing)
        for case, score in [failing[each.run_id, each.position]]
        if each.has_text
    ]
