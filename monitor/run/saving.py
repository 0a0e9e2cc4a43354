"""The end of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.alerts import Finding, Status
from monitor.domain.anchors import JudgeState
from monitor.domain.errors import MeasurementError
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.incidents.announce import Announcer
from monitor.run.history import TargetState
from monitor.store import asks as ask_store
from monitor.store import incidents, regrades, runs, targets
from monitor.store.regrades import Regrades


@dataclass(frozen=True, kw_only=True)
class RunOutcome:
    run: Run
    asks: Sequence[Ask]
    findings: Sequence[Finding]
    detector_state: Mapping[str, Any]
    judge_state: JudgeState
    regrades: Regrades


def save(
    connection: Connection,
    outcome: RunOutcome,
    settings: TargetSettings,
    state: TargetState,
    announcer: Announcer,
) -> Run:
    """The run, its incidents and their messages go in together or not at all."""
    run, run_id = outcome.run, outcome.run.id
    assert run_id is not None
    targets.hold(connection, run.target)
    if (stored := runs.get(connection, run_id)) and stored.status is not RunStatus.RUNNING:
        if stored.status is RunStatus.INTERRUPTED:
            raise MeasurementError(f"Run {run.id} lost its lock, and another process has taken its place.")
        return stored  # an earlier attempt went through, though its reply was lost
    # Whatever this run could not look into stays open, and may be due a reminder.
    found = {each.subject for each in outcome.findings}
    unseen = [each.finding for each in state.open_incidents if each.finding.subject not in found]
    findings = [
        *(_linked(each, settings) for each in outcome.findings),
        *(replace(each, status=Status.UNKNOWN) for each in unseen),
    ]
    # What was accepted while the run was under way was judged against the old normal.
    accepted = incidents.last_accepted(connection, run.target)
    findings = [each for each in findings if accepted.get(each.subject) == state.accepted.get(each.subject)]
    steps = announcer.report(
        connection,
        run.target,
        findings,
        now=run.started_at,
        remind_after_days=settings.remind_after_days,
        run_id=run.id,
    )
    shown = (step for step in steps if step.finding.status is Status.FIRING or not step.finding.kind.traits.told_once)
    run = replace(run, alerts=tuple(step.as_alert(run.started_at) for step in shown))
    runs.finish(connection, run)
    ask_store.save(connection, run.target, run_id, outcome.asks)
    regrades.add(connection, outcome.regrades)
    targets.save_states(connection, run.target, outcome.detector_state, outcome.judge_state)
    return run


def _linked(finding: Finding, settings: TargetSettings) -> Finding:
    examples = (replace(each, trace_url=settings.trace_link(each.trace_id)) for each in finding.examples)
    return replace(finding, examples=tuple(examples))
