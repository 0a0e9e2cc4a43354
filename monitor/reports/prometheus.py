"""Stored state as Prometheus samples. It is read at each scrape, so a restart loses nothing."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from sqlalchemy import Connection

from monitor.channels.settings import AlertSettings
from monitor.config.schedule import is_in_the_future
from monitor.config.targets import TargetSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, Incident
from monitor.domain.runs import Run, RunStatus
from monitor.domain.traffic import ALL_USERS
from monitor.review.sample import judge_agreement
from monitor.store import configurations, incidents, outbox, runs, targets, traffic, traffic_counts

# Each name follows `rag_monitor_`. Those that end in `_total` are counters, and the rest gauges.
SERIES = {
    "score": "The mean score in the last measured run.",
    "headline": "1 for each of this target's main metrics, which its pages show first.",
    "score_lower": "The lower end of the score's 95% interval.",
    "score_upper": "The upper end of the score's 95% interval.",
    "baseline": "The score that the same cases' history predicts.",
    "baseline_lower": "The lower end of the score's usual range.",
    "baseline_upper": "The upper end of the score's usual range.",
    "floor": "The lowest acceptable score, as configured.",
    "pass_ratio": "The share of scored cases at or above the pass mark.",
    "detectable_drop": "The smallest sudden drop likely to be caught on its first day.",
    "slice_score": "The mean score within one query type or difficulty.",
    "grades": "Cases of the last run that a metric scored, skipped or failed on.",
    "cases": "Cases of the last run that were asked, answered and graded.",
    "coverage_ratio": "The share of the last run's cases that were answered and graded.",
    "extra_asks": "Extra questions that the last run asked to confirm a suspicion.",
    "eval_cases": "Cases in the eval set at the last run.",
    "stale_cases": "Cases not verified for 90 days at the last run.",
    "latency_seconds": "The time to a whole answer in the last run.",
    "first_token_seconds": "The time to the first piece of a streamed answer in the last run.",
    "answer_words": "The mean length of an answer in the last run.",
    "answer_passages": "The mean number of passages that came with an answer in the last run.",
    "answer_tokens": "The mean tokens that the system reported for an answer in the last run.",
    "answer_cost": "The mean cost that the system reported for an answer in the last run.",
    "last_run_id": "The id of the last run, for links to its page.",
    "last_run_duration_seconds": "How long the last run took.",
    "last_run_timestamp_seconds": "When the last run ended, measured or not.",
    "last_success_timestamp_seconds": "When the last measured run ended.",
    "next_run_timestamp_seconds": "When the run after the last one is due by the target's schedule.",
    "canary_last_check_timestamp_seconds": "When the canary last checked the target.",
    "canary_next_check_timestamp_seconds": "When the check after that is due by the canary's schedule.",
    "canary_changed_cases": "Stable cases whose replies the canary has seen change since the last run.",
    "canary_runs": "Runs that the canary started in the 24 hours before its last check.",
    "runs_total": "Finished runs, by how they ended.",
    "judge_calls_total": "Calls to the LLM judge.",
    "judge_tokens_total": "Tokens that the LLM judge read and wrote.",
    "judge_cost_total": "What the LLM judge cost, in the currency of its configured prices.",
    "judge_agreement_ratio": "The share of randomly drawn answers on which the judge and people agree.",
    "review_labels": "The labels behind judge_agreement_ratio.",
    "traffic_records": "Records of real traffic from the last 7 days.",
    "traffic_uncovered_ratio": "The share of recent traffic that the eval set does not cover.",
    "traffic_score": "The mean score of the real answers sampled in the last 7 days.",
    "traffic_level": "A signal over the last day of real traffic, or a judged metric over the last week.",
    "traffic_baseline": "What traffic_level is expected to be, for the same topics, user groups and times.",
    "traffic_last_record_timestamp_seconds": "When the newest stored record of real traffic was asked.",
    "alert_open": "1 while an incident of this kind is open, otherwise 0.",
    "incident_start_timestamp_seconds": "When an open incident was opened.",
    "silenced_until_timestamp_seconds": "When the target's silence ends. Absent without one.",
    "messages_pending": "Messages that a channel has not accepted yet.",
    "messages_abandoned": "Messages that a channel refused for a week.",
    "oldest_pending_message_timestamp_seconds": "When the oldest of a channel's pending messages was queued.",
}

Sample = tuple[str, dict[str, str], float | None]
Lines = dict[str, bytes]  # a series' name to its samples, in the exposition format


class Exporter:
    def __init__(self, started_at: datetime) -> None:
        """A target without runs is due at its first slot after `started_at`."""
        self._started_at = started_at
        # Most samples describe a finished run, which never changes, and writing them out is most of a scrape.
        self._of_runs: dict[str, tuple[int | None, Lines]] = {}

    def scrape(
        self, connection: Connection, watched: Sequence[TargetSettings], alerts: AlertSettings, *, user_groups: bool
    ) -> bytes:
        """The names of `user_groups` are users' data, so not every scrape may have them."""
        latest, measured = runs.latest(connection), runs.latest_measured(connection)
        now = datetime.now(UTC)
        totals, silences = runs.totals(connection), targets.silences(connection, now)
        with_traffic, names = traffic.retentions(connection), [target.name for target in watched]
        still_open = configurations.incidents_for(connection, names, incidents.still_open(connection))
        parts = [_lines(waiting.target, _backlog(waiting)) for waiting in outbox.backlog(connection, names)]
        for target in watched:
            name, last = target.name, latest.get(target.name)
            dated_soundly = last and not is_in_the_future(last.started_at, now)
            due = target.timetable.next_after(last.started_at if last and dated_soundly else self._started_at)
            samples = chain(
                _target(target, due, silences.get(name)),
                _totals(totals[name]),
                _canary(connection, target),
                _alerts([each for each in still_open if each.target == name], alerts),
                _agreement(connection, measured[name]) if name in measured else (),
                _traffic(connection, name, user_groups) if name in with_traffic else (),
            )
            parts += [_lines(name, samples), self._run_lines(connection, last, measured.get(name)) if last else {}]
        if of_configuration := [each for each in still_open if each.target == CONFIGURATION]:
            parts.append(_lines(CONFIGURATION, _alerts(of_configuration, alerts)))
        by_series = {name: b"".join(part.get(name, b"") for part in parts) for name in SERIES}
        return b"".join(_Family(name).text() + lines for name, lines in by_series.items() if lines)

    def _run_lines(self, connection: Connection, last: Run, measured: Run | None) -> Lines:
        run_id, lines = self._of_runs.get(last.target, (None, {}))
        if run_id != last.id:
            with_slices = runs.get(connection, measured.id) if measured and measured.id else None
            lines = _lines(last.target, chain(_last_run(last), _scores(with_slices) if with_slices else ()))
            self._of_runs[last.target] = last.id, lines
        return lines


class _Family(Metric):
    def __init__(self, name: str) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        super().__init__(f"rag_monitor_{name}".removesuffix("_total"), SERIES[name], kind)

    def collect(self) -> list[Metric]:
        return [self]

    def text(self) -> bytes:
        """The HELP line, the TYPE line, and then a line for each sample."""
        return generate_latest(self)


def _lines(target: str, samples: Iterable[Sample]) -> Lines:
    families: dict[str, _Family] = {}
    for name, labels, value in samples:
        # What was not measured is left out: a 0 would read as a score.
        if value is not None:
            family = families.get(name) or families.setdefault(name, _Family(name))
            family.add_sample(f"rag_monitor_{name}", {"rag_target": target, **labels}, value)
    return {name: family.text().split(b"\n", 2)[2] for name, family in families.items()}


def _target(target: TargetSettings, due: datetime, silence: targets.Silence | None) -> Iterator[Sample]:
    yield "next_run_timestamp_seconds", {}, None if target.is_traffic_only else due.timestamp()
    yield "silenced_until_timestamp_seconds", {}, silence.until.timestamp() if silence else None
    for metric, floor in target.floors.items():
        yield "floor", {"metric": metric}, floor


def _canary(connection: Connection, target: TargetSettings) -> Iterator[Sample]:
    timetable = target.canary_timetable
    if timetable and (state := targets.canary_state(connection, target.name)).checked_at:
        yield "canary_last_check_timestamp_seconds", {}, state.checked_at.timestamp()
        yield "canary_next_check_timestamp_seconds", {}, timetable.next_after(state.checked_at).timestamp()
        yield "canary_changed_cases", {}, len(state.changed)
        yield "canary_runs", {}, len(state.runs_started)


def _totals(totals: runs.Totals) -> Iterator[Sample]:
    for status in RunStatus.MEASURED, RunStatus.UNMEASURED, RunStatus.INTERRUPTED:
        yield "runs_total", {"status": status}, totals.runs.get(status, 0)
    yield "judge_calls_total", {}, totals.usage.calls
    yield "judge_tokens_total", {"direction": "prompt"}, totals.usage.prompt_tokens
    yield "judge_tokens_total", {"direction": "completion"}, totals.usage.completion_tokens
    yield "judge_cost_total", {}, totals.usage.cost


def _last_run(run: Run) -> Iterator[Sample]:
    yield "last_run_id", {}, run.id
    yield "last_run_timestamp_seconds", {}, run.finished_at.timestamp()
    yield "last_run_duration_seconds", {}, run.duration_seconds
    yield "coverage_ratio", {}, run.coverage
    yield "extra_asks", {}, run.extra_asks
    yield "eval_cases", {}, run.set_size
    yield "stale_cases", {}, run.stale_cases
    yield "answer_words", {}, run.words
    yield "answer_passages", {}, run.passages
    yield "answer_tokens", {}, run.tokens
    yield "answer_cost", {}, run.cost
    for stage, count in ("asked", run.cases), ("answered", run.answered), ("graded", run.graded):
        yield "cases", {"stage": stage}, count
    for name, latency in ("latency_seconds", run.latency), ("first_token_seconds", run.first_token):
        if latency:
            yield name, {"statistic": "median"}, latency.median
            yield name, {"statistic": "p95"}, latency.p95
    for summary in run.summaries:
        for outcome, count in ("scored", summary.scored), ("skipped", summary.skipped), ("failed", summary.failed):
            yield "grades", {"metric": summary.metric, "outcome": outcome}, count


def _scores(run: Run) -> Iterator[Sample]:
    yield "last_success_timestamp_seconds", {}, run.finished_at.timestamp()
    for metric in run.headline_metrics:
        yield "headline", {"metric": metric}, 1
    for summary in run.summaries:
        labels = {"metric": summary.metric}
        if summary.slice:
            labels |= {"dimension": summary.slice.dimension, "slice": summary.slice.name}
            yield "slice_score", labels, summary.mean.value if summary.mean else None
            continue
        for name, band in ("score", summary.mean), ("baseline", summary.baseline):
            if band:
                yield name, labels, band.value
                yield f"{name}_lower", labels, band.low
                yield f"{name}_upper", labels, band.high
        yield "pass_ratio", labels, summary.pass_rate
        yield "detectable_drop", labels, summary.detectable_drop


def _agreement(connection: Connection, run: Run) -> Iterator[Sample]:
    for metric, agreement in judge_agreement(connection, run).items():
        yield "judge_agreement_ratio", {"metric": metric}, agreement.share.value
        yield "review_labels", {"metric": metric}, agreement.labels


def _traffic(connection: Connection, target: str, user_groups: bool) -> Iterator[Sample]:
    yield "traffic_records", {}, traffic.count_recent(connection, target, datetime.now(UTC))
    newest = traffic_counts.newest_record_at(connection, target)
    yield "traffic_last_record_timestamp_seconds", {}, newest.timestamp() if newest else None
    if report := traffic.report(connection, target):
        for each in report.watched:
            yield "traffic_level", {"metric": each.metric}, each.value
            yield "traffic_baseline", {"metric": each.metric}, each.expected
        yield "traffic_uncovered_ratio", {}, report.uncovered.value if report.uncovered else None
        for score in report.scores:
            if user_groups or score.user_group == ALL_USERS:
                yield "traffic_score", {"metric": score.metric, "user_group": score.user_group}, score.mean.value


def _alerts(open_incidents: Sequence[Incident], alerts: AlertSettings) -> Iterator[Sample]:
    oldest = {incident.finding.kind: incident for incident in open_incidents}
    for kind in Kind:
        yield "alert_open", {"kind": kind}, float(kind in oldest)
    for kind, incident in oldest.items():
        labels = {"kind": str(kind), "severity": alerts.severity_of(kind), "cause": incident.finding.cause or ""}
        yield "incident_start_timestamp_seconds", labels | {"incident": incident.id}, incident.opened_at.timestamp()


def _backlog(waiting: outbox.Backlog) -> Iterator[Sample]:
    yield f"messages_{waiting.state}", {"channel": waiting.channel}, waiting.messages
    if waiting.state is outbox.State.PENDING and not waiting.held:
        yield "oldest_pending_message_timestamp_seconds", {"channel": waiting.channel}, waiting.oldest.timestamp()
