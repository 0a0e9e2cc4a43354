"""Plain functions over the async ones, for scripts and for notebooks, whose thread already runs an event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from monitor.api.garbage import collecting_seldom

P = ParamSpec("P")
T = TypeVar("T")

calling_thread: ContextVar[Executor | None] = ContextVar("calling_thread", default=None)
"""Runs a function on the thread that is waiting in a blocking call, which may own a SQLite connection or a debugger."""


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """`function` has a name that ends in `_async`."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        with collecting_seldom():
            return _run(function(*arguments, **options))

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


class _WaitingThread(Executor):
    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> Future[T]:
        self._calls.put((future := Future[T](), partial(function, *arguments, **options)))
        return future

    def serve_until(self, finished: Future[Any]) -> None:
        finished.add_done_callback(lambda _: self._calls.put(None))
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)


def _run(work: Coroutine[Any, Any, T]) -> T:
    here, context, loop = _WaitingThread(), copy_context(), asyncio.new_event_loop()
    context.run(calling_thread.set, here)
    task = loop.create_task(work, context=context)

    async def outcome() -> T:
        return await task

    def run_loop() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    with ThreadPoolExecutor(1, "rag-monitor") as pool:
        finished = pool.submit(run_loop)
        try:
            here.serve_until(finished)
        except BaseException:  # Ctrl-C, or pytest's skip: the model worker and connections are closed before we leave.
            with suppress(RuntimeError):  # the loop has just ended
                loop.call_soon_threadsafe(task.cancel)
            raise
    return finished.result()
