"""Connections: TLS, proxies, and one small pool for each question in flight."""

import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path

import httpx

from monitor.domain.network import is_loopback
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.settings import EndpointSettings

_CONNECT_SECONDS = 5


class Connections:
    """An httpx pool scans all its connections for each request, so many pools of one are far cheaper than one of many.

    Transports are used without a client, which would keep cookies (and so a conversation) and log each URL.
    """

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._idle: dict[tuple[str, bytes], list[httpx.AsyncHTTPTransport]] = {}
        self._opened: list[httpx.AsyncHTTPTransport] = []

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
        idle = self._idle.setdefault((request.url.scheme, request.url.netloc), [])
        transport = idle.pop() if idle else self._open(request.url)
        try:
            response = await transport.handle_async_request(request)
            response.request = request
            try:
                yield response
            finally:
                await response.aclose()
        finally:
            idle.append(transport)

    def _open(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        settings = self._settings
        files = settings.ca_file, settings.client_cert, settings.client_key
        try:
            context = _tls(*files, versions=tuple(file.stat().st_mtime_ns for file in files if file))
        except OSError as error:
            what = f"{error.filename} cannot be read" if error.filename else "A certificate or key cannot be used"
            advice = (
                "endpoint.ca_file, client_cert and client_key must be PEM files, the key matching and not encrypted"
            )
            raise EndpointError(what, advice, no_reply=True) from None
        try:
            address = settings.proxy.get_secret_value() if settings.proxy else _proxy_in_environment(url)
            secure = address is not None and address.startswith("https:")
            proxy = httpx.Proxy(address, ssl_context=context if secure else None) if address else None
            self._opened.append(httpx.AsyncHTTPTransport(verify=context, proxy=proxy))
        except (ValueError, ImportError, httpx.InvalidURL):
            advice = "endpoint.proxy, HTTPS_PROXY and HTTP_PROXY must be http:// or https:// addresses"
            raise EndpointError("The proxy cannot be used", advice, no_reply=True) from None
        return self._opened[-1]

    async def close(self) -> None:
        self._idle.clear()
        while self._opened:
            await self._opened.pop().aclose()


@lru_cache(maxsize=256)
def _tls(ca: Path | None, cert: Path | None, key: Path | None, *, versions: tuple[int, ...]) -> ssl.SSLContext:
    """Slow to build, so shared by all targets until a file is replaced."""
    context = httpx.create_ssl_context()
    if ca:
        context.load_verify_locations(ca)
    if cert:
        context.load_cert_chain(cert, key, password="")  # With none, OpenSSL would ask at the terminal.
    return context


def _proxy_in_environment(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return address if "://" in address else f"http://{address}"
