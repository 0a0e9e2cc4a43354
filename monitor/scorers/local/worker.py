"""The parent's handle on the process that holds torch and the models."""

import asyncio
import logging
import os
import pickle
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from contextlib import suppress
from typing import Self, cast

import numpy as np

from monitor.scorers.local.jobs import EmbedJob, Job, ModelError, ModelSource, Result, Vectors
from monitor.scorers.local.settings import SMALL_EMBEDDER

logger = logging.getLogger(__name__)

HEADER_BYTES = 8
_TEXTS_PER_JOB = 2048
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # or transformers asks the hub to convert older checkpoints
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}
# oneDNN keeps a kernel for each of the last 1,024 text lengths, which takes a gigabyte. One is quick to make again.
_FEW_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "16"}


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(HEADER_BYTES) + body


class ModelWorker:
    """Runs jobs, one at a time, in a child that starts when there is work and is ended after `idle_seconds`."""

    def __init__(self, *, idle_seconds: float = 60) -> None:
        self._idle_seconds = idle_seconds
        self._turn = asyncio.Lock()
        self._closed = False
        self._child: Process | None = None
        self._idling: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        self._kill()  # a job in hand then fails, and gives up its turn
        async with self._turn:
            if self._idling:
                self._idling.cancel()
            await self._stop()

    @property
    def pid(self) -> int | None:
        """The child's process id, while there is one."""
        return self._child.pid if self._child and self._child.returncode is None else None

    async def run(self, job: Job[Result]) -> Result:
        """Raises ModelError. A child that dies with the job in hand is replaced once."""
        async with self._turn:
            if self._idling:
                self._idling.cancel()
            try:
                reply = await self._ask_twice(framed(job))
            finally:
                self._idling = asyncio.create_task(self._stop_when_idle()) if self._child else None
        if isinstance(reply, ModelError):
            raise reply
        return cast(Result, reply)

    async def embed(self, texts: Sequence[str], model: str = SMALL_EMBEDDER) -> Vectors:
        """One unit vector a text, from the named bi-encoder. Raises ModelError."""
        parts = [
            await self.run(EmbedJob(ModelSource(model), texts[start : start + _TEXTS_PER_JOB]))
            for start in range(0, len(texts), _TEXTS_PER_JOB)
        ]
        return np.concatenate(parts) if parts else np.empty((0, 0), np.float32)

    async def _ask_twice(self, request: bytes) -> object:
        for _ in range(2):
            if self._closed:
                raise ModelError("The model process was shut down.")
            try:
                return await self._ask(request)
            except (OSError, asyncio.IncompleteReadError) as error:
                status = await self._stop()
                cause = f"could not start: {error}" if status is None else f"ended with status {status}"
                logger.warning("The model process %s", cause)
            except BaseException:
                # Cancelled: the reply still to come would be taken for the next job's.
                await self._stop()
                raise
        raise ModelError(f"The model process {cause}, twice. If it was killed, it may need more memory (4 GB).")

    async def _ask(self, request: bytes) -> object:
        if self._child is None or self.pid is None:
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "monitor.scorers.local.child"),
                stdin=PIPE,
                stdout=PIPE,
                env=_FEW_KERNELS | os.environ | _QUIET,
                process_group=0,  # Ctrl-C is the parent's to handle
            )
        requests, replies = self._child.stdin, self._child.stdout
        assert requests is not None and replies is not None
        requests.write(request)
        await requests.drain()
        size = int.from_bytes(await replies.readexactly(HEADER_BYTES))
        return pickle.loads(await replies.readexactly(size))

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(self._idle_seconds)
        async with self._turn:
            await self._stop()

    def _kill(self) -> None:
        if self._child:
            with suppress(ProcessLookupError):
                self._child.kill()

    async def _stop(self) -> int | None:
        self._kill()
        child, self._child = self._child, None
        if child is None:
            return None
        await child.communicate()
        return child.returncode
