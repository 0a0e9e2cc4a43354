"""An endpoint's requests, authorized as a cloud identity."""

import httpx

from monitor.endpoints.errors import EndpointError
from monitor.endpoints.redaction import Redactor
from monitor.identity.settings import IdentitySettings
from monitor.identity.signing import Identity, IdentityError


class IdentityHeaders:
    def __init__(self, settings: IdentitySettings, redactor: Redactor) -> None:
        self._identity, self._redactor = Identity(settings, {}), redactor
        self.forget = self._identity.forget

    async def authorize(self, request: httpx.Request) -> None:
        try:
            headers = await self._identity.headers(request.method, str(request.url), request.content)
        except IdentityError as error:
            raise EndpointError(str(error), "check endpoint.identity", retryable=error.retryable) from None
        request.headers.update(headers)
        # A signature is good for one request, and is no secret worth searching every answer for.
        if secret := headers.get("X-Amz-Security-Token") or headers["Authorization"].partition("Bearer ")[2]:
            self._redactor.add(secret)
