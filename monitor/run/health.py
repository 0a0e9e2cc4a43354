"""What a run shows of the endpoint, the judge and the eval set, beside quality."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.datasets.lint import cases_unverified
from monitor.detection import health
from monitor.detection.cost import cost_rise
from monitor.detection.lost_metrics import METRICS_TOPIC, metrics_lost
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding
from monitor.domain.runs import Ask, Run
from monitor.run import history
from monitor.run.history import TargetState


def health_findings(
    connection: Connection,
    run: Run,
    first: Sequence[Ask],
    regraded: Sequence[Ask],
    latest: Sequence[Run],
    target: Target,
    state: TargetState,
) -> list[Finding]:
    def usual(kind: Kind, topic: str = "") -> dict[str, Any]:
        usual_runs = history.usual_runs(connection, target.name, state, kind, topic)
        return {"usual_runs": usual_runs, "is_open": state.open_incident(kind, topic) is not None}

    settings = target.settings
    return [
        health.endpoint_failing(run, first, settings.min_coverage),
        *health.judge_failing(run, first, settings.min_coverage, regraded),
        health.endpoint_slow(run, **usual(Kind.ENDPOINT_SLOW), limit=settings.max_latency_seconds),
        cost_rise(
            run, **usual(Kind.COST_RISE), mapped=[key for key, path in settings.require_endpoint().usage if path]
        ),
        health.sources_missing(run, **usual(Kind.COVERAGE_DROP, "sources")),
        health.more_unanswered(run, first, latest, **usual(Kind.COVERAGE_DROP, "unanswered")),
        metrics_lost(target.metrics, target.cases, **usual(Kind.COVERAGE_DROP, METRICS_TOPIC)),
        cases_unverified(target.cases, run.started_at.date()),
    ]
