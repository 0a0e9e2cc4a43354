"""Asking the cases marked `must_pass`, on every run."""

from collections.abc import Sequence

from monitor.detection.must_pass import MustPass
from monitor.detection.state import open_incident
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Incident, Status
from monitor.domain.answers import Endpoint
from monitor.domain.cases import Case
from monitor.domain.metrics import Needs, metric_named
from monitor.domain.runs import Ask, Run
from monitor.domain.tool_metrics import TOOL_CALLS
from monitor.grading.evaluator import Evaluator


async def check_must_pass(
    run: Run,
    asks: Sequence[Ask],
    cases: Sequence[Case],
    evaluator: Evaluator,
    endpoint: Endpoint,
    open_incidents: Sequence[Incident] = (),
) -> tuple[list[Ask], Finding]:
    """The asks that it added, which are follow-ups and so enter no score, and the finding."""
    if run.answered < run.cases / 2:  # an outage has its own alert
        return [], Finding(kind=Kind.CASE_FAILING, status=Status.UNKNOWN)
    indicators = (
        name for name in evaluator.metrics if Needs.FAILURE_INDICATORS in metric_named(name, evaluator.custom).needs
    )
    rules = {*evaluator.checks, *indicators, TOOL_CALLS}
    incident = open_incident(open_incidents, Kind.CASE_FAILING)
    # Also those that the day's sample has no score on. But not consistency, whose standard follows the answers:
    # a new wording would page, and a lasting fault would seem to recover.
    marks = run.pass_marks_among(
        [name for name in run.overall if not metric_named(name, evaluator.custom).needs_history]
    )
    test = MustPass([case for case in cases if case.must_pass], marks, rules, incident)
    made = list(asks)
    while wanted := test.next_cases(made):
        made += await evaluator.evaluate(wanted, endpoint, round=made[-1].round + 1)
    return made[len(asks) :], test.finding(made)
