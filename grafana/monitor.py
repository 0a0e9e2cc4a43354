"""The monitor itself: whether it runs, what it costs, and whether it can be believed."""

from grafana import panels as p
from grafana.queries import REPLICAS_UP, SOME

_TARGET, _TARGET_AND_METRIC = "{{rag_target}}", "{{rag_target}}, {{metric}}"
_COUNT = {"unit": "short", "min": 0}
_COST = {"decimals": 2}
_OUTCOMES = {"measured": p.fixed("green"), "unmeasured": p.fixed("orange"), "interrupted": p.fixed("red")}


def _total(counter: str, window: str, split: str = "", by: str = "") -> str:
    """`split` is the counter's own label, and `by` the label that is kept."""
    return f"sum by ({by}) ({SOME.growth(counter, window, f'rag_target, {split}'.strip(', '))})"


def _per_channel(name: str) -> str:
    return f"sum by (channel) ({SOME.value(name, 'rag_target, channel')})"


def _messages(title: str, about: str, name: str, color: str) -> p.Json:
    expr = f"sum({_per_channel(name)}) or 0 * count({SOME.value('next_run_timestamp_seconds')})"
    return p.stat(title, about, expr, p.steps("green", (1, color)) | {"noValue": "Unknown"})


_OLDEST_MESSAGE = f"min by (channel) ({SOME.series('oldest_pending_message_timestamp_seconds')})"
_FAILED_GRADES = SOME.value("grades", "rag_target, metric", 'outcome="failed"')

DASHBOARD = p.dashboard(
    "Monitor",
    "rag-monitor itself: runs, coverage, the judge's use and cost, delivery, and the eval sets' upkeep.",
    [p.SOME_TARGETS],
    [
        p.stat("Replicas up", "Replicas that answer scrapes.", REPLICAS_UP, p.steps("red", (1, "green"))),
        p.stat("Runs", "Ended in this time range.", _total("runs_total", "$__range", "status"), _COUNT),
        p.stat("Judge tokens", "In this time range.", _total("judge_tokens_total", "$__range", "direction"), _COUNT),
        p.stat(
            "Judge cost", "In this time range, at the configured prices.", _total("judge_cost_total", "$__range"), _COST
        ),
        _messages("Messages waiting", "Not yet accepted by their channel.", "messages_pending", "red"),
        _messages("Messages abandoned", "Refused for a week, at any time.", "messages_abandoned", "orange"),
        p.row("Runs"),
        p.bars(
            "Runs by outcome",
            "An unmeasured run answered or graded too few cases. An interrupted one lost its process.",
            {"{{status}}": _total("runs_total", "$__interval", "status", "status")},
            _COUNT,
            styles=_OUTCOMES,
        ),
        p.lines(
            "Run length", "Of each run.", {_TARGET: SOME.value("last_run_duration_seconds")}, {"unit": "s", "min": 0}
        ),
        p.lines(
            "Coverage", "The share of cases answered and graded.", {_TARGET: SOME.value("coverage_ratio")}, p.SHARE, 8
        ),
        p.lines(
            "Failed grades",
            "Cases on which a scorer broke, for the metric with most. They enter no mean.",
            {_TARGET: f"max by (rag_target) ({_FAILED_GRADES})"},
            _COUNT,
            8,
        ),
        p.lines("Extra questions", "Asked to confirm a suspicion.", {_TARGET: SOME.value("extra_asks")}, _COUNT, 8),
        p.row("Judge"),
        p.bars("Calls", "To the LLM judge.", {_TARGET: SOME.growth("judge_calls_total", "$__interval")}, _COUNT, 8),
        p.bars(
            "Tokens",
            "Read and written by the LLM judge.",
            {"{{direction}}": _total("judge_tokens_total", "$__interval", "direction", "direction")},
            _COUNT,
            8,
        ),
        p.bars(
            "Cost",
            "0 unless prices are configured.",
            {_TARGET: SOME.growth("judge_cost_total", "$__interval")},
            _COST,
            8,
        ),
        p.lines(
            "Agreement with reviews",
            "How often the judge's verdict matches the label given in review.",
            {_TARGET_AND_METRIC: SOME.value("judge_agreement_ratio", "rag_target, metric")},
            p.SHARE,
        ),
        p.lines(
            "Review labels",
            "The labels that the agreement rests on.",
            {_TARGET_AND_METRIC: SOME.value("review_labels", "rag_target, metric")},
            _COUNT,
        ),
        p.row("Delivery"),
        p.lines(
            "Messages waiting by channel",
            "They are tried until the channel accepts them.",
            {"{{channel}}": _per_channel("messages_pending")},
            _COUNT | {"noValue": "Nothing waited"},
        ),
        p.lines(
            "Longest wait by channel",
            "RagMonitorAlertsNotDelivered fires beyond 15 minutes.",
            {"{{channel}}": f"time() - {_OLDEST_MESSAGE}"},
            {"unit": "s", "min": 0, "noValue": "Nothing waited"},
        ),
        p.row("Eval sets"),
        p.table(
            "Stale cases",
            "Cases not verified for 90 days. A reference that has gone out of date reads as a drop.",
            {"Target": ("rag_target", p.TARGET)},
            {
                "Cases": (SOME.value("eval_cases"), {}),
                "Stale": (SOME.value("stale_cases"), {}),
                "Share": (f"{SOME.value('stale_cases')} / {SOME.value('eval_cases')}", p.SHARE),
            },
            {"displayName": "Share", "desc": True},
        ),
    ],
)
