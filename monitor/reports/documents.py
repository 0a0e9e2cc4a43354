"""Runs, asks and incidents as the JSON documents that scripts read, from the commands and the API alike."""

from collections.abc import Iterable
from dataclasses import asdict

from monitor.domain.alerts import Finding, Incident, TimelineEntry
from monitor.domain.runs import Ask, Band, MetricSummary, Run
from monitor.domain.text import Document

# What a document calls each field of an answer.
PART_NAMES = {
    "text": "answer",
    "contexts": "contexts",
    "document_ids": "retrieved_document_ids",
    "tool_calls": "tool_calls",
}
# The fields of an answer that a document has under their own names, if the endpoint gave them.
_DETAILS = (
    "titles",
    "removed",
    "finish_reason",
    "prompt_tokens",
    "completion_tokens",
    "cost",
    "trace_id",
    "earlier_answers",
)


def run_document(run: Run) -> Document:
    slices: Document = {}
    for summary in run.summaries:
        if summary.slice:
            by_name = slices.setdefault(summary.slice.dimension, {})
            by_name.setdefault(summary.slice.name, {})[summary.metric] = metric_document(summary)
    return {
        "id": run.id,
        "target": run.target or None,
        "trigger": run.trigger,
        "status": run.status,
        "started_at": run.started_at.isoformat(),
        "duration_seconds": round(run.duration_seconds, 3),
        "cases": run.cases,
        "answered": run.answered,
        "coverage": run.coverage,
        "extra_asks": run.extra_asks,
        "note": run.note,
        "notices": run.notices,
        "metrics": {metric: metric_document(summary) for metric, summary in run.overall.items()},
        "slices": slices,
        "latency_seconds": run.latency and asdict(run.latency),
        "first_token_seconds": run.first_token and asdict(run.first_token),
        "judge": asdict(run.usage),
        "system_version": run.system_version,
        "alerts": [asdict(alert) for alert in run.alerts],
    }


def ask_document(ask: Ask) -> Document:
    """A score is null where the metric was skipped or failed; `failed` tells which."""
    answer = ask.answer
    calls = answer.tool_calls if answer else None
    return {
        "id": ask.case.id,
        "question": ask.case.question,
        "reference_answer": ask.case.reference_answer,
        "answer": answer and answer.text,
        "scores": {metric: ask.score(metric) for metric in ask.grades},
        "reasons": {metric: grade.reason for metric, grade in ask.grades.items() if grade.reason},
        "failed": list(ask.failures),
        "error": ask.why_unanswered,
        "contexts": answer and answer.contexts,
        "retrieved_document_ids": answer and answer.document_ids,
        "cut": [PART_NAMES[part] for part in answer.cut] if answer else [],
        "latency_seconds": answer and answer.latency_seconds,
        "round": ask.round,
        **{name: value for name in _DETAILS if (value := getattr(answer, name, None)) is not None},
        **({"conversation": ask.case.conversation, "turn": ask.case.turn} if ask.case.turn else {}),
        **({} if calls is None else {"tool_calls": [call.document for call in calls]}),
    }


def with_score_columns(row: Document, metrics: Iterable[str]) -> Document:
    """An ask's scores get a column each, so that a spreadsheet or a data frame can sum them."""
    if "scores" not in row:
        return row
    rest = {name: value for name, value in row.items() if name != "scores"}
    return rest | {f"score.{metric}": row["scores"].get(metric) for metric in metrics}


def incident_document(incident: Incident) -> Document:
    finding, worst = incident.finding, incident.worst
    return {
        "id": incident.id,
        "target": incident.target,
        "kind": finding.kind,
        "state": incident.state,
        "opened_at": incident.opened_at.isoformat(),
        "announced_at": incident.announced_at and incident.announced_at.isoformat(),
        "since": incident.since.isoformat(),
        "closed_at": incident.closed_at and incident.closed_at.isoformat(),
        "run_id": incident.run_id,
        **_finding_document(finding),
        "worst": worst and _entry_document(worst),
        "timeline": [_entry_document(entry) for entry in incident.timeline],
    }


def _entry_document(entry: TimelineEntry) -> Document:
    return {
        "at": entry.at.isoformat(),
        "event": entry.milestone,
        "run_id": entry.run_id,
        "silenced": entry.silenced,
        "by": entry.by or None,
        "note": entry.note or None,
        "news": entry.news and entry.news.document,
        "finding": entry.finding and _finding_document(entry.finding),
    }


def _finding_document(finding: Finding) -> Document:
    return {
        "summary": finding.summary,
        "cause": finding.cause,
        "metrics": finding.metrics,
        "drops": [asdict(drop) | {"slice": drop.slice and str(drop.slice)} for drop in finding.drops],
        "cases": finding.cases,
        "notes": finding.notes,
    }


def metric_document(summary: MetricSummary) -> Document:
    return {
        "value": summary.mean and summary.mean.value,
        "sample_value": summary.mean and (summary.mean.value if summary.sample_mean is None else summary.sample_mean),
        "baseline": summary.baseline and summary.baseline.value,
        "scored": summary.scored,
        "skipped": summary.skipped,
        "failed": summary.failed,
        "interval": _range(summary.mean),
        "baseline_range": _range(summary.baseline),
        "median": summary.median,
        "pass_mark": summary.pass_mark,
        "pass_rate": summary.pass_rate,
        "floor": summary.floor,
        "detectable_drop": summary.detectable_drop,
    }


def _range(band: Band | None) -> tuple[float, float] | None:
    return (band.low, band.high) if band else None
