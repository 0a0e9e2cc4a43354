"""`monitor.score`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from monitor.api import arguments
from monitor.api.arguments import ColumnNames, ConfigSource, PassRates, Rows, System
from monitor.api.blocking import blocking
from monitor.api.runs import RunResult
from monitor.config.settings import Config
from monitor.config.targets import TargetSettings
from monitor.datasets.load import load_answers, name_of
from monitor.datasets.settings import Columns
from monitor.domain.answers import Record
from monitor.domain.errors import InputError
from monitor.domain.metrics import Needs, needs_of
from monitor.grading.evaluator import Progress, no_progress
from monitor.run.score_file import score_records


async def score_async(
    rows: Rows,
    metrics: Iterable[str] | None = None,
    *,
    min_pass_rate: PassRates | None = None,
    columns: ColumnNames | None = None,
    system: System | None = None,
    endpoint: Mapping[str, Any] | None = None,
    config: ConfigSource | None = None,
    target: str | None = None,
    progress: Progress = no_progress,
) -> RunResult:
    """Score the answers in a file, in dicts with the columns of a file, or in a data frame.

    Rows without an answer are asked of `system`, a URL or a function, or else of the configured `target`.
    Raises InputError for bad input. A run that could not be measured is returned, and has not `passed`.
    """
    with arguments.naming_arguments():
        source = arguments.DEFAULT_CONFIG if target and config is None else config
        loaded = Config() if source is None else arguments.read_config(source)
        settings = loaded.select_one(target) if target else None
        mapped = _own_columns(rows, settings) | arguments.checked_columns(columns)
        settings = arguments.target_for(system, settings, endpoint)
        names = arguments.chosen_metrics(metrics, loaded) or loaded.metrics_of(settings)
        required = arguments.pass_rates(min_pass_rate, names, loaded.pass_marks_of(settings))
        records = load_answers(rows, mapped).records
        if settings is None:
            if Needs.ANSWER not in needs_of(names, loaded.judge.custom_metrics if loaded.judge else ()):
                records = tuple(replace(each, answer=each.answer or each.retrieval) for each in records)
            _require_answers(rows, records)
        stored = arguments.has_database(source)
        run, asks = await score_records(loaded, records, names, settings, stored=stored, progress=progress)
    return RunResult(run, asks, required)


score = blocking(score_async)


def _own_columns(rows: Rows, target: TargetSettings | None) -> Columns:
    is_its_file = target and isinstance(rows, str | PathLike) and target.has_dataset(Path(rows))
    return target.columns if target and is_its_file else {}


def _require_answers(rows: Rows, records: Sequence[Record]) -> None:
    first = int(isinstance(rows, str | PathLike))
    if missing := [(number, each.case.id) for number, each in enumerate(records, first) if each.answer is None]:
        named = ", ".join(f"row {number} ({case_id[:60]})" for number, case_id in missing[:5])
        raise InputError(
            f"{name_of(rows)}: {len(missing)} of {len(records)} rows have no answer, counting from the first case: "
            f"{named}{', …' if missing[5:] else ''}. Fill in `generated_answer`, name its column with "
            "--column generated_answer=NAME, or have them asked with --target NAME. To score retrieval alone, give "
            "`retrieved_document_ids` and name only its metrics, as in --metrics recall@3,mrr."
        )
