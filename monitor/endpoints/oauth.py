"""Bearer tokens by the OAuth2 client credentials grant."""

import asyncio
import math
import time
from base64 import b64encode
from urllib.parse import quote_plus

import httpx

from monitor.endpoints import faults
from monitor.endpoints.connections import Connections
from monitor.endpoints.faults import Fault
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.replies import complaint_in
from monitor.endpoints.settings import OAuthSettings


def basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


class Tokens:
    def __init__(self, settings: OAuthSettings, connections: Connections, redactor: Redactor) -> None:
        self._settings, self._connections, self._redactor = settings, connections, redactor
        self._lock = asyncio.Lock()
        self._header = ""
        self._good_until = -math.inf
        self._refusal: Fault | None = None

    async def header(self) -> str:
        async with self._lock:
            if self._refusal:  # Trying a wrong secret for every question could lock the account.
                raise self._refusal.with_traceback(None)
            if time.monotonic() >= self._good_until:
                await self._fetch()
            return self._header

    def forget(self, header: str | None) -> None:
        """Drop a token that the endpoint refused, unless another question already replaced it."""
        if header == self._header:
            self._good_until = -math.inf

    async def _fetch(self) -> None:
        settings = self._settings
        secret = settings.client_secret.get_secret_value()
        form = {"grant_type": "client_credentials", "scope": settings.scope, "audience": settings.audience}
        headers = {"Accept": "application/json"}
        if settings.send_in == "body":
            form |= {"client_id": settings.client_id, "client_secret": secret}
        else:
            headers["Authorization"] = basic(quote_plus(settings.client_id), quote_plus(secret))
            self._redactor.add(headers["Authorization"])
        data = {name: value for name, value in form.items() if value}
        try:
            request = httpx.Request("POST", settings.token_url.get_secret_value(), data=data, headers=headers)
            async with self._connections.send(request) as response:
                reply = await complaint_in(response)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise faults.from_transport(error, who="the token server", key="endpoint.oauth.token_url") from None
        token = reply.get("access_token") if response.is_success and isinstance(reply, dict) else None
        if not (isinstance(token, str) and token):
            passing = faults.from_status(response, None).passing
            happened = f"The token server gave no token (HTTP {response.status_code})"
            said = reply if isinstance(reply, dict) else None
            fault = Fault(happened, "check endpoint.oauth, including send_in", said=said, passing=passing)
            self._refusal = None if passing else fault
            raise fault
        self._header = f"Bearer {token}"
        self._redactor.add(token)
        lifetime = str(reply.get("expires_in"))
        seconds = float(lifetime) if lifetime.replace(".", "", 1).isdecimal() else math.inf
        self._good_until = time.monotonic() + 0.9 * seconds
