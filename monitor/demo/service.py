"""The sample RAG system over HTTP, in the shape that an endpoint's default mapping expects."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, HTTPException

from monitor.demo.corpus import HANDBOOK, read_corpus
from monitor.demo.rag import Fault, Response, SampleRag
from monitor.domain.errors import InputError

MAX_QUESTION_LENGTH = 10_000


@dataclass(frozen=True, slots=True)
class SampleService:
    rag: SampleRag
    address: str

    @property
    def url(self) -> str:
        """The value for `endpoint.url`."""
        return f"{self.address}/ask"


def create_app(rag: SampleRag) -> FastAPI:
    # The handlers are coroutines so that they take turns: the system keeps state.
    app = FastAPI(title="rag-monitor sample service", openapi_url=None)

    @app.post("/ask")
    async def ask(question: Annotated[str, Body(embed=True, max_length=MAX_QUESTION_LENGTH)]) -> Response:
        return rag.ask(question)

    @app.get("/healthz")
    async def state() -> dict[str, str | tuple[Fault, ...]]:
        return {"version": rag.version, "faults": rag.faults}

    @app.post("/damage")
    async def damage(fault: Fault) -> dict[str, str | tuple[Fault, ...]]:
        try:
            rag.damage(fault.kind, share=fault.share, documents=fault.documents, seed=fault.seed)
        except InputError as error:
            raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None
        return await state()

    @app.post("/mend")
    async def mend() -> dict[str, str | tuple[Fault, ...]]:
        rag.mend()
        return await state()

    return app


@contextmanager
def sample_service(
    corpus: Path = HANDBOOK, *, host: str = "127.0.0.1", port: int = 0, seed: int = 0, wordings: int = 0
) -> Iterator[SampleService]:
    """Serve from a background thread, by default on any free port."""
    rag = SampleRag(read_corpus(corpus), seed=seed, wordings=wordings)
    server = uvicorn.Server(uvicorn.Config(create_app(rag), log_config=None, access_log=False, lifespan="off"))
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise InputError(f"The sample service cannot listen on {host}:{port}: {error.strerror}") from None
    # Without this, each reply on a kept-alive connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    service = SampleService(rag, f"http://{host}:{listener.getsockname()[1]}")
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield service
        finally:
            server.should_exit = True
            thread.join()
