"""A file of traces takes the same way as spans that are sent, except that nothing is waited for at its end."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from monitor.config.targets import Target, TargetSettings
from monitor.store.database import Database
from monitor.traces.otlp import Span
from monitor.traffic.finished_traces import Finished, finish_due
from monitor.traffic.waiting_spans import WAIT_WITHOUT_ENTRY, Receipt, receive

_SPANS_AT_ONCE = 2000


@dataclass
class TraceImport:
    receipt: Receipt = field(default_factory=Receipt)
    finished: Finished = field(default_factory=Finished)


def import_traces(
    database: Database, settings: TargetSettings, loaded: Target | None, spans: Iterable[Span], result: TraceImport
) -> None:
    """If reading breaks off, what was read before is stored and counted in `result`."""
    targets, batch = {settings.name: loaded} if loaded else {}, list[Span]()

    def store(read: Sequence[Span], *, is_last: bool) -> None:
        now = datetime.now(UTC)
        result.receipt.add(receive(database, [settings], read, now, count_unknown=False))
        finish_due(database, [settings], targets, now, result.finished, due_by=now + is_last * WAIT_WITHOUT_ENTRY)

    try:
        for span in spans:
            batch.append(span)
            if len(batch) >= _SPANS_AT_ONCE:
                full, batch = batch, []
                store(full, is_last=False)
    finally:
        store(batch, is_last=True)
