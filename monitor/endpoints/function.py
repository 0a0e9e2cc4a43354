"""A Python function in place of a service. What it returns is read as a reply, by the same mappings."""

import inspect
import json
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import httpx

from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.plain_values import plain_value
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.settings import EndpointSettings

FUNCTION_URL = "http://function.invalid"  # never connected to
_OPTIONAL_ARGUMENTS = ("history", "case_id")


class FunctionSettings(EndpointSettings):
    function: Callable[..., Any]
    call: Callable[[Callable[[], Any]], Awaitable[Any]]
    """Makes the call, on whichever thread it belongs."""

    def require_context(self, cases: Sequence[Case]) -> None:
        if not self.sends_history and any(case.history for case in cases):
            raise InputError("Some cases have earlier turns, so the function needs a parameter named `history`.")


def function_body(function: Callable[..., Any]) -> dict[str, str]:
    """The question, and the optional arguments that the function names. TypeError if it cannot be called so."""
    signature = inspect.signature(function)
    named = {name: f"{{{{{name}}}}}" for name in _OPTIONAL_ARGUMENTS if name in signature.parameters}
    signature.bind("", **named)
    return {"question": "{{question}}", **named}


class FunctionCalls:
    """Stands in for `Connections`."""

    def __init__(self, settings: FunctionSettings) -> None:
        self._settings = settings

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        arguments = json.loads(request.content)
        try:
            returned = await self._settings.call(
                partial(self._settings.function, arguments.pop("question"), **arguments)
            )
            if inspect.isawaitable(returned):
                returned = await returned
            if inspect.isasyncgen(returned):
                returned = "".join([piece async for piece in cast("AsyncIterator[str]", returned)])
            elif inspect.isgenerator(returned):
                returned = await self._settings.call(partial("".join, cast("Iterator[str]", returned)))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            happened = f"The function raised {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            raise EndpointError(happened, "call it with this question to see why", said=str(error)) from None
        yield _as_response(plain_value(returned))


def _as_response(reply: Any) -> httpx.Response:
    if isinstance(reply, str):
        reply = {"answer": reply}
    if not isinstance(reply, dict):
        advice = 'return the answer as text, or {"answer": ..., "sources": [{"id": ..., "text": ...}]}'
        raise EndpointError("The function returned neither text nor a mapping", advice)
    if isinstance(sources := reply.get("sources"), list):
        reply["sources"] = [{"text": each} if isinstance(each, str) else each for each in sources]
    return httpx.Response(
        200, headers={"content-type": "application/json"}, stream=httpx.ByteStream(json.dumps(reply).encode())
    )
