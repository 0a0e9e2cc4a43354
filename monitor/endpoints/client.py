"""Asking a live service over HTTP."""

import asyncio
import json
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self, TypeVar

import httpx

from monitor.domain.answers import Reply, Unanswered
from monitor.domain.cases import Case
from monitor.domain.text import storable
from monitor.endpoints import errors, replies
from monitor.endpoints.connections import Connections
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.function import FunctionCalls, FunctionSettings
from monitor.endpoints.limits import CircuitBreaker, RateLimiter, RetryPolicy
from monitor.endpoints.mapping import read_answer
from monitor.endpoints.oauth import OAuthTokens
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.settings import EndpointSettings
from monitor.endpoints.template import fill, fill_escaped, values_for

PROBE_HEADER = "X-RAG-Monitor"
_ACCEPT = {"none": "application/json, */*;q=0.1", "sse": "text/event-stream", "ndjson": "application/x-ndjson, */*"}
_MAX_REDIRECTS = 5

T = TypeVar("T")
Reader = Callable[[httpx.Response, float], Awaitable[T]]
"""Reads a successful response, given the time at which its request was sent."""


class HttpEndpoint:
    """Open one for each run. Nothing is connected or loaded until the first question."""

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self.redactor = Redactor(settings)
        self._connections = Connections(settings)
        self._send = FunctionCalls(settings).send if isinstance(settings, FunctionSettings) else self._connections.send
        self._tokens = OAuthTokens(settings.oauth, self._connections, self.redactor) if settings.oauth else None
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._limiter = RateLimiter(settings.requests_per_second)
        self._breaker = CircuitBreaker(settings.concurrency)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.close()

    async def ask(self, case: Case) -> Reply:
        async with self._slots:
            if reply := self._breaker.last_failure_if_open:
                return reply
            try:
                answer = await self.call(case, partial(read_answer, self._settings, self.redactor.mask))
            except EndpointError as fault:
                reply = Unanswered(self.redactor.reason(fault, case.question))
                self._breaker.failed(reply, no_reply=fault.no_reply)
                return reply
            self._breaker.answered()
            return answer

    async def call(self, case: Case, read: Reader[T]) -> T:
        """One question with its retries."""
        return await RetryPolicy(self._settings, self._breaker, self._limiter).run(partial(self._attempt, case, read))

    async def _attempt(self, case: Case, read: Reader[T]) -> T:
        try:
            request = self._request(case)
            if self._tokens:
                request.headers["Authorization"] = await self._tokens.header()
            started = time.monotonic()
            for _ in range(_MAX_REDIRECTS + 1):
                async with self._send(request) as response:
                    if response.is_success:
                        return await read(response, started)
                    if not response.has_redirect_location:
                        if self._tokens and response.status_code == httpx.codes.UNAUTHORIZED:
                            self._tokens.forget(request.headers.get("Authorization"))
                        raise errors.from_status(response, await replies.complaint_in(response))
                    request = _redirected(request, response)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise errors.from_transport(error) from None
        raise EndpointError(
            "The endpoint redirects in a loop, perhaps to sign in", "check endpoint.url and endpoint.headers"
        )

    def _request(self, case: Case) -> httpx.Request:
        settings, values = self._settings, values_for(case)
        url = httpx.URL(fill_escaped(settings.url.get_secret_value(), values))
        body, content = fill(settings.body, values), None
        headers = {"user-agent": "rag-monitor", PROBE_HEADER.lower(): "probe", "accept": _ACCEPT[settings.stream]}
        headers["accept-encoding"] = "identity"  # Compression holds back the frames of a stream.
        if url.userinfo:
            headers["authorization"] = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
            self.redactor.add(headers["authorization"])
        if body is not None and settings.method == "GET":
            query = {
                name: storable(value) if isinstance(value, str) else json.dumps(value) for name, value in body.items()
            }
            url = url.copy_merge_params(query)
        elif body is not None:
            headers["content-type"], content = "application/json", json.dumps(body)
        for name, value in settings.headers.items():
            headers[name.lower()] = fill_escaped(value.get_secret_value(), values)
        return httpx.Request(settings.method, url, headers=httpx.Headers(headers, encoding="utf-8"), content=content)


def _redirected(request: httpx.Request, response: httpx.Response) -> httpx.Request:
    """The same request at its new address, which must be on the same server: any part of it may hold a credential."""
    here, there = request.url, request.url.join(response.headers["location"])
    upgraded = (here.scheme, there.scheme, here.port, there.port) == ("http", "https", None, None)
    if there.host != here.host or not (upgraded or (there.scheme, there.port) == (here.scheme, here.port)):
        advice = "credentials are not sent there; check them if that is a sign-in page, or else change endpoint.url"
        raise EndpointError(
            f"The endpoint redirects to another server, {there.scheme}://{there.netloc.decode()}", advice
        )
    if response.status_code == httpx.codes.SEE_OTHER:
        headers = [(name, value) for name, value in request.headers.raw if not name.lower().startswith(b"content-")]
        return httpx.Request("GET", there, headers=headers)
    return httpx.Request(request.method, there, headers=request.headers, content=request.content)
