"""Bearer tokens by the OAuth2 client credentials grant."""

import asyncio
import math
import time

import httpx

from monitor.endpoints import errors
from monitor.endpoints.connections import Connections
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.replies import complaint_in
from monitor.endpoints.settings import OAuthSettings

_HEADERS = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}


class OAuthTokens:
    def __init__(self, settings: OAuthSettings, connections: Connections, redactor: Redactor) -> None:
        self._settings, self._connections, self._redactor = settings, connections, redactor
        self._lock = asyncio.Lock()
        self._header = ""
        self._good_until = -math.inf
        self._refusal: EndpointError | None = None

    async def authorize(self, request: httpx.Request) -> None:
        async with self._lock:
            if self._refusal:  # Trying a wrong secret for every question could lock the account.
                raise self._refusal.with_traceback(None)
            if time.monotonic() >= self._good_until:
                await self._fetch()
            request.headers["Authorization"] = self._header

    def forget(self, header: str | None) -> None:
        """Drop a token that the endpoint refused, unless another question already replaced it."""
        if header == self._header:
            self._good_until = -math.inf

    async def _fetch(self) -> None:
        try:
            async with self._connections.send(self._token_request()) as response:
                reply = await complaint_in(response)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise errors.from_transport(error, who="the token server", key="endpoint.oauth.token_url") from None
        token = reply.get("access_token") if response.is_success and isinstance(reply, dict) else None
        if not (isinstance(token, str) and token):
            retryable = errors.from_status(response, None).retryable
            happened = f"The token server gave no token (HTTP {response.status_code})"
            said = reply if isinstance(reply, dict) else None
            fault = EndpointError(happened, "check endpoint.oauth, including send_in", said=said, retryable=retryable)
            self._refusal = None if retryable else fault
            raise fault
        self._header = f"Bearer {token}"
        self._redactor.add(token)
        # Authlib's own OAuth2Token never renews for an `expires_in` of 0, and raises on "3599.5".
        lifetime = str(reply.get("expires_in"))
        seconds = float(lifetime) if lifetime.replace(".", "", 1).isdecimal() else math.inf
        self._good_until = time.monotonic() + 0.9 * seconds

    def _token_request(self) -> httpx.Request:
        from authlib.oauth2 import ClientAuth  # slow to import, and seldom needed
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        settings = self._settings
        method = "client_secret_post" if settings.send_in == "body" else "client_secret_basic"
        form = prepare_token_request("client_credentials", scope=settings.scope, audience=settings.audience)
        auth = ClientAuth(settings.client_id, settings.client_secret.get_secret_value(), method)
        url, headers, form = auth.prepare("POST", settings.token_url.get_secret_value(), _HEADERS.copy(), form)
        self._redactor.add(headers.get("Authorization", ""))
        return httpx.Request("POST", url, headers=headers, content=form)
