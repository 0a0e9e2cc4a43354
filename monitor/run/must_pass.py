"""Asking the cases marked `must_pass`, on every run."""

from collections.abc import Sequence

from monitor.detection.must_pass import MustPass
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import Endpoint
from monitor.domain.metrics import Needs, metric_named
from monitor.domain.runs import Ask, Run
from monitor.domain.tool_metrics import TOOL_CALLS
from monitor.grading.evaluator import Evaluator
from monitor.run.history import StoredHistory


async def check_must_pass(
    run: Run, asks: Sequence[Ask], past: StoredHistory, evaluator: Evaluator, endpoint: Endpoint
) -> tuple[list[Ask], Finding]:
    """The asks that it added, which are follow-ups and so enter no score, and the finding."""
    if run.answered < run.cases / 2:  # an outage has its own alert
        return [], Finding(kind=Kind.CASE_FAILING, status=Status.UNKNOWN)
    indicators = (
        name for name in evaluator.metrics if Needs.FAILURE_INDICATORS in metric_named(name, evaluator.custom).needs
    )
    rules = {*evaluator.checks, *indicators, TOOL_CALLS}
    incident = next((each for each in past.open_incidents if each.finding.kind is Kind.CASE_FAILING), None)
    test = MustPass([case for case in past.layout.cases if case.must_pass], run.pass_marks, rules, incident)
    made = list(asks)
    while cases := test.next_cases(made):
        made += await evaluator.evaluate(cases, endpoint, round=made[-1].round + 1)
    return made[len(asks) :], test.finding(made)
