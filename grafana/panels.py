"""Grafana's JSON for the kinds of panel, variable and dashboard that we use."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from grafana.queries import STATES, Scope

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
# The Helm chart replaces this text with the release's public URL.
DEFAULT_URL = "http://localhost:9464"
_GRID_WIDTH = 24

STATE: Json = {
    "mappings": [
        {
            "type": "value",
            "options": {str(rank): {"text": text, "color": color} for rank, (text, color) in enumerate(STATES)},
        }
    ],
    "noValue": "Unknown",
}
SCORE: Json = {"decimals": 2}
AGE: Json = {"unit": "dateTimeFromNow"}
SHARE: Json = {"unit": "percentunit", "decimals": 0}


def steps(base: str, *above: tuple[float, str]) -> Json:
    levels = [{"value": value, "color": color} for value, color in ((None, base), *above)]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def fixed(color: str) -> Json:
    return {"color": {"mode": "fixed", "fixedColor": color}}


def page(title: str, path: str) -> Json:
    """A link to one of the monitor's own pages."""
    return {"title": title, "url": "${url:raw}" + path, "targetBlank": True}


def target_dashboard(name: str) -> Json:
    query = "${datasource:queryparam}&${job:queryparam}&${url:queryparam}&${__url_time_range}"
    return {"title": "Target dashboard", "url": f"/d/rag-monitor-target?{query}&var-target={name}"}


RUN: Json = {"unit": "none", "decimals": 0, "links": [page("Open the run", "/runs/${__value.raw}")]}
TARGET: Json = {"links": [target_dashboard("${__value.raw}")]}


def _queries(queries: Mapping[str, str], **options: object) -> list[Json]:
    return [
        {"refId": letter, "datasource": SOURCE, "expr": expr, "legendFormat": legend, **options}
        for letter, (legend, expr) in zip(ascii_uppercase, queries.items(), strict=False)
    ]


def _panel(kind: str, title: str, about: str, size: tuple[int, int], field: Json, styles: Mapping[str, Json]) -> Json:
    overrides = [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in style.items()],
        }
        for name, style in styles.items()
        if style
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "fieldConfig": {"defaults": field, "overrides": overrides},
    }


def row(title: str) -> Json:
    return {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": {"w": _GRID_WIDTH, "h": 1}}


def stat(title: str, about: str, expr: str, field: Json, width: int = 4) -> Json:
    return _panel("stat", title, about, (width, 4), steps("text") | field, {}) | {
        "targets": _queries({title: expr}, instant=True, range=False),
        "options": {
            "reduceOptions": {"calcs": ["lastNotNull"]},
            "colorMode": "value",
            "graphMode": "none",
            "justifyMode": "auto",
            "orientation": "auto",
            "textMode": "value",
            "wideLayout": True,
            "showPercentChange": False,
            "percentChangeColorMode": "standard",
        },
    }


def lines(
    title: str,
    about: str,
    queries: Mapping[str, str],
    field: Json,
    width: int = 12,
    styles: Mapping[str, Json] | None = None,
) -> Json:
    """`queries` maps legends to PromQL. Lines are steps, as a value holds until the next run."""
    custom = {"lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "never"}
    field = {"color": {"mode": "palette-classic"}, "custom": custom} | field
    return _panel("timeseries", title, about, (width, 8), field, styles or {}) | {
        "targets": _queries(queries, instant=False, range=True),
        "options": {
            "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
            "tooltip": {"mode": "multi", "sort": "desc"},
        },
    }


def bars(
    title: str,
    about: str,
    queries: Mapping[str, str],
    field: Json,
    width: int = 12,
    styles: Mapping[str, Json] | None = None,
) -> Json:
    """Each bar covers the $__interval that ends at it."""
    custom = {"drawStyle": "bars", "barAlignment": -1, "fillOpacity": 80, "stacking": {"mode": "normal"}}
    panel = lines(title, about, queries, {"custom": custom, "min": 0} | field, width, styles)
    return panel | {"maxDataPoints": 40, "interval": "2m"}


def timeline(title: str, about: str, queries: Mapping[str, str], field: Json) -> Json:
    return _panel("state-timeline", title, about, (_GRID_WIDTH, 8), fixed("text") | field, {}) | {
        "targets": _queries(queries, instant=False, range=True),
        "options": {
            "showValue": "auto",
            "rowHeight": 0.8,
            "mergeValues": True,
            "perPage": 20,
            "legend": {"showLegend": False, "displayMode": "list", "placement": "bottom", "calcs": []},
            "tooltip": {"mode": "single", "sort": "none"},
        },
    }


def table(
    title: str,
    about: str,
    labels: Mapping[str, tuple[str, Json]],
    values: Mapping[str, tuple[str, Json]],
    sort: Json,
    size: tuple[int, int] = (_GRID_WIDTH, 8),
    empty: str = "-",
) -> Json:
    """Each maps a column's heading to its source and style. A source is a label, or PromQL joined on the labels."""
    queries = _queries({name: expr for name, (expr, _) in values.items()}, instant=True, range=False, format="table")
    headings = {label: heading for heading, (label, _) in labels.items()} | {
        f"Value #{query['refId']}" if len(queries) > 1 else "Value": query["legendFormat"] for query in queries
    }
    order = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    styles = {heading: style for heading, (_, style) in (*labels.items(), *values.items())}
    return _panel("table", title, about, size, {"noValue": empty}, styles) | {
        "targets": queries,
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": order}],
        "options": {"frameIndex": 0, "showHeader": True, "cellHeight": "sm", "sortBy": [sort]},
    }


def colored(style: Json, part: str = "text") -> Json:
    """The style of a column whose cells take their value's colour."""
    return style | {"custom.cellOptions": {"type": f"color-{part}"}}


def open_incidents(scope: Scope, size: tuple[int, int]) -> Json:
    colors = {"critical": {"color": "red"}, "warning": {"color": "yellow"}, "info": {"color": "blue"}}
    labels: dict[str, tuple[str, Json]] = {
        "Target": ("rag_target", TARGET),
        "Kind": ("kind", {}),
        "Severity": ("severity", colored({"mappings": [{"type": "value", "options": colors}]})),
        "Cause": ("cause", {}),
        "Incident": ("incident", {"links": [page("Open the incident", "/incidents/${__value.raw}")]}),
    }
    opened = scope.milliseconds("incident_start", ", ".join(label for label, _ in labels.values()))
    about = "The oldest open incident of each kind. Its page has the evidence and the cases that broke."
    return table("Open incidents", about, labels, {"Opened": (opened, AGE)}, {"displayName": "Severity"}, size, "None")


def variable(name: str, title: str, series: str, label: str, *, many: bool = False, default: str = "") -> Json:
    chosen = {"text": "All", "value": "$__all"} if many else {"text": default, "value": default}
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 1,
        "current": chosen,
        **({"multi": True, "includeAll": True} if many else {}),
    }


_WATCHED = 'rag_monitor_next_run_timestamp_seconds{job="$job"}'
ONE_TARGET = variable("target", "Target", _WATCHED, "rag_target")
# The pattern also takes in alerts about the configuration as a whole.
SOME_TARGETS = variable("targets", "Targets", _WATCHED, "rag_target", many=True) | {"allValue": ".+"}


def dashboard(name: str, about: str, variables: Sequence[Json], panels: Sequence[Json], **more: object) -> Json:
    """Lays the panels out left to right."""
    placed, x, y, bottom = [], 0, 0, 0
    for number, panel in enumerate(panels, 1):
        if x + panel["gridPos"]["w"] > _GRID_WIDTH:
            x, y = 0, bottom
        placed.append(panel | {"id": number, "gridPos": panel["gridPos"] | {"x": x, "y": y}})
        x, bottom = x + panel["gridPos"]["w"], max(bottom, y + panel["gridPos"]["h"])
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    job = variable("job", "Monitor", "rag_monitor_next_run_timestamp_seconds", "job")
    url = {"type": "textbox", "name": "url", "label": "Pages at", "query": DEFAULT_URL}
    url_value = {"current": {"text": DEFAULT_URL, "value": DEFAULT_URL}}
    siblings = {"type": "dashboards", "title": "rag-monitor", "tags": ["rag-monitor"], "icon": "", "tooltip": ""}
    carrying = {"asDropdown": False, "targetBlank": False, "includeVars": True, "keepTime": True}
    return {
        "uid": f"rag-monitor-{name.lower()}",
        "title": f"rag-monitor / {name}",
        "description": about,
        "tags": ["rag-monitor"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-30d", "to": "now"},
        "links": [siblings | carrying],
        "templating": {"list": [source, job, *variables, url | url_value]},
        **more,
        "panels": placed,
    }
