"""Who may see and do what. Every path is closed unless it is named here, so a new route is safe by default."""

import re
from base64 import b64decode
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote, urlencode, urlsplit

from fastapi import APIRouter, Form, HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.settings import PROXY_ADVICE, ServerSettings
from monitor.domain.network import is_loopback
from monitor.web.credentials import Credentials
from monitor.web.otlp_replies import LANGFUSE_PREFIX
from monitor.web.prefix import OWN_PATH, own_path, prefix
from monitor.web.rendering import CONTENT_POLICY
from monitor.web.replies import Refusal, page, problem, refused, see_other, wants_page
from monitor.web.service import Service

_PROBES = ("/healthz", "/readyz")
_FORWARDING_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, service: Service, credentials: Credentials) -> None:
        self._app, self._service, self._credentials = app, service, credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, with_headers)

    def _refusal(self, request: Request) -> Response | None:
        server, path = self._service.monitor.config.server, own_path(request)
        if path in _PROBES:
            return None
        try:
            refusal = self._refusal_of_pages(request, server)
        except HTTPException as error:
            refusal = problem(request, error.status_code, error.detail, error.headers)
        request.state.may_read_all = refusal is None
        return None if path == "/metrics" and not _is_from_outside(request, server) else refusal

    def _refusal_of_pages(self, request: Request, server: ServerSettings) -> Response | None:
        path, query = own_path(request), request.scope["query_string"]
        if "\0" in path or b"%00" in query:
            return problem(request, HTTPStatus.BAD_REQUEST, "The address holds a NUL character.")
        if reason := (_why_closed(request, server) if server.token is None else None) or _why_foreign(request, server):
            return problem(request, HTTPStatus.FORBIDDEN, reason)
        if server.token is None:
            return None
        request.state.signed_in = self._credentials.has_session(request)
        if request.state.signed_in or path == "/sign-in":
            return None
        if self._credentials.is_token(request, _token_in(request)):
            return None
        if wants_page(request):
            return _to_sign_in(request)
        detail = "Send the server's token as `Authorization: Bearer TOKEN`."
        return problem(request, HTTPStatus.UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})


def _token_in(request: Request) -> str:
    """Langfuse's SDK can send it only as its secret key, which is the password of Basic authentication."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and own_path(request).startswith(LANGFUSE_PREFIX):
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value if scheme.lower() == "bearer" else ""


def _to_sign_in(request: Request) -> Response:
    """Signing in leads back to the page that was asked for, or to the one whose form was sent."""
    path, query = own_path(request), request.scope["query_string"].decode("latin-1")
    if path == "/sign-out":
        return see_other("/sign-in")
    if request.method == "GET":
        back = f"{quote(path)}?{query}".rstrip("?")
    else:
        origin = re.sub(rf"^https?://[^/]+({re.escape(prefix(request))})?", "", request.headers.get("referer", ""))
        back = refused(origin if OWN_PATH.fullmatch(origin) else "/", Refusal.SIGNED_OUT)
    return see_other(f"/sign-in?{urlencode({'to': back})}")


def sign_in(service: Service, credentials: Credentials) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def onward(to: str) -> Response:
        return see_other(to if OWN_PATH.fullmatch(to) else "/")

    @router.get("/sign-in")
    def ask_for_token(request: Request, to: str = "/") -> Response:
        if service.monitor.config.server.token is None or credentials.has_session(request):
            return onward(to)
        return page(request, "sign_in.html", to=to, wrong=False)

    @router.post("/sign-in")
    async def take_token(
        request: Request, token: Annotated[str, Form()] = "", to: Annotated[str, Form()] = "/"
    ) -> Response:
        if not credentials.is_token(request, token):
            return page(request, "sign_in.html", HTTPStatus.UNAUTHORIZED, to=to, wrong=True)
        credentials.begin_session(request, response := onward(to))
        return response

    @router.post("/sign-out")
    def sign_out(request: Request) -> Response:
        credentials.end_session(request, response := see_other("/sign-in"))
        return response

    return router


def _why_closed(request: Request, server: ServerSettings) -> str | None:
    """Without a token, only this machine is trusted."""
    if not is_loopback(server.host):
        return "This server listens beyond loopback, so its pages and API stay closed until server.token is set."
    if _is_from_outside(request, server):
        return f"This request came through a proxy, and the server has no token. {PROXY_ADVICE}"
    # Another site can point its own name at 127.0.0.1, and a browser then lets it read what we send.
    if not is_loopback(name := _host_name(request)) and name != server.public_host:
        return "This server does not go by that name. Use localhost, or put the address in server.public_url."
    return None


def _is_from_outside(request: Request, server: ServerSettings) -> bool:
    """Whether it shows that it came through a proxy, which may let anyone in."""
    if server.proxy_signs_in:
        return False
    # Left to its defaults, nginx adds no header. It has long spoken HTTP/1.0, which no browser or scraper does.
    if any(name in request.headers for name in _FORWARDING_HEADERS) or request.scope["http_version"] == "1.0":
        return True
    if is_loopback(server.host):
        return "x-forwarded-proto" in request.headers or _host_name(request) == server.public_host
    # Here a service mesh may add X-Forwarded-Proto, and the public name may be our own. Only a proxy can give it TLS.
    public = urlsplit(server.link_root.lower())
    return public.scheme == "https" and request.headers.get("host", "").lower() == public.netloc


def _host_name(request: Request) -> str:
    return re.sub(r":[0-9]+$", "", request.headers.get("host", "")).strip("[]").lower()


def _why_foreign(request: Request, server: ServerSettings) -> str | None:
    """Browsers say which site a request comes from, and no page can change that. Scripts say nothing."""
    if request.method in ("GET", "HEAD"):
        return None
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        is_ours = site in ("same-origin", "none")
    else:
        hosts = request.headers.get("host"), urlsplit(server.link_root).netloc
        is_ours = origin is None or origin.partition("://")[2] in hosts
    return None if is_ours else "This request came from another site, so nothing was changed."
