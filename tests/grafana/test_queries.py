"""Every query of every dashboard, against a real Prometheus that holds 30 days of the exporter's output."""

import json
import re
import subprocess
from datetime import timedelta
from unittest.mock import ANY

import pytest

from grafana.__main__ import DASHBOARDS, FOLDER
from grafana.queries import STATES
from tests.grafana.history import DROP_DAY, END, JOB, RUN_DAYS, START, SUPPORT, backfill, run_start, scrapes
from tests.support.programs import program
from tests.support.services import prometheus_server

VARIABLES = {
    "job": JOB,
    "target": SUPPORT,
    "targets": ".+",
    "metrics": "correctness",
    "metric": "correctness",
    "__interval": "1d",
    "__range": "2592000s",
}
RANKS = {text: rank for rank, (text, _) in enumerate(STATES)}
STATE = {SUPPORT: "Critical", "stuck": "Overdue", "down": "Not measured", "slow": "Warning", "new": "No baseline yet"}
STATE = {name: RANKS[STATE.get(name, "OK")] for name in RUN_DAYS}
RUNS = sorted((day, place, name) for place, (name, days) in enumerate(RUN_DAYS.items()) for day in days)
RUN_IDS = {(name, day): number for number, (day, _, name) in enumerate(RUNS, 1)}
WORST = {name: -0.2 if name == SUPPORT else 0 for name in RUN_DAYS if name != "new"}


def each(value, **others):
    return dict.fromkeys(RUN_DAYS, value) | others


def ended(day):
    return 1000 * (run_start(day).timestamp() + 120)


def by_metric(correctness, faithfulness, recall):
    return {"correctness": correctness, "faithfulness": faithfulness, "recall@5": recall}


DROP = f"retrieval quality_drop {SUPPORT} critical"
# What each query shows at the end: by dashboard, panel and legend, then by the series' label values.
EXPECTED = {
    "fleet.json": {
        "Replicas up": [2],
        "Targets": [6],
        "Critical": [1],
        "Warning": [1],
        "Not measured": [1],
        "Overdue": [1],
        "All targets": [
            STATE,
            each(0.9) | {SUPPORT: 0.7},
            {SUPPORT: 0.95},
            {SUPPORT: 0.85},
            WORST,
            each(0.98, down=0.1),
            each(ended(29), down=ended(28), stuck=ended(24)),
            {"new": 1000 * (END + timedelta(days=1)).timestamp()},
            {name: RUN_IDS[name, days[-1]] for name, days in RUN_DAYS.items()},
        ],
        "Open incidents": [
            {
                DROP: 1000 * run_start(DROP_DAY).timestamp(),
                "endpoint_slow slow warning": 1000 * run_start(20).timestamp(),
            }
        ],
        "State over time": [STATE],
        "Worst change against baseline": [WORST],
    },
    "target.json": {
        "State": [RANKS["Critical"]],
        "Last run": [RUN_IDS[SUPPORT, 29]],
        "Last measured": [ended(29)],
        "Next run": [1000 * run_start(30).timestamp()],
        "Cases asked": [100],
        "Coverage": [0.98],
        "Open incidents": [{DROP: 1000 * run_start(DROP_DAY).timestamp()}],
        "Last measured run": [
            by_metric(0.7, 0.95, 0.85),
            by_metric(0.66, 0.91, 0.81),
            by_metric(0.74, 0.99, 0.89),
            by_metric(0.9, 0.94, 0.86),
            by_metric(-0.2, 0.01, -0.01),
            {"correctness": 0.65},
            by_metric(0.6, 0.85, 0.75),
            by_metric(0.06, 0.06, 0.06),
        ],
        "Runs": [{str(RUN_IDS[SUPPORT, day]): ended(day) for day in range(30)}],
        "$metrics": [0.7, 0.9, 0.95, 0.85, 0.65],
        "$metric by query type": [{"synthesis": 0.5}],
        "$metric by difficulty": [{"hard": 0.6}],
        "Words per answer": [90],
        "Passages per answer": [5],
        "Tokens per answer": [1200],
        "Cost per answer": [0.002],
        "Canary": [2, 0],
        "Time to a whole answer": [{"median": 1.5, "p95": 4}],
        "Time to the first token": [{"median": 0.2, "p95": 0.6}],
        "Traffic scores": [{"faithfulness all": 0.8, "faithfulness trial": 0.6}],
        "Real answers against their baseline": [{"not_declined": -0.25}],
        "Traffic not covered by the eval set": [0.2],
        "Traffic records": [3],
    },
    "monitor.json": {
        "Replicas up": [2],
        "Runs": [146],
        "Judge tokens": [145 * 10_000],
        "Judge cost": [145 * 0.25],
        "Messages waiting": [1],
        "Messages abandoned": [1],
        "Runs by outcome": [{"measured": 4, "unmeasured": 1, "interrupted": 0}],
        "Run length": [each(120)],
        "Coverage": [each(0.98, down=0.1)],
        "Failed grades": [{name: 2 for name in RUN_DAYS if name != "down"}],
        "Extra questions": [each(0)],
        "Calls": [each(100, down=0, stuck=0)],
        "Tokens": [{"prompt": 36_000, "completion": 4000}],
        "Cost": [each(0.25, down=0, stuck=0)],
        "Agreement with reviews": [{f"correctness {SUPPORT}": 0.75}],
        "Review labels": [{f"correctness {SUPPORT}": 4}],
        "Messages waiting by channel": [{"slack": 1}],
        "Longest wait by channel": [{"slack": (END - run_start(DROP_DAY)).total_seconds()}],
        "Stale cases": [each(400), each(40), each(0.1)],
    },
}
PANELS = {
    (name, panel["title"]): panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}


@pytest.fixture(scope="module")
def daily_scrapes(tmp_path_factory):
    return list(scrapes(tmp_path_factory.mktemp("history")))


@pytest.fixture(scope="module")
def prometheus(daily_scrapes):
    with prometheus_server(history=backfill(daily_scrapes)) as server:
        yield server


def filled(expr, **variables):
    return re.sub(r"\$(\w+)", lambda name: (VARIABLES | variables)[name[1]], expr)


def labels_of(series):
    return " ".join(value for name, value in sorted(series["metric"].items()) if name != "incident")


def daily(prometheus, expr, **variables):
    """Each series' values by day, as a panel over 30 days asks for them."""
    span = {"start": (START + timedelta(days=1)).timestamp(), "end": END.timestamp(), "step": "1d"}
    found = prometheus.api("query_range", query=filled(expr, **variables), **span)["result"]
    return {
        labels_of(series): {round((at - START.timestamp()) / 86400) - 1: float(value) for at, value in series["values"]}
        for series in found
    }


def now(prometheus, query, at=END, **variables):
    if query["range"]:
        return {name: days[29] for name, days in daily(prometheus, query["expr"], **variables).items() if 29 in days}
    found = prometheus.query(filled(query["expr"], **{"__interval": "1h"} | variables), time=at.timestamp())
    return {labels_of(series): float(series["value"][1]) for series in found}


def query_of(dashboard, title, index=0):
    return PANELS[f"{dashboard}.json", title]["targets"][index]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_the_committed_dashboard_is_current(name):
    assert json.loads((FOLDER / name).read_text()) == DASHBOARDS[name], "run `python -m grafana`"


def test_promtool_finds_nothing_wrong_with_the_metrics(daily_scrapes):
    command = [program("promtool"), "check", "metrics"]

    result = subprocess.run(command, input=daily_scrapes[-1], capture_output=True, text=True, check=False)

    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize(("name", "title"), PANELS)
def test_a_panel_shows_the_right_values_with_two_replicas_and_another_monitor(prometheus, name, title):
    for query, expected in zip(PANELS[name, title]["targets"], EXPECTED[name][title], strict=True):
        shown = now(prometheus, query)
        if isinstance(expected, dict):
            assert shown == pytest.approx(expected, rel=0, abs=1e-6), query["legendFormat"]
        else:
            assert list(shown.values()) == pytest.approx([expected], rel=0, abs=1e-6), query["legendFormat"]


def test_a_score_is_one_line_across_a_change_of_pod_and_falls_on_the_day_of_the_drop(prometheus):
    shown = daily(prometheus, query_of("target", "$metrics")["expr"])

    assert shown == {"correctness": {day: 0.9 if day < DROP_DAY else 0.7 for day in range(30)}}


def test_each_days_cost_is_counted_once_across_a_change_of_pod_and_a_second_replica(prometheus):
    shown = daily(prometheus, query_of("monitor", "Cost")["expr"], targets="docs")

    assert shown == {"docs": dict.fromkeys(range(30), 0.25)}


def test_the_timeline_and_the_annotations_show_each_incident_from_its_start_to_its_end(prometheus):
    marks = DASHBOARDS["target.json"]["annotations"]["list"]
    critical, warning, changes = (daily(prometheus, each["expr"]) for each in marks)
    states = daily(prometheus, query_of("fleet", "State over time")["expr"])[SUPPORT]

    assert critical == {"quality_drop": {27: 1, 28: 1, 29: 1}}
    assert warning == {"endpoint_slow": {10: 1, 11: 1}}
    assert changes == {"system_changed": {15: 1}}
    unwell = {day: STATES[int(rank)][0] for day, rank in states.items() if rank}
    assert unwell == {10: "Warning", 11: "Warning", 27: "Critical", 28: "Critical", 29: "Critical"}


def test_no_trouble_reads_as_zero_only_while_the_monitor_is_reporting(prometheus):
    healthy, unscraped = START + timedelta(days=2), END + timedelta(hours=1)

    assert now(prometheus, query_of("fleet", "Critical"), healthy) == {"": 0}
    assert now(prometheus, query_of("fleet", "Critical"), unscraped) == {}
    assert now(prometheus, query_of("fleet", "Replicas up"), unscraped) == {"": 0}


def test_each_variable_offers_the_right_choices(prometheus):
    offered = {}
    for dashboard in DASHBOARDS.values():
        for variable in dashboard["templating"]["list"]:
            if asked := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
                match = {"match[]": filled(asked[1]), "start": START.timestamp(), "end": END.timestamp()}
                offered[variable["name"]] = prometheus.api(f"label/{asked[2]}/values", **match)

    names, metrics = sorted(RUN_DAYS), ["correctness", "faithfulness", "recall@5"]
    assert offered == {"job": [JOB, ANY], "target": names, "targets": names, "metrics": metrics, "metric": metrics}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_defines_every_variable_that_it_uses(name):
    defined = {variable["name"] for variable in DASHBOARDS[name]["templating"]["list"]}

    assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(DASHBOARDS[name]))) <= defined


def test_each_table_names_the_labels_that_its_queries_give(prometheus):
    for (_, title), panel in PANELS.items():
        if panel["type"] == "table":
            named = {name for name in panel["transformations"][1]["options"]["renameByName"] if "Value" not in name}
            for query in panel["targets"]:
                found = prometheus.query(filled(query["expr"]), time=END.timestamp())
                assert {label for series in found for label in series["metric"]} == named, title
