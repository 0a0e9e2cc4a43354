"""`traffic import`, for a file of OTLP traces."""

from contextlib import closing
from pathlib import Path

from monitor.cli.terminal import err, out, plain, print_json
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.domain.errors import InputError
from monitor.domain.traces import TraceOutcome
from monitor.traces.files import spans_in_file
from monitor.traffic.trace_import import TraceImport, import_traces
from monitor.traffic.trace_summary import reasons_for_no_record


def import_trace_file(
    file: Path, config: Config, settings: TargetSettings, loaded: Target | None, *, as_json: bool
) -> int:
    """Gives the number of records that are older than their retention."""
    result = TraceImport()
    outcomes = result.finished.outcomes
    with closing(config.open_database()) as database:
        try:
            import_traces(database, settings, loaded, spans_in_file(file), result)
        except InputError as error:
            added = outcomes[TraceOutcome.RECORDED]
            raise InputError(f"{error}{f' The {added:,} records before the fault were added.' * bool(added)}") from None
    added, duplicates = outcomes[TraceOutcome.RECORDED], result.finished.seen_before
    notes = [*reasons_for_no_record(outcomes), *result.receipt.reasons]
    if as_json:
        counts = {"added": added, "duplicates": duplicates, "past_retention": result.finished.past_retention}
        print_json({"target": settings.name, **counts, "rejected_spans": result.receipt.rejected, "notes": notes})
    else:
        out.print(plain(f"{file}: {added:,} added, {duplicates:,} already there", style="bold"), soft_wrap=True)
        for note in notes:
            err.print(plain(note, style="yellow"), soft_wrap=True)
    if not added and not duplicates:
        raise InputError(f"{file}: none of its traces gave a record.")
    return result.finished.past_retention
