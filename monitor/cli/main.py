"""The `rag-monitor` command: its subcommands and exit statuses."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated

import typer

from monitor.cli import logs
from monitor.cli.lazy import add_command
from monitor.cli.terminal import print_error, print_json_error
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


def _group(name: str, summary: str) -> typer.Typer:
    group = typer.Typer(no_args_is_help=True, help=summary, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


# In the order that a user meets them: set up, watch, respond, test, and the rest. Groups are always listed last.
add_command(app, "demo", "demo:demo", "See the whole product on a sample RAG service.")
add_command(app, "init", "init:init", "Write a configuration from an endpoint's URL.")
add_command(app, "check", "check:check", "Try each part of the set-up, and say what to fix.")
add_command(app, "run", "run:run", "Check every target now, and send any alerts.")
add_command(app, "serve", "run:serve", "Run the daemon: the schedule, /metrics, pages and API.")
add_command(app, "status", "stored:status", "Show each target's scores, baselines and open alerts.")
add_command(app, "show", "stored:show", "Show one run, with the cases that fell short.")
add_command(app, "report", "report:report", "Sum up the last week, for someone who is not on call.")
add_command(app, "accept", "respond:accept", "Take a drop as the new normal.")
add_command(app, "silence", "respond:silence", "Hold back a target's alerts during maintenance.")
add_command(app, "drill", "drill:drill", "Learn what size of drop would be caught, and how soon.")
add_command(app, "gate", "gate:gate", "Fail a candidate that is too poor or has regressed.")
add_command(app, "compare", "compare:compare", "Show what changed between two runs, and in which cases.")
add_command(app, "score", "score:score", "Score answers that are already in a file.")
add_command(app, "calibrate", "calibrate:calibrate", "Compare one or two judges with people's labels.")
add_command(app, "claim", "database:claim", "Take these targets over from another configuration.")
add_command(app, "restored", "database:restored", "Say that the database was restored from a backup.")
add_command(app, "export", "export:export", "Write stored answers, metrics or incidents to a file.")
add_command(app, "schema", "schema:schema", "Print the JSON Schema of the configuration, for editors.")
add_command(app, "demo-service", "demo:demo_service", "Run the demo's sample RAG service on its own.")

dataset = _group("dataset", "Look after an eval set.")
add_command(dataset, "show", "dataset:show", "See how a file is read, and which cases need attention.")
add_command(dataset, "generate", "generate:generate", "Write an eval set from documents, or bring one up to date.")
add_command(dataset, "edits", "edits:edits", "List or undo the edits that people made on the pages.")
add_command(dataset, "sample", "traffic:sample", "Draw questions that represent real traffic.")

traffic = _group("traffic", "Bring in and watch what users really ask.")
add_command(traffic, "import", "traffic:import_log", "Load a query log.")
add_command(traffic, "check", "traffic:check", "Measure coverage and score a sample now.")
add_command(traffic, "report", "traffic:report", "Show the scores of real answers, and what the eval set lacks.")

database = _group("database", "Look after the database.")
add_command(database, "copy", "database:copy", "Copy everything to another, empty database.")

review = _group("review", "Have people check the judge and the references.")
add_command(review, "draw", "review:draw", "Set aside recent answers for people to label.")
add_command(review, "labels", "review:labels", "Export the labels of the random sample, for `calibrate`.")
add_command(review, "eval-set", "review:eval_set", "Write the eval set with the edits that people made.")


def main() -> None:
    # Imports make many objects and no garbage. Collecting during them and at exit takes a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may be ASCII only, and answers are not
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
