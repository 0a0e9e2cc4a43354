"""One target: each metric against its baseline, and where and when it fell."""

from grafana import panels as p
from grafana.queries import ONE

_EACH_METRIC, _CHOSEN_METRIC = 'metric=~"$metrics"', 'metric="$metric"'
_UNIT_RANGE = {"lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "never", "axisSoftMax": 1}
_SCORES = p.SCORE | {"custom": _UNIT_RANGE}
_EDGE = p.fixed("blue") | {"custom.lineWidth": 0, "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False}}
_DASHED = {"custom.lineWidth": 1, "custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}
_PAGE = p.page("Open the target's page", "/targets/${target:percentencode}")


def _by_metric(name: str, only: str = "") -> str:
    return ONE.value(name, "metric", only)


def _slices(title: str, dimension: str) -> p.Json:
    expr = ONE.value("slice_score", "slice", f'{_CHOSEN_METRIC}, dimension="{dimension}"')
    return p.lines(f"$metric by {title}", "A slice has few cases, so it is noisier.", {"{{slice}}": expr}, _SCORES)


def _incident_marks(severity: str, color: str) -> p.Json:
    series = ONE.series("incident_start_timestamp_seconds", f'severity="{severity}"')
    return {
        "name": f"{severity.title()} incidents",
        "datasource": p.SOURCE,
        "enable": True,
        "iconColor": color,
        "expr": f"group by (kind, incident) ({series})",
        "titleFormat": "{{kind}}",
        "textFormat": "Incident {{incident}}",
    }


_CHANGES = _incident_marks("info", "blue") | {
    "name": "System changes",
    "expr": "group by (kind, incident) ({})".format(
        ONE.series("incident_start_timestamp_seconds", 'kind="system_changed"')
    ),
}

_AGAINST_BASELINE = p.lines(
    "$metrics",
    "The band is the score's usual range. One score under it raises no alert; the evidence has to add up.",
    {
        "Score": _by_metric("score", _EACH_METRIC),
        "Baseline": _by_metric("baseline", _EACH_METRIC),
        "Usual high": _by_metric("baseline_upper", _EACH_METRIC),
        "Usual low": _by_metric("baseline_lower", _EACH_METRIC),
        "Floor": _by_metric("floor", _EACH_METRIC),
    },
    _SCORES | {"links": [_PAGE]},
    24,
    {
        "Score": p.fixed("text"),
        "Baseline": p.fixed("blue") | _DASHED,
        "Usual high": _EDGE | {"custom.fillBelowTo": "Usual low", "custom.fillOpacity": 15},
        "Usual low": _EDGE,
        "Floor": p.fixed("red") | _DASHED,
    },
) | {"repeat": "metrics", "repeatDirection": "h", "maxPerRow": 3}

_LATEST = p.table(
    "Last measured run",
    "Low and high bound the score's 95% interval. A sudden drop of the detectable size is likely caught in one run.",
    {"Metric": ("metric", {})},
    {
        "Score": (_by_metric("score"), p.SCORE),
        "Low": (_by_metric("score_lower"), p.SCORE),
        "High": (_by_metric("score_upper"), p.SCORE),
        "Baseline": (_by_metric("baseline"), p.SCORE),
        "Change": (ONE.change("metric"), p.SCORE),
        "Floor": (_by_metric("floor"), p.SCORE),
        "Passed": (_by_metric("pass_ratio"), p.SHARE),
        "Detectable": (_by_metric("detectable_drop"), p.SCORE),
    },
    {"displayName": "Change"},
    (17, 9),
)

_RUN_ENDS = f'count_values("run", {ONE.value("last_run_id")}) * scalar({ONE.milliseconds("last_run")})'
_RUNS = p.table(
    "Runs",
    "The runs seen in this time range. Zoom in on a drop, then open its run. A long range leaves out frequent runs.",
    {"Run": ("run", {"links": p.RUN["links"]})},
    {"Ended": (f"max_over_time(({_RUN_ENDS})[$__range:$__interval])", {"unit": "dateTimeAsIso"})},
    {"displayName": "Ended", "desc": True},
    (7, 9),
) | {"maxDataPoints": 1000}

_SCORED = ONE.series("score")

DASHBOARD = p.dashboard(
    "Target",
    "One RAG target: each metric against its baseline and floor, its slices, latency and traffic.",
    [
        p.ONE_TARGET,
        p.variable("metrics", "Metrics", ONE.series("headline"), "metric", many=True),
        p.variable("metric", "Slices of", _SCORED, "metric", default="correctness"),
    ],
    [
        p.stat("State", "The most serious state that applies.", ONE.state(), p.STATE | {"links": [_PAGE]}),
        p.stat("Last run", "Opens the run's page, failing answers first.", ONE.value("last_run_id"), p.RUN),
        p.stat("Last measured", "The scores below are this old.", ONE.milliseconds("last_success"), p.AGE),
        p.stat("Next run", "By the target's schedule.", ONE.milliseconds("next_run"), p.AGE),
        p.stat("Cases asked", "In the last run.", ONE.value("cases", only='stage="asked"'), {}),
        p.stat("Coverage", "The share of them answered and graded.", ONE.value("coverage_ratio"), p.SHARE),
        p.open_incidents(ONE, (24, 4)),
        _LATEST,
        _RUNS,
        p.row("Scores against baseline"),
        _AGAINST_BASELINE,
        p.row("Slices"),
        _slices("query type", "query_type"),
        _slices("difficulty", "difficulty"),
        p.row("Behaviour and cost"),
        *(
            p.lines(title, about, {title: ONE.value(f"answer_{name}")}, {"min": 0}, 6)
            for title, about, name in (
                ("Words per answer", "The mean of each run.", "words"),
                ("Passages per answer", "The mean of each run.", "passages"),
                ("Tokens per answer", "As the system reports them. Needs endpoint.usage.", "tokens"),
                ("Cost per answer", "As the system reports it. Needs endpoint.usage.", "cost"),
            )
        ),
        p.lines(
            "Canary",
            "Stable cases that changed since the last run, and runs started in a day. Empty with no canary.",
            {"Changed cases": ONE.value("canary_changed_cases"), "Runs started": ONE.value("canary_runs")},
            {"min": 0},
            24,
        ),
        p.row("Latency"),
        *(
            p.lines(title, about, {"{{statistic}}": ONE.value(name, "statistic")}, {"unit": "s", "min": 0})
            for title, about, name in (
                ("Time to a whole answer", "Over the cases of each run.", "latency_seconds"),
                ("Time to the first token", "Only for an endpoint that streams.", "first_token_seconds"),
            )
        ),
        p.row("Traffic"),
        p.lines(
            "Real answers against their baseline",
            "How far each signal and judged metric lies from what its topics, users and times lead one to expect.",
            {"{{metric}}": f"{_by_metric('traffic_level')} - {_by_metric('traffic_baseline')}"},
            p.SCORE | {"custom": {"lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "never"}},
            24,
        ),
        p.lines(
            "Traffic scores",
            "Real answers sampled in the last 7 days, by user group. Empty until traffic is imported or posted.",
            {"{{metric}}, {{user_group}}": ONE.value("traffic_score", "metric, user_group")},
            _SCORES,
        ),
        p.lines(
            "Traffic not covered by the eval set",
            "The share of recent real questions that no case resembles.",
            {"Uncovered": ONE.value("traffic_uncovered_ratio")},
            p.SHARE | {"min": 0},
            6,
        ),
        p.lines("Traffic records", "From the last 7 days.", {"Records": ONE.value("traffic_records")}, {"min": 0}, 6),
    ],
    annotations={"list": [_incident_marks("critical", "red"), _incident_marks("warning", "yellow"), _CHANGES]},
)
