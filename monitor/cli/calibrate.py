"""`calibrate`: compare a judge with people's labels."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from monitor.api.arguments import chosen_metrics
from monitor.cli.options import DEFAULT_CONFIG, AsJson, ColumnOptions, MetricList, OptionalConfigFile
from monitor.cli.parsing import parse_columns
from monitor.cli.terminal import err, figure, out, plain, print_json, progress_bar, run_until_stopped, table
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.config.targets import MIN_COVERAGE, TargetSettings
from monitor.datasets.load import load_answers
from monitor.domain.answers import Record
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.grades import Failed, Usage
from monitor.domain.metrics import DEFAULT_PASS_MARK
from monitor.domain.runs import Band
from monitor.review import calibration
from monitor.review.calibration import Calibration, Figures, JudgeComparison, Verdicts, compare
from monitor.run.score_file import score_records

_WORST_SHOWN = 10
_FIGURE_NAMES = ("Agreement", "Kappa", "Balanced accuracy", "AUROC")

Rows = dict[str, Record]  # by position, since several answers may share a case and its id
Labels = dict[str, dict[str, float]]  # by metric, then by position


class _Judged(NamedTuple):
    name: str
    verdicts: dict[str, Verdicts]
    calibrations: dict[str, Calibration]
    usage: Usage


def calibrate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Recorded answers with `labels`.")],
    config_file: OptionalConfigFile = None,
    against: Annotated[Path | None, typer.Option(metavar="FILE", help="A second configuration to compare.")] = None,
    metrics: MetricList = None,
    columns: ColumnOptions = None,
    target_name: Annotated[
        str | None, typer.Option("--target", metavar="NAME", help="Use this target's own pass marks.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    config_file = config_file or (DEFAULT_CONFIG if target_name else None)
    files = [config_file, against] if against else [config_file]
    configs = [load_config(path, ignore=("targets", "alerts", "server")) if path else Config() for path in files]
    targets: list[TargetSettings | None] = [None] * len(files)
    if config_file and target_name:
        targets[0] = load_config(config_file, ignore=("alerts", "server")).select_one(target_name)
    dataset = load_answers(file, parse_columns(columns))
    for note in dataset.notes:
        err.print(plain(note))
    chosen = _labelled_metrics(file, dataset.records, metrics, configs)
    records = {str(n): record for n, record in enumerate(dataset.records, 1) if record.labels.keys() & chosen}
    if lacking := [record.case.id for record in records.values() if record.answer is None]:
        raise InputError(f"{file}: {len(lacking)} labelled cases have no generated_answer, such as {lacking[0]!r}.")
    labels = {name: {n: each.labels[name] for n, each in records.items() if name in each.labels} for name in chosen}

    judges = [_judged(*each, records, labels) for each in zip(configs, files, targets, strict=True)]
    compared = {name: compare(labels[name], *(each.verdicts[name] for each in judges)) for name in chosen if against}
    if as_json:
        differences = {name: {"cases": each.cases, **_figures(each.difference)} for name, each in compared.items()}
        print_json({"judges": [_document(judge, records) for judge in judges], "comparison": differences or None})
    else:
        for name in chosen:
            _print_figures(name, judges, compared.get(name))
            for judge in judges:
                _print_disagreements(judge, name, records)
    for judge in judges:
        _require_coverage(judge)


def _labelled_metrics(file: Path, records: Sequence[Record], asked: str | None, configs: list[Config]) -> list[str]:
    labelled = list(dict.fromkeys(metric for record in records for metric in record.labels))
    if not labelled:
        raise InputError(f'{file}: no row has labels. Add them as in "labels": {{"correctness": 1}}.')
    chosen = []
    for config in configs:
        chosen = list(chosen_metrics(asked, config))
    if unlabelled := [metric for metric in chosen if metric not in labelled]:
        raise InputError(f"{file}: no row has a label for {unlabelled[0]}. It has labels for {', '.join(labelled)}.")
    for metric in () if chosen else labelled:
        try:
            for config in configs:
                config.require_known_metrics([metric], str(file), quoting=True)
            chosen.append(metric)
        except InputError as error:
            err.print(plain(f"Labels left out. {error}"), soft_wrap=True)
    if not chosen:
        raise InputError(f"{file}: none of its labels names a metric.")
    return chosen


def _judged(config: Config, path: Path | None, target: TargetSettings | None, records: Rows, labels: Labels) -> _Judged:
    with progress_bar() as progress:
        scoring = score_records(
            config, [*records.values()], [*labels], target, stored=path is not None, progress=progress
        )
        run, asks = run_until_stopped(scoring)
    verdicts = {}
    for metric in labels:
        grades = {n: ask.grades[metric] for n, ask in zip(records, asks, strict=True) if n in labels[metric]}
        verdicts[metric] = calibration.Verdicts(grades, config.pass_marks_of(target).get(metric, DEFAULT_PASS_MARK))
    calibrations = {metric: calibration.calibrate(labels[metric], verdicts[metric]) for metric in labels}
    name = config.judge.model if config.judge else "local models"
    return _Judged(f"{name} ({path})" if path else name, verdicts, calibrations, run.usage)


def _require_coverage(judge: _Judged) -> None:
    nothing_scored = not any(result.scored for result in judge.calibrations.values())
    for metric, result in judge.calibrations.items():
        grades = list(judge.verdicts[metric].grades.values())
        if nothing_scored or result.scored < MIN_COVERAGE * (result.scored + result.failed):
            why = next((grade for grade in grades if isinstance(grade, Failed)), grades[0]).reason
            raise MeasurementError(f"{judge.name} scored {result.scored} of {len(grades)} cases for {metric}: {why}")


def _figures(figures: Figures) -> dict[str, object]:
    return {name: band and asdict(band) for name, band in figures._asdict().items()}


def _document(judge: _Judged, records: Rows) -> dict[str, object]:
    metrics = {}
    for metric, result in judge.calibrations.items():
        disagreements = [
            {"id": records[n].case.id, "row": int(n), "label": label, "score": score, "reason": reason}
            for n, label, score, reason in result.disagreements
        ]
        counts = {name: value for name, value in asdict(result).items() if name != "figures"}
        metrics[metric] = _figures(result.figures) | counts | {"disagreements": disagreements}
    return {"judge": judge.name, "metrics": metrics, "usage": asdict(judge.usage)}


def _band(band: Band | None) -> str:
    return f"{band.value:.3f} ({band.low:.3f} to {band.high:.3f})" if band else "-"


def _print_figures(metric: str, judges: Sequence[_Judged], comparison: JudgeComparison | None) -> None:
    results = [judge.calibrations[metric] for judge in judges]
    grid = table("", title=f"{metric}, with 95% intervals")
    for heading in [judge.name for judge in judges] + ([f"Difference on {comparison.cases}"] if comparison else []):
        grid.add_column(plain(heading))
    figures = [result.figures for result in results] + ([comparison.difference] if comparison else [])
    for name, *bands in zip(_FIGURE_NAMES, *figures, strict=True):
        grid.add_row(name, *map(_band, bands))
    grid.add_row("Scored, skipped, failed", *(f"{each.scored}, {each.skipped}, {each.failed}" for each in results))
    grid.add_row("Wrongly passed, failed", *(f"{each.false_passes}, {each.false_failures}" for each in results))
    grid.add_row("Pass mark", *(figure(each.pass_mark) for each in results))
    grid.add_row("Best pass mark", *(figure(each.best_pass_mark) for each in results))
    grid.add_row("Balanced accuracy there", *(figure(each.best_balanced_accuracy) for each in results))
    out.print(grid)
    if any(result.scored and not result.figures.kappa for result in results):
        out.print("The missing figures need both good and bad answers among the labels.")
    if comparison and (gap := comparison.difference.balanced_accuracy):
        if gap.low <= 0 <= gap.high:
            out.print("These labels do not tell the two judges apart on balanced accuracy.")
        else:
            out.print(plain(f"{judges[gap.value > 0].name} has the better balanced accuracy."))
    out.print()


def _print_disagreements(judge: _Judged, metric: str, records: Rows) -> None:
    if not (disagreements := judge.calibrations[metric].disagreements):
        return
    worst = disagreements[:_WORST_SHOWN]
    title = f"The worst {len(worst)} of {len(disagreements)} disagreements with {judge.name}"
    grid = table("Case", "Label", "Score", "Question", "Answer", "The judge's reason", title=title)
    for n, label, score, reason in worst:
        record = records[n]
        texts = (record.case.question, record.answer.text if record.answer else "", reason)
        cells = (plain(text, width=120) for text in texts)
        grid.add_row(plain(record.case.id, width=24), f"{label:g}", f"{score:.2f}", *cells)
    out.print(grid)
    out.print()
