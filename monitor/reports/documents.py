"""Runs, asks and incidents as the JSON documents that scripts read, from the commands and the API alike."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, cast

from monitor.domain.alerts import Drop, Finding, Incident, TimelineEntry
from monitor.domain.runs import Ask, Band, MetricSummary, Run
from monitor.domain.schemas import PART_NAMES
from monitor.domain.text import Document
from monitor.reports.schemas import (
    AnswerDetails,
    AskDocument,
    DropDocument,
    EventDocument,
    FindingDocument,
    IncidentDocument,
    MetricDocument,
    NewsDocument,
    RunDocument,
)

# The fields of an answer that a document has under their own names, if the endpoint gave them.
_DETAILS = tuple(AnswerDetails.__annotations__)


def run_document(run: Run) -> RunDocument:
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
        "latency_seconds": asdict(run.latency) if run.latency else None,
        "first_token_seconds": asdict(run.first_token) if run.first_token else None,
        "judge": asdict(run.usage),
        "system_version": run.system_version,
        "alerts": [asdict(alert) for alert in run.alerts],
    }


def ask_document(ask: Ask) -> AskDocument:
    answer = ask.answer
    details = {name: value for name in _DETAILS if (value := getattr(answer, name, None)) is not None}
    document: AskDocument = {
        "id": ask.case.id,
        "question": ask.case.question,
        "reference_answer": ask.case.reference_answer,
        "answer": answer.text if answer else None,
        "scores": {metric: ask.score(metric) for metric in ask.grades},
        "reasons": {metric: grade.reason for metric, grade in ask.grades.items() if grade.reason},
        "failed": list(ask.failures),
        "error": ask.why_unanswered,
        "contexts": answer.contexts if answer else None,
        "retrieved_document_ids": answer.document_ids if answer else None,
        "cut": [PART_NAMES[part] for part in answer.cut] if answer else [],
        "latency_seconds": answer.latency_seconds if answer else None,
        "round": ask.round,
    }
    document.update(cast(AskDocument, details))
    if ask.case.turn:
        document["conversation"], document["turn"] = ask.case.conversation, ask.case.turn
    if answer and answer.tool_calls is not None:
        document["tool_calls"] = [call.document for call in answer.tool_calls]
    return document


def with_score_columns(row: Mapping[str, Any], metrics: Iterable[str]) -> Document:
    """An ask's scores get a column each, so that a spreadsheet or a data frame can sum them."""
    if "scores" not in row:
        return dict(row)
    rest = {name: value for name, value in row.items() if name != "scores"}
    return rest | {f"score.{metric}": row["scores"].get(metric) for metric in metrics}


def incident_document(incident: Incident) -> IncidentDocument:
    finding, worst = incident.finding, incident.worst
    return {
        "id": incident.id,
        "target": incident.target,
        "kind": finding.kind,
        "state": incident.state,
        "opened_at": incident.opened_at.isoformat(),
        "announced_at": incident.announced_at.isoformat() if incident.announced_at else None,
        "since": incident.since.isoformat(),
        "closed_at": incident.closed_at.isoformat() if incident.closed_at else None,
        "run_id": incident.run_id,
        **_finding_document(finding),
        "worst": _entry_document(worst) if worst else None,
        "timeline": [_entry_document(entry) for entry in incident.timeline],
    }


def _entry_document(entry: TimelineEntry) -> EventDocument:
    return {
        "at": entry.at.isoformat(),
        "event": entry.milestone,
        "run_id": entry.run_id,
        "silenced": entry.silenced,
        "by": entry.by or None,
        "note": entry.note or None,
        "news": cast(NewsDocument, entry.news.document) if entry.news else None,
        "finding": _finding_document(entry.finding) if entry.finding else None,
    }


def _finding_document(finding: Finding) -> FindingDocument:
    return {
        "summary": finding.summary,
        "cause": finding.cause,
        "metrics": finding.metrics,
        "drops": [_drop_document(drop) for drop in finding.drops],
        "cases": finding.cases,
        "notes": finding.notes,
    }


def _drop_document(drop: Drop) -> DropDocument:
    part = str(drop.slice) if drop.slice else None
    return {"metric": drop.metric, "slice": part, "value": drop.value, "expected": drop.expected}


def metric_document(summary: MetricSummary) -> MetricDocument:
    value = summary.mean.value if summary.mean else None
    return {
        "value": value,
        "sample_value": value if value is None or summary.sample_mean is None else summary.sample_mean,
        "baseline": summary.baseline.value if summary.baseline else None,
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
