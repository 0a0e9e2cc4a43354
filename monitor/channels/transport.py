"""One attempt to reach a service, with its failure told in words that hold no secret."""

import asyncio
import json
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

import httpx
from pydantic import SecretStr

from monitor.channels.wording import Notice, word
from monitor.domain.alerts import DeliveryError, Message
from monitor.domain.network import causes, is_loopback, retry_after

DEADLINE_SECONDS = 20.0
MAX_RETRY_AFTER_SECONDS = 3600

Json = dict[str, object]

_RETRYABLE = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_PEEKED_BYTES = 64
_HINTS = {
    400: "it refused the request; check the URL or key",
    401: "check the credentials",
    403: "the URL or credentials may have been revoked",
    404: "the URL is wrong or was revoked",
    410: "the channel or URL is gone",
    429: "too many messages",
}


def encode(body: object) -> bytes:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def fit(message: Message, layout: Callable[[Notice], Json], max_bytes: int) -> Json:
    """Lay the message out, shortening what it quotes until the service will take it."""
    for room in (1, 0.7, 0.5, 0.25, 0.1, 0):
        if len(encode(body := layout(word(message, room)))) <= max_bytes:
            break
    return body


def trust(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
    except OSError:
        raise DeliveryError(f"ca_file {ca_file} cannot be read as PEM certificates", retryable=True) from None


def unreachable(service: str, error: BaseException) -> DeliveryError:
    """The error's own text may quote the URL, which is the credential, so only its type is used."""
    reason = type(error).__name__
    for cause in causes(error):
        match cause:
            case ssl.SSLCertVerificationError():
                reason = f"its certificate is not trusted ({cause.verify_message}); for a private CA, set ca_file"
            case TimeoutError():
                reason = "no answer in time"
            case ConnectionRefusedError():
                reason = "connection refused"
            case socket.gaierror():
                reason = "its host name was not found"
            case _:
                continue
        break
    return DeliveryError(f"{service} could not be reached: {reason}", retryable=True)


@dataclass(frozen=True)
class HttpDestination:
    """Messages are rare, so each gets a new connection and the CA file as it is now. Redirects are not followed."""

    name: str
    url: SecretStr
    ca_file: Path | None = None
    headers: Mapping[str, SecretStr] = field(default_factory=dict)
    deadline_seconds: float = DEADLINE_SECONDS

    async def post(self, body: object, path: str = "") -> None:
        await self._request("POST", path, encode(body))

    async def get(self, path: str = "") -> None:
        await self._request("GET", path, None)

    async def peek(self, path: str, query: Mapping[str, str]) -> bytes:
        """The first bytes of the reply."""
        return await self._request("GET", path, None, query, read=_PEEKED_BYTES)

    async def _request(
        self, method: str, path: str, body: bytes | None, query: Mapping[str, str] | None = None, *, read: int = 0
    ) -> bytes:
        headers = httpx.Headers({"User-Agent": "rag-monitor"} | ({"Content-Type": "application/json"} if body else {}))
        headers.update({name: value.get_secret_value() for name, value in self.headers.items()})
        try:
            url = httpx.URL(self.url.get_secret_value())
            if path:
                url = url.copy_with(path=url.path.rstrip("/") + path)
            if query:
                url = url.copy_merge_params(query)
            async with (
                asyncio.timeout(self.deadline_seconds),
                self._client(url) as client,
                # The reply's body is never read whole, nor quoted: it may be endless, or echo a secret.
                client.stream(method, url, content=body, headers=headers) as response,
            ):
                start = await anext(response.aiter_bytes(read), b"") if read else b""
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise unreachable(self.name, error) from None
        if not response.is_success:
            raise self._refusal(response)
        return start

    def _client(self, url: httpx.URL) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(verify=trust(self.ca_file), timeout=None, trust_env=not is_loopback(url.host))
        except (ImportError, ValueError):  # its text would quote the proxy's address
            reason = f"{self.name} could not be reached: the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is unusable"
            raise DeliveryError(reason, retryable=True) from None

    def _refusal(self, response: httpx.Response) -> DeliveryError:
        status, wait = response.status_code, retry_after(response.headers)
        hint = "redirects are not followed; give the final URL" if response.is_redirect else _HINTS.get(status)
        return DeliveryError(
            f"{self.name} answered {status}" + (f": {hint}" if hint else ""),
            retryable=response.is_server_error or status in _RETRYABLE,
            retry_after_seconds=None if wait is None else min(wait, MAX_RETRY_AFTER_SECONDS),
        )


@dataclass(frozen=True)
class JsonChannel:
    """A channel that keeps no state: each message is one POST."""

    destination: HttpDestination
    payload: Callable[[Message], Json]

    async def send(self, message: Message) -> None:
        await self.destination.post(self.payload(message))
