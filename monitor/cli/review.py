"""`rag-monitor review`: draw answers for people, and export what they said."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of
from monitor.cli.terminal import out, output_file, plain, print_json
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.datasets.load import load_eval_set
from monitor.datasets.write import as_json_lines, write_cases
from monitor.domain.errors import InputError
from monitor.review import sample
from monitor.review.labels import revise
from monitor.review.sample import label_documents
from monitor.store import reviews


def draw(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    size: Annotated[int, typer.Option(min=1, max=500, metavar="N", help="Answers drawn at random.")] = 30,
    suspicious: Annotated[int, typer.Option(min=0, max=500, metavar="N", help="The most doubtful ones to add.")] = 10,
    as_json: AsJson = False,
) -> None:
    """They come from the last 30 days, and wait on the review page."""
    config = load_config(config_file)
    name = config.select_one(target).name
    with closing(config.open_database()) as database, database.write() as connection:
        drawn = sample.draw(connection, name, datetime.now(UTC), size=size, suspicious=suspicious)
    document = sample.draw_document(name, drawn, config.server.link_root)
    if as_json:
        print_json(document)
    else:
        text = "Drew {random} answers at random and {suspicious} suspicious ones. Label them at {url}"
        out.print(plain(text.format_map(document)), soft_wrap=True)
        if real := document.get("traffic"):
            out.print(f"With them are {real} answers to real users.")


def labels(
    out_file: Annotated[Path, typer.Option("--out", metavar="FILE", help="Where to write JSON Lines.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    every: Annotated[
        bool, typer.Option("--all", help="Add suspicious and picked answers, which bias agreement.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    config = load_config(config_file)
    name = config.select_one(target).name
    if _is_an_eval_set(out_file, config):
        raise InputError(f"--out {out_file} is an eval set in use. Choose another file.")
    with closing(config.open_database()) as database, database.read() as connection:
        rows = label_documents(connection, name, every_pool=every)
    if not rows:
        advice = "" if every else " in the random sample. --all adds suspicious and picked answers"
        raise InputError(f"{name} has no labels{advice}.")
    with output_file(out_file, "--out", not_over=files_of(config)) as file:
        assert file is not None
        file.writelines(as_json_lines(rows))
    if as_json:
        print_json({"target": name, "file": out_file, "rows": len(rows)})
    else:
        out.print(plain(f"Wrote {len(rows)} labelled answers to {out_file}."), soft_wrap=True)


def eval_set(
    out_file: Annotated[Path, typer.Option("--out", metavar="FILE", help="A .jsonl or .csv file.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """It has the references that they corrected, and the dates on which they verified each case."""
    config = load_config(config_file)
    settings = config.select_one(target)
    if out_file.exists() and not overwrite:
        raise InputError(f"--out {out_file} exists. Choose another file, or add --overwrite.")
    dataset = load_eval_set(settings.dataset, settings.columns)
    has_more = dataset.ignored or any(record.answer or record.labels for record in dataset.records)
    if _is_an_eval_set(out_file, config) and (has_more or settings.columns):
        raise InputError(
            f"--out {out_file} has columns of its own, which the export would lose. Write another file and merge them."
        )
    with closing(config.open_database()) as database, database.read() as connection:
        revision = revise(dataset.cases, reviews.labelled(connection, settings.name))
    write_cases(out_file, revision.cases)
    if as_json:
        print_json({"target": settings.name, "file": out_file, **revision._asdict(), "cases": len(revision.cases)})
        return
    counts = f"{len(revision.corrected)} corrected, {len(revision.verified)} verified"
    out.print(plain(f"Wrote {len(revision.cases)} cases to {out_file}: {counts}."), soft_wrap=True)
    if settings.columns:
        out.print("It has the standard column names, so remove `columns` when you make it the target's `dataset`.")
    if revision.outdated:
        text = f"Out of date, with no new reference given: {', '.join(revision.outdated)}"
        out.print(plain(text, width=2000, style="yellow"))


def _is_an_eval_set(path: Path, config: Config) -> bool:
    return path.exists() and any(each.dataset.exists() and path.samefile(each.dataset) for each in config.targets)
