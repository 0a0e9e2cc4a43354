"""The `rag-monitor` command: its subcommands and exit statuses."""

import atexit
import gc
import sys

import typer

from monitor import logs
from monitor.cli import check, demo, drill, export, respond, run, score, stored
from monitor.cli.calibrate import calibrate
from monitor.cli.compare import compare
from monitor.cli.dataset import app as dataset_app
from monitor.cli.gate import gate
from monitor.cli.init import init
from monitor.cli.review import app as review_app
from monitor.cli.terminal import print_error
from monitor.cli.traffic import app as traffic_app
from monitor.domain.errors import InputError, MeasurementError

# Locals hold secrets, so tracebacks stay plain.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _root() -> None:
    """Notice when a RAG system gets worse, and say why."""
    logs.configure(daemon=False)


app.command()(demo.demo)
app.command()(init)
app.command()(calibrate)
app.command()(check.check)
app.command()(run.serve)
app.command()(run.run)
app.command()(score.score)
app.command()(gate)
app.command()(stored.status)
app.command()(stored.show)
app.command()(compare)
app.command()(export.export)
app.command()(respond.accept)
app.command()(respond.silence)
app.command()(drill.drill)
app.command()(check.schema)
app.add_typer(dataset_app, name="dataset")
app.add_typer(traffic_app, name="traffic")
app.add_typer(review_app, name="review")


app.command()(demo.demo_service)


def main() -> None:
    # Imports make many objects and no garbage. Collecting during them and at exit takes a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, MeasurementError) as error:
        print_error(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 3)
