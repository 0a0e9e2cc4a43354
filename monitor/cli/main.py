"""The `rag-monitor` command: its subcommands and exit statuses."""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

from monitor.cli import (
    calibrate,
    check,
    compare,
    dataset,
    demo,
    drill,
    export,
    gate,
    init,
    logs,
    respond,
    review,
    run,
    score,
    stored,
    traffic,
)
from monitor.cli.terminal import Command, print_error, print_json_error
from monitor.domain.errors import InputError, MeasurementError

# Locals hold secrets, so tracebacks stay plain.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rag-monitor {version('rag-monitor')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Notice when a RAG system gets worse, and say why."""
    logs.configure(daemon=False)


# In the order that a user meets them: set up, watch, respond, test, and the rest. Groups are always listed last.
_command = app.command(cls=Command)
_command(demo.demo)
_command(init.init)
_command(check.check)
_command(run.run)
_command(run.serve)
_command(stored.status)
_command(stored.show)
_command(respond.accept)
_command(respond.silence)
_command(drill.drill)
_command(gate.gate)
_command(compare.compare)
_command(score.score)
_command(calibrate.calibrate)
_command(export.export)
_command(check.schema)
_command(demo.demo_service)
app.add_typer(dataset.app, name="dataset")
app.add_typer(traffic.app, name="traffic")
app.add_typer(review.app, name="review")


def main() -> None:
    # Imports make many objects and no garbage. Collecting during them and at exit takes a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, MeasurementError) as error:
        print_error(f"Error: {error}")
        print_json_error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 3)
    except SystemExit as stop:
        if isinstance(bad_usage := stop.__context__, typer.TyperException):
            print_json_error(bad_usage.format_message())
        raise
    except Exception as error:
        # Python's own status would be 1, which tells a CI job that quality fell.
        traceback.print_exc()
        print_json_error(f"An unexpected {type(error).__name__}; standard error has the details.")
        sys.exit(3)
