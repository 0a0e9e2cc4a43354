"""Spans -> masked steps in the database, where any replica finds them, and a restart does too."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.datasets.masking import masked
from monitor.domain.text import counted, listed, short, storable
from monitor.domain.traces import TraceOutcome, is_probe
from monitor.store import traces
from monitor.store.database import Database
from monitor.store.traces import NO_TARGET, Arrival
from monitor.traces.joining import Trace
from monitor.traces.labels import LabelReader
from monitor.traces.otlp import Span
from monitor.traces.steps import STEPS, TraceStep, steps_of
from monitor.traffic.privacy import mask_step, only_sources, pseudonym_salt

# Nothing marks a trace as complete. Its entry span ends last, and the SDKs of other services send every five seconds.
WAIT_AFTER_ENTRY, WAIT_WITHOUT_ENTRY = timedelta(seconds=6), timedelta(seconds=30)
MAX_TRACE_CHARACTERS = 8_000_000
_LEAST_PROBE_SECONDS = 60
_MAX_UNKNOWN_SERVICES = 20  # named each day


@dataclass
class Receipt:
    invalid: int = 0
    overlong: int = 0
    unknown: Counter[str] = field(default_factory=Counter)  # by service

    def add(self, other: "Receipt") -> None:
        self.invalid += other.invalid
        self.overlong += other.overlong
        self.unknown += other.unknown

    @property
    def rejected(self) -> int:
        return self.invalid + self.overlong + self.unknown.total()

    @property
    def reasons(self) -> list[str]:
        services = listed([repr(name) for name, _ in self.unknown.most_common()]) if self.unknown else ""
        causes = (
            (self.invalid, "had no valid trace id or span id"),
            (self.overlong, f"belong to a trace that is past {MAX_TRACE_CHARACTERS:,} characters"),
            (self.unknown.total(), f"came from a service that is in no target's traffic.service_names: {services}"),
        )
        return [f"{counted(spans, 'span')} {cause}." for spans, cause in causes if spans]


def receive(
    database: Database,
    targets: Sequence[TargetSettings],
    spans: Iterable[Span],
    now: datetime,
    *,
    count_unknown: bool = True,
) -> Receipt:
    """All of the spans are stored, or else none."""
    receipt, by_name = Receipt(), {target.name: target for target in targets}
    grouped = _by_trace(spans, targets, receipt)
    readers = {name: LabelReader(by_name[name].traffic.columns if name else {}) for name in {key[0] for key in grouped}}
    probes = {trace_id for _, trace_id in grouped if is_probe(trace_id)}
    with database.write() as connection:  # apart from the storing, so that masking holds no lock
        salt = pseudonym_salt(connection)
        earlier = traces.documents(connection, probes) if probes else {}
    arrivals = []
    for (name, trace_id), own in grouped.items():
        steps = steps_of(own, readers[name])
        if is_probe(trace_id):
            steps = _of_probe(steps, earlier.get(trace_id, ()), targets)
        elif by_name[name].traffic.mask:
            for step in steps:
                mask_step(step, salt)
        arrivals.append(_arrival(name, trace_id, steps))
    if arrivals or receipt.unknown:
        with database.write() as connection:
            receipt.overlong = sum(len(grouped[each[:2]]) for each in _store(connection, arrivals, now))
            if count_unknown and receipt.unknown:
                _count_unknown(connection, receipt.unknown, now)
    return receipt


def receive_feedback(
    database: Database, targets: Sequence[TargetSettings], verdicts: Mapping[str, str], now: datetime
) -> None:
    """`up` or `down` by trace id. It names no service, and may come before its trace, so every target gets it."""
    at = int(now.timestamp() * 1e9)
    arrivals = [
        _arrival(target.name, trace_id, [TraceStep(f"feedback {at}", start=at, end=at, labels={"feedback": verdict})])
        for target in targets
        for trace_id, verdict in verdicts.items()
        if LabelReader(target.traffic.columns).reads_feedback
    ]
    with database.write() as connection:
        _store(connection, arrivals, now)


def _by_trace(
    spans: Iterable[Span], targets: Sequence[TargetSettings], receipt: Receipt
) -> dict[tuple[str, str], list[Span]]:
    """By target and trace id. A probe's spans are wanted from whichever service they come."""
    owners, grouped = defaultdict[str, list[str]](list), defaultdict[tuple[str, str], list[Span]](list)
    for target in targets:
        for service in set(target.service_names):
            owners[service].append(target.name)
    unknown = Counter[str]()
    for span in spans:
        service = str(span.resource.get("service.name") or "unknown_service")
        if not span.is_valid:
            receipt.invalid += 1
        elif names := owners.get(service) or [NO_TARGET] * is_probe(span.trace_id):
            for name in names:
                grouped[name, span.trace_id].append(span)
        else:
            unknown[service] += 1
    for service, number in unknown.items():
        receipt.unknown[short(masked(storable(service[:1000])))] += number
    return grouped


def _of_probe(steps: list[TraceStep], earlier: Sequence[str], targets: Sequence[TargetSettings]) -> list[TraceStep]:
    """What began once its question must have timed out is a user's, which some tracers put in the same trace."""
    longest = max([_LEAST_PROBE_SECONDS, *(each.endpoint.timeout_seconds for each in targets if each.endpoint)])
    own = {step.id for step in Trace.of(earlier, steps).begun_within(longest)}
    return [only_sources(step) for step in steps if step.id in own]


def _arrival(target: str, trace_id: str, steps: list[TraceStep]) -> Arrival:
    document = STEPS.dump_json(steps, exclude_defaults=True).decode()
    return Arrival(target, trace_id, any(step.is_entry for step in steps), document)


def _store(connection: Connection, arrivals: Sequence[Arrival], now: datetime) -> list[Arrival]:
    with_entry, without = now + WAIT_AFTER_ENTRY, now + WAIT_WITHOUT_ENTRY
    return traces.add(connection, arrivals, with_entry=with_entry, without=without, max_size=MAX_TRACE_CHARACTERS)


def _count_unknown(connection: Connection, unknown: Counter[str], now: datetime) -> None:
    named = set(traces.unknown_services(connection, now.date()))
    for service, spans in sorted(unknown.items()):
        if service in named or len(named) < _MAX_UNKNOWN_SERVICES:
            named.add(service)
            traces.count(connection, NO_TARGET, {(now.date(), TraceOutcome.UNKNOWN_SERVICE): spans}, service)
