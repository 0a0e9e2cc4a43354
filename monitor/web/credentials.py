"""The token, and the sessions that signing in with it begins."""

import time
from datetime import timedelta
from hashlib import sha256
from hmac import compare_digest
from http import HTTPStatus

from fastapi import HTTPException, Request, Response
from itsdangerous import TimestampSigner

from monitor.store import secrets
from monitor.web.login_limit import LoginLimit
from monitor.web.prefix import prefix
from monitor.web.rendering import duration
from monitor.web.service import Service

SESSION_SECONDS = int(timedelta(days=14).total_seconds())
# Too long to guess. Behind a proxy all callers share an address, so a limit would only let one lock out the rest.
_UNGUESSABLE_LENGTH = 32


class Credentials:
    def __init__(self, service: Service) -> None:
        self._service, self._limit = service, LoginLimit()
        # Were the token its only key, a cookie would be a way to try tokens that no limit counts.
        with service.monitor.database.write() as connection:
            self._salt = secrets.shared(connection, "session salt")

    def is_token(self, request: Request, given: str) -> bool:
        """Past the limit on guesses, refuses the request without looking."""
        address, now, given = request.client.host if request.client else "", time.monotonic(), given.strip()
        if not given:
            return False
        if len(self._token) < _UNGUESSABLE_LENGTH and (wait := self._limit.seconds_to_wait(address, now)):
            detail = f"Too many wrong tokens came from your address. Try again in {duration(wait)}."
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail, {"Retry-After": str(wait)})
        if not (is_right := compare_digest(given.encode(errors="replace"), self._token)):
            self._limit.count(address, given, now)
        return is_right

    def has_session(self, request: Request) -> bool:
        return self._signer.validate(request.cookies.get(self._cookie, ""), SESSION_SECONDS)

    def begin_session(self, request: Request, response: Response) -> None:
        response.set_cookie(
            self._cookie,
            self._signer.sign("in").decode(),
            max_age=SESSION_SECONDS,
            path=prefix(request) or "/",
            httponly=True,
            samesite="lax",  # under `strict`, every link in an alert would ask for the token again
            secure=request.headers.get("origin", "").startswith("https:"),
        )

    def end_session(self, request: Request, response: Response) -> None:
        response.delete_cookie(self._cookie, prefix(request) or "/")

    @property
    def _token(self) -> bytes:
        token = self._service.monitor.config.server.token
        return token.get_secret_value().encode() if token else b""

    @property
    def _signer(self) -> TimestampSigner:
        """A session holds on every replica, and ends when the token changes."""
        return TimestampSigner(self._token, salt=self._salt, digest_method=sha256)

    @property
    def _cookie(self) -> str:
        # Browsers share cookies between the ports of a host.
        return f"rag_monitor_{self._service.monitor.config.server.port}"
