"""`rag-monitor review`: draw answers for people, and export what they said."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.parsing import files_of
from monitor.cli.terminal import out, output_file, plain, print_json
from monitor.config.load import load_config, load_target
from monitor.config.settings import Config
from monitor.datasets.write import as_json_lines, write_cases
from monitor.domain.edits import EditState
from monitor.domain.errors import InputError
from monitor.review import sample
from monitor.review.editing import conflict_notices, with_edits
from monitor.review.labels import left_out_of_date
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
    out_file: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="A file of the eval set's own kind, or else .jsonl or .csv.")
    ],
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """A file of the eval set's own kind keeps its layout and columns. Any other gets the standard columns."""
    from monitor.datasets.write_back import with_edits_written  # here, so that the others do not load every file format

    config = load_config(config_file)
    settings = config.select_one(target)
    if out_file.exists() and not overwrite:
        raise InputError(f"--out {out_file} exists. Choose another file, or add --overwrite.")
    if _is_an_eval_set(out_file, config) and not out_file.samefile(settings.require_dataset()):
        raise InputError(f"--out {out_file} is the eval set of another target. Choose another file.")
    with closing(config.open_database()) as database, database.read() as connection:
        edited, labelled = (
            with_edits(connection, load_target(config, settings)),
            reviews.labelled(connection, settings.name),
        )
    if own_kind := out_file.suffix.lower() == settings.require_dataset().suffix.lower():
        content = with_edits_written(settings.require_dataset(), settings.columns, edited.edits)
        with output_file(out_file, "--out", not_over=()) as file:
            assert file is not None
            file.buffer.write(content)
    else:
        write_cases(out_file, edited.cases)
    done = {
        word: list(
            dict.fromkeys(e.case.id for e in edited.edits if e.action == action and e.state is EditState.APPLIED)
        )
        for word, action in (
            ("corrected", "changed"),
            ("verified", "confirmed"),
            ("added", "added"),
            ("retired", "retired"),
        )
    }
    outdated = left_out_of_date(edited.cases, labelled)
    if as_json:
        print_json(
            {"target": settings.name, "file": out_file, **done, "outdated": outdated, "cases": len(edited.cases)}
        )
        return
    counts = ", ".join(f"{len(ids)} {word}" for word, ids in done.items())
    out.print(plain(f"Wrote {len(edited.cases)} cases to {out_file}: {counts}."), soft_wrap=True)
    if settings.columns and not own_kind:
        out.print("It has the standard column names, so remove `columns` when you make it the target's `dataset`.")
    for notice in conflict_notices(edited):
        out.print(plain(notice, style="yellow"), soft_wrap=True)
    if outdated:
        out.print(plain(f"Out of date, with no new reference given: {', '.join(outdated)}", width=2000, style="yellow"))


def _is_an_eval_set(path: Path, config: Config) -> bool:
    datasets = filter(None, (each.dataset for each in config.targets))
    return path.exists() and any(each.exists() and path.samefile(each) for each in datasets)
