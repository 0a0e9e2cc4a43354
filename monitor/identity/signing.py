"""Authorizing requests as a cloud identity, with errors that hold no secret."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Mapping

from monitor.domain.network import causes
from monitor.identity import providers
from monitor.identity.providers import Signer, Unsigned
from monitor.identity.settings import IdentitySettings

# The scopes of each provider's model service and mail server.
MODELS = {
    "entra": "https://cognitiveservices.azure.com/.default",
    "google": "https://www.googleapis.com/auth/cloud-platform",
}
MAIL = {"entra": "https://outlook.office365.com/.default", "google": "https://mail.google.com/"}

_NAMES = {"entra": "Entra", "google": "Google", "aws": "AWS"}
_REST_SECONDS = 30
# The libraries quote what the server said, which may echo a secret. So only its codes are passed on.
_CODES = re.compile(
    r"\bAADSTS\d{4,8}\b|\b(?:invalid|unauthorized|access)_(?:client|grant|scope|request|denied)\b"
    r"|(?<=An error occurred \()[A-Za-z]{1,40}(?=\))"
)
# By its words, since a chain of credentials keeps nothing else of an error.
_AWAY = re.compile(
    r"establish a new connection|Failed to resolve|timed out|Connection (aborted|reset)|Could not connect"
    r"|temporarily_unavailable|HTTP Error: 5\d\d|Throttling|ServiceUnavailable"
)
_QUOTING_LOGGERS = ("azure.identity", "msal", "botocore.credentials")


class IdentityError(Exception):
    def __init__(self, happened: str, *, retryable: bool) -> None:
        super().__init__(happened)
        self.retryable = retryable


class Identity:
    """Nothing is imported or fetched until the first request. `user` is the mailbox, where the scopes are `MAIL`."""

    def __init__(self, settings: IdentitySettings, scopes: Mapping[str, str], user: str | None = None) -> None:
        self._settings, self._user = settings, user
        self._scope = settings.scope or scopes.get(settings.provider, "")
        self._signer: Signer | None = None
        self._last = ""  # the Authorization header
        self._refusal: tuple[float, str] | None = None
        self._turn = asyncio.Lock()  # so that callers do not each hold a thread while one fetches a token
        self._in_use = threading.Lock()  # a thread goes on after its caller is cancelled

    async def headers(self, method: str, url: str, body: bytes) -> Mapping[str, str]:
        """Raises IdentityError."""
        async with self._turn:
            # Trying a wrong secret for every request could lock the account.
            if self._refusal and time.monotonic() < self._refusal[0]:
                raise IdentityError(self._refusal[1], retryable=False)
            try:
                headers = await asyncio.to_thread(self._sign, Unsigned(method, url, body))
            except Exception as error:  # three libraries, and theirs, each with errors of its own
                fault = self._described(error)
                self._refusal = None if fault.retryable else (time.monotonic() + _REST_SECONDS, str(fault))
                raise fault from None
        return headers

    async def token(self) -> str:
        return (await self.headers("GET", "", b""))["Authorization"].removeprefix("Bearer ")

    def forget(self, authorization: str | None) -> None:
        """Drop a token that was refused before it expired, unless another request has already replaced it."""
        if authorization == self._last:
            self._signer = None

    def _sign(self, request: Unsigned) -> Mapping[str, str]:
        with self._in_use:
            signer = self._signer = self._signer or self._new_signer()
            headers = signer(request)
            self._last = headers["Authorization"]
            return headers

    def _new_signer(self) -> Signer:
        settings = self._settings
        for name in _QUOTING_LOGGERS:
            logging.getLogger(name).setLevel(logging.CRITICAL)
        if settings.provider == "aws":
            return providers.aws_signer(settings)
        if settings.provider == "entra":
            token = providers.entra_tokens(settings, self._scope)
        else:
            token = providers.google_tokens(settings, self._scope, self._user)
        return lambda _: {"Authorization": f"Bearer {token()}"}

    def _described(self, error: Exception) -> IdentityError:
        chain, name = list(causes(error)), _NAMES[self._settings.provider]
        said = " ".join(map(str, chain))
        if "CERTIFICATE_VERIFY_FAILED" in said:
            return IdentityError(f"The certificate of {name}'s token server is not trusted", retryable=False)
        statuses = (getattr(getattr(each, "response", None), "status_code", None) or 0 for each in chain)
        if (
            any(status == 429 or status >= 500 for status in statuses)
            or getattr(error, "retryable", False)
            or _AWAY.search(said)
        ):
            return IdentityError(f"{name}'s token server is busy or cannot be reached", retryable=True)
        codes = ", ".join(dict.fromkeys(_CODES.findall(said))) or type(error).__name__
        return IdentityError(f"{name} gave no credentials ({codes})", retryable=False)
