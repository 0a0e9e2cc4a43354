"""Who may see and do what. Every path is closed unless it is named here, so a new route is safe by default."""

import re
from datetime import timedelta
from hashlib import sha256
from hmac import compare_digest
from http import HTTPStatus
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Form, Request, Response
from itsdangerous import TimestampSigner
from pydantic import SecretStr
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config import ServerSettings
from monitor.domain.network import is_loopback
from monitor.web.rendering import CONTENT_POLICY
from monitor.web.replies import is_api, page, problem, see_other
from monitor.web.service import Service

OPEN_PATHS = ("/metrics", "/healthz", "/readyz")
SESSION_SECONDS = int(timedelta(days=14).total_seconds())

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Browsers read //host and /\host as another site, and drop tabs and line breaks before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(Request(scope), self._service.monitor.config.server) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, with_headers)


def sign_in(service: Service) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/sign-in")
    def ask_for_token(request: Request, to: str = "/") -> Response:
        if service.monitor.config.server.token is None:
            return see_other("/")
        return page(request, "sign_in.html", to=to, wrong=False)

    @router.post("/sign-in")
    def take_token(request: Request, token: Annotated[str, Form()] = "", to: Annotated[str, Form()] = "/") -> Response:
        server = service.monitor.config.server
        if server.token is None or not _matches(token, server.token):
            return page(request, "sign_in.html", HTTPStatus.UNAUTHORIZED, to=to, wrong=True)
        response = see_other(to if _OWN_PATH.fullmatch(to) else "/")
        response.set_cookie(
            _cookie_name(server),
            _signer(server.token).sign("in").decode(),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",  # under `strict`, every link in an alert would ask for the token again
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response

    @router.post("/sign-out")
    def sign_out() -> Response:
        response = see_other("/sign-in")
        response.delete_cookie(_cookie_name(service.monitor.config.server))
        return response

    return router


def _refusal(request: Request, server: ServerSettings) -> Response | None:
    path, query = request.scope["path"], request.scope["query_string"]
    if path in OPEN_PATHS:
        return None
    if "\0" in path or b"%00" in query:
        return problem(request, HTTPStatus.BAD_REQUEST, "The address holds a NUL character.")
    if reason := (_why_closed(request, server) if server.token is None else None) or _why_foreign(request, server):
        return problem(request, HTTPStatus.FORBIDDEN, reason)
    if server.token is None or path == "/sign-in":
        return None
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    cookie = request.cookies.get(_cookie_name(server), "")
    request.state.signed_in = _signer(server.token).validate(cookie, SESSION_SECONDS)
    if request.state.signed_in or (scheme.lower() == "bearer" and _matches(credentials, server.token)):
        return None
    if not is_api(request) and "text/html" in request.headers.get("accept", ""):
        back = (request.scope["raw_path"] + b"?" + query).decode("latin-1").rstrip("?")
        return see_other(f"/sign-in?{urlencode({'to': back if request.method == 'GET' else '/'})}")
    response = problem(request, HTTPStatus.UNAUTHORIZED, "Send the server's token as `Authorization: Bearer TOKEN`.")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _why_closed(request: Request, server: ServerSettings) -> str | None:
    """Without a token, only this machine is trusted."""
    if not is_loopback(server.host):
        return "This server listens beyond loopback, so its pages and API stay closed until server.token is set."
    # Another site can point its own name at 127.0.0.1, and a browser then lets it read what we send.
    name = re.sub(r":[0-9]+$", "", request.headers.get("host", "")).strip("[]").lower()
    if not is_loopback(name) and name != urlsplit(server.link_root).hostname:
        return "This server does not go by that name. Use localhost, or put the address in server.public_url."
    return None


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


def _matches(given: str, token: SecretStr) -> bool:
    return compare_digest(given.strip().encode(errors="replace"), token.get_secret_value().encode())


def _signer(token: SecretStr) -> TimestampSigner:
    """Keyed by the token, so a session holds on every replica and ends when the token changes."""
    return TimestampSigner(token.get_secret_value(), salt="rag-monitor session", digest_method=sha256)


def _cookie_name(server: ServerSettings) -> str:
    # Browsers share cookies between the ports of a host.
    return f"rag_monitor_{server.port}"
