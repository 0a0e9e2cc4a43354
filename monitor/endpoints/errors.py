"""Why a question went unanswered, in words that say what to mend."""

import socket
import ssl
from dataclasses import dataclass
from typing import Any

import httpx

from monitor.domain import network

_RETRYABLE_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504, 529})
_TURNED_AWAY_STATUSES = frozenset({401, 425, 429})  # not 503, which a proxy also sends when the service hangs up
_ADVICE = {
    400: "check endpoint.body",
    401: "check the credentials in endpoint.headers, endpoint.oauth or endpoint.identity",
    403: "check the credentials in endpoint.headers, endpoint.oauth or endpoint.identity, and what they may do",
    404: "check the path of endpoint.url",
    405: "check endpoint.method and endpoint.url",
    407: "check the credentials in endpoint.proxy",
    415: "check endpoint.body and endpoint.headers",
    422: "check endpoint.body",
    429: "lower endpoint.concurrency, set endpoint.requests_per_second, or raise its quota",
}


@dataclass(eq=False, repr=False)
class EndpointError(Exception):
    happened: str
    advice: str
    said: Any = None  # the server's own account, which is scrubbed before anyone sees it
    status: int | None = None
    retryable: bool = False
    no_reply: bool = False  # nobody answered at all
    unsent: bool = False
    retry_after: float | None = None

    @property
    def may_have_been_processed(self) -> bool:
        return not (self.unsent or self.status in _TURNED_AWAY_STATUSES)


def from_status(response: httpx.Response, said: Any) -> EndpointError:
    status = response.status_code
    return EndpointError(
        f"The endpoint answered HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip(),
        _ADVICE.get(status, "see the service's logs"),
        said=said,
        status=status,
        retryable=status in _RETRYABLE_STATUSES,
        retry_after=network.retry_after(response.headers),
    )


def from_transport(error: Exception, *, who: str = "the endpoint", key: str = "endpoint.url") -> EndpointError:
    """The error's own text is never used: it may quote the URL or a header."""
    causes = list(network.causes(error))
    if untrusted := next((cause for cause in causes if isinstance(cause, ssl.SSLCertVerificationError)), None):
        happened = f"The certificate of {who} is not trusted ({untrusted.verify_message.rstrip('.')})"
        return EndpointError(happened, "renew it, or set endpoint.ca_file for a private CA", no_reply=True)
    if any(type(cause) is ssl.SSLError for cause in causes):
        advice = f"check that {key} should be https, and whether it needs endpoint.client_cert"
        return EndpointError(f"TLS with {who} failed", advice, no_reply=True)
    if any(isinstance(cause, socket.gaierror) for cause in causes):
        return EndpointError(
            f"The host name of {who} was not found", f"check {key} and DNS", retryable=True, no_reply=True, unsent=True
        )
    match error:
        case httpx.ProxyError():
            return EndpointError(
                f"The proxy refused to reach {who}", "check endpoint.proxy or HTTPS_PROXY", no_reply=True
            )
        case httpx.ConnectError() | httpx.ConnectTimeout():
            advice = f"check that it is running, and the host and port of {key}"
            return EndpointError(f"Could not connect to {who}", advice, retryable=True, no_reply=True, unsent=True)
        case httpx.DecodingError():
            return EndpointError(f"The reply of {who} could not be decompressed", "see the service's logs")
        case httpx.LocalProtocolError() | httpx.InvalidURL() | httpx.UnsupportedProtocol() | UnicodeError():
            return EndpointError(f"The request to {who} could not be written", f"check {key} and endpoint.headers")
    # Under TLS 1.3 a server that misses a client certificate just hangs up.
    advice = "see the service's logs, or set endpoint.client_cert if it needs one"
    return EndpointError(f"The connection to {who} broke before the reply was complete", advice, retryable=True)
