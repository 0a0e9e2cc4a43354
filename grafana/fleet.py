"""Every target's state at a glance."""

from grafana import panels as p
from grafana.queries import REPLICAS_UP, SOME

_WATCHED = SOME.value("next_run_timestamp_seconds")
_WORST_CHANGE = f"min by (rag_target) ({SOME.change('rag_target, metric')})"


def _count(title: str, about: str, targets: str, color: str) -> p.Json:
    # 0 only while the monitor is reporting: when it is down, nothing is known.
    expr = f"count({targets}) or 0 * count({_WATCHED})"
    return p.stat(title, about, expr, p.steps("green", (1, color)) | {"noValue": "Unknown"})


def _score(metric: str) -> tuple[str, p.Json]:
    return SOME.value("score", only=f'metric="{metric}"'), p.SCORE


DASHBOARD = p.dashboard(
    "Fleet",
    "Every RAG target's state at a glance.",
    [p.SOME_TARGETS],
    [
        p.stat(
            "Replicas up", "Replicas of the monitor that answer scrapes.", REPLICAS_UP, p.steps("red", (1, "green"))
        ),
        p.stat("Targets", "Targets being watched.", f"count({_WATCHED})", {"noValue": "Unknown"}),
        _count("Critical", "Targets with a critical incident open.", SOME.incidents("critical"), "red"),
        _count("Warning", "Targets with a warning open.", SOME.incidents("warning"), "yellow"),
        _count("Not measured", "Targets whose last run answered or graded too few cases.", SOME.unmeasured(), "orange"),
        _count("Overdue", "Targets more than an hour behind their own schedule.", SOME.overdue(), "purple"),
        p.table(
            "All targets",
            "Scores are from the last measured run. The worst change is the metric furthest under its baseline.",
            {"Target": ("rag_target", p.TARGET)},
            {
                "State": (SOME.state(), p.colored(p.STATE, "background")),
                "Correctness": _score("correctness"),
                "Faithfulness": _score("faithfulness"),
                "Recall@5": _score("recall@5"),
                "Worst change": (_WORST_CHANGE, p.SCORE),
                "Coverage": (SOME.value("coverage_ratio"), p.SHARE),
                "Last measured": (SOME.milliseconds("last_success"), p.AGE),
                "Silence ends": (SOME.milliseconds("silenced_until"), p.AGE),
                "Last run": (SOME.value("last_run_id"), p.RUN),
            },
            {"displayName": "State", "desc": True},
            (24, 10),
        ),
        p.open_incidents(SOME, (24, 6)),
        p.timeline(
            "State over time",
            "A gap means that the monitor was not scraped.",
            {"{{rag_target}}": SOME.state()},
            p.STATE,
        ),
        p.lines(
            "Worst change against baseline",
            "Each target's metric furthest under its baseline. Targets that fall together suggest a shared cause.",
            {"{{rag_target}}": _WORST_CHANGE},
            p.SCORE,
            24,
        ),
    ],
)
