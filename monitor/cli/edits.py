"""`dataset edits`: what people have changed in an eval set, and its file does not have yet."""

from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, TargetName
from monitor.cli.terminal import out, plain, print_json, table
from monitor.config.load import load_config, load_target
from monitor.domain.edits import CaseEdit
from monitor.review.editing import EvalSetEditor, edit_document, with_edits


def edits(
    config_file: ConfigFile = DEFAULT_CONFIG,
    target: TargetName = None,
    undo: Annotated[list[int] | None, typer.Option(metavar="ID", help="Undo this edit first.")] = None,
    as_json: AsJson = False,
) -> None:
    """`review eval-set --out FILE` writes them into a copy of the file, or into the file itself."""
    config = load_config(config_file)
    chosen = load_target(config, config.select_one(target))
    with closing(config.open_database()) as database, (database.write if undo else database.read)() as connection:
        if undo:
            EvalSetEditor(connection, chosen, datetime.now(UTC)).undo(undo)
        listed = with_edits(connection, chosen).edits
    if as_json:
        print_json({"target": chosen.name, "edits": list(map(edit_document, listed))})
        return
    rows = table("Id", "When", "Case", "Edit", "State")
    for edit in listed:
        when, state = f"{edit.at:%Y-%m-%d} {edit.by}", edit.state.replace("_", " ")
        rows.add_row(
            str(edit.id),
            plain(when, width=30),
            plain(edit.case.question, width=50),
            plain(_what(edit), width=90),
            state,
        )
    out.print(rows if listed else plain(f"{chosen.settings.dataset} is used as it is, with no edits."))


def _what(edit: CaseEdit) -> str:
    now = ((name, getattr(edit.after, name)) for name in edit.changed)
    return (
        "; ".join(f"{name}: {list(value) if isinstance(value, tuple) else value}" for name, value in now) or edit.action
    )
