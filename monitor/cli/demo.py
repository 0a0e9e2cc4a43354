"""`demo` and `demo-service`: the product on a sample RAG service."""

import asyncio
import shlex
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from monitor.channels.webhook import webhook_payload
from monitor.channels.wording import word
from monitor.cli.options import AsJson
from monitor.cli.terminal import err, out, plain, print_json, progress_bar, run_until_stopped
from monitor.config.load import load_config
from monitor.daemon import serving
from monitor.demo import display
from monitor.demo.corpus import HANDBOOK
from monitor.demo.service import sample_service
from monitor.demo.story import DAYS, WORDINGS, Story, play, reserve_port, write_cases, write_config
from monitor.domain.errors import InputError, MeasurementError
from monitor.reports.documents import run_document

_INTRODUCTION = f"""\
A sample RAG service is watched for {DAYS} days, and then loses part of its index. \
The dates and the damage are staged. \
The answers, scores and alert are real: local models grade them, and are downloaded on first use.
"""

Corpus = Annotated[
    Path | None, typer.Option(metavar="FILE", help="JSON Lines of id, title and text, in place of the sample handbook.")
]


def demo(
    exit_after: Annotated[bool, typer.Option("--exit", help="End after the alert instead of serving.")] = False,
    corpus: Corpus = None,
    cases: Annotated[Path | None, typer.Option(metavar="FILE", help="The eval set that goes with --corpus.")] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The port of the pages. By default 9464, or any that is free.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """It needs no key and no set-up."""
    if (corpus is None) != (cases is None):
        raise InputError("Give --corpus and --cases together: the questions must be about the passages.")
    with (
        tempfile.TemporaryDirectory(prefix="rag-monitor-demo-") as folder,
        # The service rewords in English, which another corpus may not be in.
        sample_service(corpus or HANDBOOK, wordings=0 if corpus else WORDINGS) as sample,
    ):
        with reserve_port(None if exit_after else port) as reserved, progress_bar() as progress:
            cases = cases or write_cases(Path(folder))
            file = write_config(Path(folder), url=sample.url, cases=cases, port=reserved.getsockname()[1])
            config = load_config(file)
            err.print(Text.assemble(("rag-monitor demo\n", "bold"), _INTRODUCTION))
            story = run_until_stopped(play(config, sample.rag, progress))
        links = {} if exit_after else _links(story, config.server.link_root, sample.address, file)
        (_print_document if as_json else _print_story)(story, links)
        if story.message is None:
            raise MeasurementError("The damage raised no alert: too few of these cases depend on what was lost.")
        if not exit_after:
            err.print("\nServing until Ctrl-C, which also deletes the demo's data.")
            asyncio.run(serving.serve(config, file))


def demo_service(
    corpus: Corpus = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    wordings: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Write long, cited Markdown answers, each in up to N wordings. 0 quotes."
        ),
    ] = 0,
) -> None:
    """It can be damaged and mended over HTTP."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        sample_service(corpus or HANDBOOK, host=host, port=port, wordings=wordings) as service,
    ):
        err.print(plain(f"The sample RAG service answers at {service.url}"), soft_wrap=True)
        threading.Event().wait()


def _links(story: Story, monitor: str, service: str, config_file: Path) -> dict[str, str]:
    if story.message is None:
        return {}
    return {
        "incident": story.message.link or monitor,
        "overview": monitor,
        "metrics": f"{monitor}/metrics",
        "mend": f"curl -X POST {service}/mend",
        "run": f"curl -X POST {monitor}/api/targets/{story.message.target}/runs",
        "status": f"rag-monitor status --config {shlex.quote(str(config_file))}",
    }


def _print_story(story: Story, links: dict[str, str]) -> None:
    lost = story.lost_documents[0] if len(story.lost_documents) == 1 else f"{len(story.lost_documents)} documents"
    out.print(display.trends(story.runs))
    out.print(plain(f"\nToday the demo removed {lost} from the index."))
    if story.message:
        out.print("This is the alert that Slack, email or a pager would get:\n")
        out.print(display.alert(word(story.message)))
    if links:
        out.print()
    for label, link in links.items():
        # Never wrapped, so that each can be clicked or copied.
        out.print(Text.assemble((f"{label.capitalize():<10}", "dim"), plain(link)), soft_wrap=True)


def _print_document(story: Story, links: dict[str, str]) -> None:
    print_json(
        {
            "demo": True,
            "runs": [run_document(run) for run in story.runs],
            "lost_documents": story.lost_documents,
            "message": story.message and webhook_payload(story.message),
            "links": links,
        }
    )
    sys.stdout.flush()  # a script reads it while the daemon serves
