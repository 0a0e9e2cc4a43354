"""Each provider's own library, which finds credentials and renews them. All calls block, and imports are slow."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from monitor.identity.settings import IdentitySettings

_SECONDS = 10
_AWS_REGION = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws|on\.aws)$")
_AWS_SERVICES = {"execute-api": "execute-api", "lambda-url": "lambda"}


@dataclass(frozen=True)
class Unsigned:
    method: str
    url: str
    body: bytes


Signer = Callable[[Unsigned], Mapping[str, str]]
"""Gives the headers that authorize a request."""


def entra_tokens(settings: IdentitySettings, scope: str) -> Callable[[], str]:
    from azure.identity import ClientSecretCredential, DefaultAzureCredential

    options = {
        "authority": settings.authority,
        # Discovery would ask Microsoft's public cloud about the server that the user has named.
        "disable_instance_discovery": True,
        "connection_timeout": _SECONDS,
        "read_timeout": _SECONDS,
        "retry_total": 0,  # whoever asks has retries of its own
    }
    credential: ClientSecretCredential | DefaultAzureCredential
    if settings.tenant_id and settings.client_id and settings.client_secret:
        secret = settings.client_secret.get_secret_value()
        credential = ClientSecretCredential(settings.tenant_id, settings.client_id, secret, **options)
    else:
        names = ("managed_identity_client_id", "workload_identity_client_id") if settings.client_id else ()
        credential = DefaultAzureCredential(**options, **dict.fromkeys(names, settings.client_id))
    return lambda: credential.get_token_info(scope).token


def google_tokens(settings: IdentitySettings, scope: str, user: str | None) -> Callable[[], str]:
    import google.auth
    from google.auth.transport.requests import Request
    from google.oauth2 import credentials as of_user
    from google.oauth2 import service_account

    credentials: Any
    if settings.credentials_file is None:
        credentials, _ = google.auth.default(scopes=scope.split())
    elif "refresh_token" in (written := json.loads(settings.credentials_file.read_text(encoding="utf-8-sig"))):
        # It keeps the scopes that it was granted.
        credentials = of_user.Credentials.from_authorized_user_info(written)  # type: ignore[no-untyped-call]
    else:
        credentials = service_account.Credentials.from_service_account_info(  # type: ignore[no-untyped-call]
            written, scopes=scope.split()
        )
    if user and hasattr(credentials, "with_subject"):  # a service account has no mailbox, and acts for this user
        credentials = credentials.with_subject(user)

    def token() -> str:
        if not credentials.valid:
            credentials.refresh(partial(Request(), timeout=_SECONDS))
        return str(credentials.token)

    return token


def aws_signer(settings: IdentitySettings) -> Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import NoCredentialsError, NoRegionError
    from botocore.session import Session

    session = Session(profile=settings.profile)
    if (credentials := session.get_credentials()) is None:
        raise NoCredentialsError

    def sign(request: Unsigned) -> Mapping[str, str]:
        url = urlsplit(request.url)
        host = url.hostname or ""
        in_host = _AWS_REGION.search(host)
        if not (region := settings.region or (in_host and in_host[1]) or session.get_config_variable("region")):
            raise NoRegionError
        service = settings.service or next(filter(None, map(_AWS_SERVICES.get, host.split("."))), "bedrock")
        # Given apart, the query is signed in AWS's own encoding, whichever we sent.
        query = parse_qsl(url.query, keep_blank_values=True)
        signed = AWSRequest(request.method, url._replace(query="").geturl(), data=request.body, params=query)
        SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(signed)
        return dict(signed.headers)

    return sign
