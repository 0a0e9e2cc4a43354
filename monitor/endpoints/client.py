"""Asking a live service over HTTP."""

import asyncio
import json
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeVar
from urllib.parse import urljoin
from uuid import uuid4

import httpx
from pydantic import SecretStr

from monitor.domain.answers import Endpoint, Reply, Unanswered
from monitor.domain.cases import Case
from monitor.domain.conversations import StartAgain
from monitor.domain.text import storable
from monitor.domain.traces import probe_traceparent, trace_id_in
from monitor.endpoints import errors, replies
from monitor.endpoints.connections import Connections
from monitor.endpoints.endings import StreamEndings
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.function import FunctionCalls, FunctionSettings
from monitor.endpoints.identity import IdentityHeaders
from monitor.endpoints.limits import CircuitBreaker, RateLimiter, RetryPolicy
from monitor.endpoints.mapping import read_answer
from monitor.endpoints.oauth import OAuthTokens
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.sessions import Session, SpoiltSessionError, read_opened
from monitor.endpoints.settings import EndpointSettings
from monitor.endpoints.template import fill, fill_escaped, is_unset, values_for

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
        self._tokens: OAuthTokens | IdentityHeaders | None = None
        if settings.oauth:
            self._tokens = OAuthTokens(settings.oauth, self._connections, self.redactor)
        elif settings.identity:
            self._tokens = IdentityHeaders(settings.identity, self.redactor)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._limiter = RateLimiter(settings.requests_per_second)
        self._breaker = CircuitBreaker(settings.concurrency)
        self._endings = StreamEndings()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.close()

    def conversation(self) -> Endpoint:
        return _Conversation(self)

    async def ask(self, case: Case, session: Session | None = None) -> Reply:
        session = session or Session()
        if session.answered and session.id is None:
            return Unanswered("The reply has no id where endpoint.session_id points, so no later turn can be asked")
        async with self._slots:
            if reply := self._breaker.last_failure_if_open:
                return reply
            try:
                read = partial(read_answer, self._settings, self.redactor.mask, session=session, endings=self._endings)
                answer = await self.call(case, read, session)
            except SpoiltSessionError as spoilt:
                return StartAgain(self.redactor.reason(spoilt.fault, case.question))
            except EndpointError as fault:
                reply = Unanswered(self.redactor.reason(fault, case.question))
                self._breaker.failed(reply, no_reply=fault.no_reply)
                return reply
            self._breaker.answered()
            session.answered = True
            return replace(answer, trace_id=answer.trace_id or session.trace_id)

    async def call(self, case: Case, read: Reader[T], session: Session | None = None) -> T:
        """One question with its retries, after opening its session if it has none.

        A turn never goes twice into one session. The first is retried in a new one, and a later one raises
        SpoiltSessionError, since the new session needs the turns before it.
        """
        session, policy = session or Session(), self._retry_policy()

        def write() -> httpx.Request:
            request = self._request(self._settings, case, session.id)
            session.trace_id = trace_id_in(request.headers["traceparent"])
            return request

        async def attempt() -> T:
            if session.spoilt_by:
                raise SpoiltSessionError(session.spoilt_by)
            try:
                return await self._attempt(write, read)
            except EndpointError as fault:
                if session.id is not None and self._settings.sends_session and fault.may_have_been_processed:
                    session.spoilt_by = fault
                raise

        while True:
            if session.id is None:
                session.id = await self._new_session_id(case)
            try:
                result = await policy.run(attempt)
            except SpoiltSessionError as spoilt:
                is_later_turn = session.answered
                if is_later_turn and session.restarts >= self._settings.retries:
                    raise spoilt.fault from None
                session.start_again()
                if is_later_turn:
                    raise
            else:
                if not session.was_greeted:
                    return result
                session.was_greeted = False

    async def _new_session_id(self, case: Case) -> str | int | None:
        """None where the first reply will give it."""
        settings = self._settings
        if not (opening := settings.open_session):
            return None if settings.session_id else str(uuid4())
        url = SecretStr(urljoin(settings.url.get_secret_value(), opening.path))
        to_open = settings.model_copy(update={"url": url, "method": "POST", "body": opening.body, "stream": "none"})
        try:
            write, read = partial(self._request, to_open, case, None), partial(read_opened, opening.id)
            return await self._retry_policy().run(partial(self._attempt, write, read))
        except EndpointError as fault:
            advice = "check endpoint.open_session" if fault.status in (400, 404, 405, 422) else fault.advice
            raise replace(fault, happened=f"No session was opened. {fault.happened}", advice=advice) from None

    def _retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self._settings, self._breaker, self._limiter)

    async def _attempt(self, write: Callable[[], httpx.Request], read: Reader[T]) -> T:
        try:
            request = write()
            started = 0.0
            for _ in range(_MAX_REDIRECTS + 1):
                if self._tokens:  # again after a redirect, since a signature covers the path
                    await self._tokens.authorize(request)
                started = started or time.monotonic()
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

    def _request(self, settings: EndpointSettings, case: Case, session_id: str | int | None) -> httpx.Request:
        values = values_for(case, session_id)
        url = httpx.URL(fill_escaped(settings.url.get_secret_value(), values))
        body, content = fill(settings.body, values), None
        headers = {"user-agent": "rag-monitor", PROBE_HEADER.lower(): "probe", "accept": _ACCEPT[settings.stream]}
        headers["accept-encoding"] = "identity"  # Compression holds back the frames of a stream.
        headers["traceparent"] = probe_traceparent()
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
            if not is_unset(template := value.get_secret_value(), values):
                headers[name.lower()] = fill_escaped(template, values, in_header=True)
        return httpx.Request(settings.method, url, headers=httpx.Headers(headers, encoding="utf-8"), content=content)


@dataclass(frozen=True)
class _Conversation:
    endpoint: HttpEndpoint
    session: Session = field(default_factory=Session)

    async def ask(self, case: Case) -> Reply:
        return await self.endpoint.ask(case, self.session)

    def conversation(self) -> Endpoint:
        return _Conversation(self.endpoint)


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
