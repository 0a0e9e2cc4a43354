"""Thirty days of a small fleet, stored by the product and read out by its exporter, as Prometheus would have scraped.

Each target runs daily, half an hour after a scrape. Scrapes are hourly, so queries must fall on the hour.
"""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from monitor.config.settings import Config
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Finding, Status
from monitor.domain.answers import Answer, Item
from monitor.domain.canary import CanaryState
from monitor.domain.cases import Case, Slice
from monitor.domain.grades import Usage
from monitor.domain.ownership import Scope
from monitor.domain.review import Label, Pool, ReviewItem, Ruling
from monitor.domain.runs import Band, Latency, MetricSummary, RunStatus, Trigger
from monitor.domain.traffic import GroupScore, Query, TrafficReport, Watched
from monitor.incidents.announce import Announcer
from monitor.reports.prometheus import Exporter
from monitor.store import outbox, reviews, runs, tables, targets, traffic
from monitor.store.database import Database

DAYS = 30
END = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
START = END - timedelta(days=DAYS)
JOB = "rag-monitor/prod/main"
SUPPORT = "support v2.1"
RUN_DAYS = {SUPPORT: range(DAYS), "docs": range(DAYS), "slow": range(DAYS), "down": range(DAYS)}
RUN_DAYS |= {"stuck": range(25), "new": [29]}
DROP_DAY = 27
# A pod is replaced halfway, and a second replica joins for the last five days.
POD_HOURS = {"a": range(15 * 24), "b": range(15 * 24, DAYS * 24 + 1), "c": range(25 * 24, DAYS * 24 + 1)}
FINDINGS = {
    (SUPPORT, 10): Finding(kind=Kind.ENDPOINT_SLOW, status=Status.FIRING),
    (SUPPORT, 12): Finding(kind=Kind.ENDPOINT_SLOW, status=Status.OK),
    (SUPPORT, DROP_DAY): Finding(kind=Kind.QUALITY_DROP, status=Status.FIRING, cause=Cause.RETRIEVAL),
    (SUPPORT, 15): Finding(kind=Kind.SYSTEM_CHANGED, status=Status.FIRING),
    (SUPPORT, 16): Finding(kind=Kind.SYSTEM_CHANGED, status=Status.OK),
    ("slow", 20): Finding(kind=Kind.ENDPOINT_SLOW, status=Status.FIRING),
}


def run_start(day):
    return START + timedelta(days=day, minutes=30)


def _summaries(name, day):
    def summary(metric, score, usual, slice=None):
        return MetricSummary(
            metric=metric,
            slice=slice,
            mean=Band(score, score - 0.04, score + 0.04),
            baseline=None if name == "new" else Band(usual, usual - 0.05, usual + 0.05),
            pass_rate=score - 0.1,
            detectable_drop=0.06,
            scored=98,
            failed=2 if metric == "correctness" else 0,
        )

    correctness = 0.7 if name == SUPPORT and day >= DROP_DAY else 0.9
    yield summary("correctness", correctness, 0.9)
    if name == SUPPORT:
        yield summary("faithfulness", 0.95, 0.94)
        yield summary("recall@5", 0.85, 0.86)
        yield summary("correctness", correctness - 0.2, 0.7, Slice("query_type", "synthesis"))
        yield summary("correctness", 0.6, 0.6, Slice("difficulty", "hard"))
        yield summary("recall@5", 0.3, 0.3, Slice("difficulty", "hard"))


def _store_run(connection, name, day):
    run = runs.begin(connection, name, Trigger.SCHEDULE, run_start(day))
    run = replace(run, duration_seconds=120, cases=100, set_size=400, stale_cases=40)
    if (name, day) == ("down", 29):
        runs.finish(connection, replace(run, status=RunStatus.UNMEASURED, answered=10, graded=10))
        return
    figures = {
        "answered": 100,
        "graded": 98,
        "words": 90,
        "passages": 5,
        "tokens": 1200,
        "cost": 0.002,
        "extra_asks": 50 if day == DROP_DAY else 0,
        "summaries": tuple(_summaries(name, day)),
        "scorer_versions": {"correctness": "1"},
        "latency": Latency(median=1.5, p95=4),
        "first_token": Latency(median=0.2, p95=0.6),
        "usage": Usage(calls=100, prompt_tokens=9000, completion_tokens=1000, cost=0.25),
    }
    runs.finish(connection, replace(run, status=RunStatus.MEASURED, **figures))


def _store_reviews(connection, now):
    """Four answers that the judge passed, of which a reviewer passes three."""
    item = Item(case=Case(id="q", question="Why?"), answer=Answer(text="Because."))
    rulings = {"correctness": Ruling(score=1, version="1")}
    for origin, verdict in enumerate(["yes", "yes", "yes", "no"]):
        drawn = ReviewItem(
            target=SUPPORT, origin=str(origin), pool=Pool.RANDOM, drawn_at=now, item=item, rulings=rulings
        )
        reviews.add(connection, [drawn])
        reviews.set_label(connection, reviews.id_of(connection, SUPPORT, str(origin)), Label(correct=verdict), now)


def _store_traffic(connection, now):
    means = {"all": Band(0.8, 0.7, 0.9), "trial": Band(0.6, 0.5, 0.7)}
    scores = (GroupScore(metric="faithfulness", user_group=group, mean=mean, scored=9) for group, mean in means.items())
    traffic.keep_for(connection, SUPPORT, 30)
    traffic.add(connection, SUPPORT, [Query(key=key, at=now, case=Case(id=key, question="Why?")) for key in "abc"])
    traffic.save_report(
        connection,
        SUPPORT,
        TrafficReport(
            uncovered=Band(0.2, 0.1, 0.3),
            scores=tuple(scores),
            watched=(Watched(metric="not_declined", value=0.5, expected=0.75, records=3),),
        ),
    )


def _store_day(connection, config, day):
    now = run_start(day)
    for name, days in RUN_DAYS.items():
        if day in days:
            targets.hold(connection, name)
            _store_run(connection, name, day)
        if finding := FINDINGS.get((name, day)):
            Announcer(config.alerts, "http://localhost").report(connection, name, [finding], now=now)
    if day < DROP_DAY:
        for queued in outbox.pending(connection, Scope(), "slack"):
            state = outbox.State.ABANDONED if queued.message.target == "slow" else outbox.State.SENT
            outbox.record_attempt(connection, queued.id, state, now, None)
    if day == DROP_DAY:
        connection.execute(tables.outbox.update().values(queued_at=now))  # it is stamped by the real clock
    if day == 29:
        targets.set_silence(connection, "new", targets.Silence(END + timedelta(days=1), "Launching"))
        _store_reviews(connection, now)
        _store_traffic(connection, now)
        targets.save_canary_state(connection, SUPPORT, CanaryState(checked_at=now, changed={"a": now, "b": now}))


def scrapes(folder):
    """What /metrics gives before the first run, then after each day's."""
    common = {"dataset": "unread.jsonl", "endpoint": {"url": "http://localhost"}, "floors": {"correctness": 0.65}}
    common["canary"] = {}
    config = Config.model_validate(
        {
            "targets": [{"name": name, "schedule": f"30 {START.hour} * * *", **common} for name in RUN_DAYS],
            "alerts": {"slack": {"webhook_url": "https://localhost/unused"}},
        }
    )
    with closing(Database("sqlite:///history.db", folder)) as database:
        for day in range(-1, DAYS):
            watched = [target for target in config.targets if target.name != "new" or day >= 28]
            with database.write() as connection:
                _store_day(connection, config, day)
                text = Exporter(START).scrape(connection, watched, config.alerts, user_groups=True).decode()
            yield text


def backfill(daily_scrapes):
    """OpenMetrics text. It has a second monitor too, with the same target names and nothing but 7s."""
    by_series = defaultdict(list)
    samples = [[line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#"] for text in daily_scrapes]
    for job, pod, hours in (*((JOB, *each) for each in POD_HOURS.items()), ("rag-monitor/test/main", "d", [DAYS * 24])):
        own = f'job="{job}",instance="{pod}"'
        for hour in hours:
            at = int(START.timestamp()) + 3600 * hour
            by_series[f"up{{{own}}}"].append(f"1 {at}")
            for series, value in samples[(hour + 23) // 24]:
                by_series[f"{series[:-1]},{own}}}"].append(f"{value if job == JOB else 7} {at}")
    return "".join(f"{series} {point}\n" for series, points in by_series.items() for point in points) + "# EOF\n"
