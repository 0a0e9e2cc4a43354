"""`demo` and `demo-service`: the product on a sample RAG service."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.terminal import err, plain

Corpus = Annotated[
    Path | None, typer.Option(metavar="FILE", help="JSON Lines of id, title and text, in place of the sample handbook.")
]


def demo_service(
    corpus: Corpus = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
) -> None:
    """Run the sample RAG service, which can be damaged and mended over HTTP."""
    import threading

    from monitor.demo.corpus import HANDBOOK
    from monitor.demo.service import sample_service

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), sample_service(corpus or HANDBOOK, host=host, port=port) as service:
        err.print(plain(f"The sample RAG service answers at {service.url}"), soft_wrap=True)
        threading.Event().wait()
