"""Serving under the path of `server.public_url`.

A proxy may or may not strip that path, and then looks like any direct caller. So a request is taken with or without it,
and every address that we give out has it.
"""

import re
from urllib.parse import quote, unquote, urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.web.service import Service

# Browsers read //host and /\host as another site, and drop tabs and line breaks before they look.
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class UnderPrefix:
    """Sets `root_path`, and puts it before the path of each request and each `Location`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start" and "location" in (headers := MutableHeaders(scope=message)):
                headers["location"] = quote(scope["root_path"]) + headers["location"]
            await send(message)

        if scope["type"] == "http":
            root, path = unquote(urlsplit(self._service.monitor.config.server.link_root).path), scope["path"]
            path = path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path
            # The router's own redirect for a closing slash would name our host and scheme, not the proxy's.
            scope.update(root_path=root, path=root + (path.rstrip("/") or "/"))
        await self._app(scope, receive, with_prefix)


def prefix(request: Request) -> str:
    """As written in an address. Empty without one."""
    return quote(str(request.scope["root_path"]))


def own_path(request: Request) -> str:
    """The path as our routes name it."""
    return str(request.scope["path"]).removeprefix(request.scope["root_path"])
