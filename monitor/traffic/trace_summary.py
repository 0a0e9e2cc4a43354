"""What became of a target's recent traces, and what to do about those that gave no record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.text import counted, listed
from monitor.domain.traces import TraceOutcome
from monitor.domain.traffic import RECENT_DAYS
from monitor.store import traces, traffic

_NO_RECORD = {
    TraceOutcome.NO_QUESTION: "held no question. Content capture is probably off in the SDK",
    TraceOutcome.NO_ANSWER: "held a question but no answer. Outputs may be hidden, or come from another service",
    TraceOutcome.FAILED: "ended in an error before there was an answer",
    TraceOutcome.NOT_A_QUESTION: "had no model or retriever in a known convention, as with health checks or indexing",
    TraceOutcome.SIDE_CALL: "held only a model's call, as for a chat's title, while real answers came from a chain",
    TraceOutcome.PROBE: "came from the monitor's own questions",
}


@dataclass(frozen=True, slots=True)
class TraceSummary:
    """What became of the traces since a day. `left_out` records were counted, but are not in the stored sample."""

    since: date
    outcomes: Mapping[TraceOutcome, int]
    left_out: int
    notes: tuple[str, ...]

    @property
    def recorded(self) -> int:
        return self.outcomes.get(TraceOutcome.RECORDED, 0)


def trace_summary(connection: Connection, target: TargetSettings, now: datetime) -> TraceSummary:
    since = (now - timedelta(days=RECENT_DAYS)).date()
    outcomes = traces.outcomes(connection, target.name, since)
    notes = list(reasons_for_no_record(outcomes))
    # With records of its own, another service's spans are unlikely to be this target's.
    if TraceOutcome.RECORDED not in outcomes:
        found = traces.unknown_services(connection, since)
        if unknown := {name: spans for name, spans in found.items() if name not in target.service_names}:
            notes.append(
                f"{counted(sum(unknown.values()), 'span')} came from an unknown service name: "
                f"{listed(list(map(repr, unknown)), 'and')}. List this target's under traffic.service_names."
            )
    return TraceSummary(since, outcomes, traffic.count_left_out(connection, target.name, since), tuple(notes))


def reasons_for_no_record(outcomes: Mapping[TraceOutcome, int]) -> Iterator[str]:
    return (f"{counted(outcomes[each], 'trace')} {why}." for each, why in _NO_RECORD.items() if outcomes.get(each))
