"""An `identity` section."""

from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.domain.network import origin_of
from monitor.domain.settings import AsciiSecret, ConfigPath, Section

Provider = Literal["entra", "google", "aws"]

_OWN_KEYS: dict[Provider, set[str]] = {
    "entra": {"scope", "tenant_id", "client_id", "client_secret", "authority"},
    "google": {"scope", "credentials_file"},
    "aws": {"region", "service", "profile"},
}
# Each is installed by the extra that has the provider's name.
_LIBRARIES: dict[Provider, str] = {"entra": "azure.identity", "google": "google.auth", "aws": "botocore"}


def _https(url: str) -> str:
    if origin_of(url)[0] != "https":
        raise ValueError("must start with https://")
    return url


class IdentitySettings(Section):
    """Whatever is left out is found as the provider's own tools find it, such as a pod's workload identity."""

    provider: Provider
    """Microsoft Entra, Google Cloud, or AWS with Signature Version 4."""
    scope: str | None = Field(default=None, min_length=1)
    """Entra and Google: what the token is for, where the default does not fit."""
    tenant_id: str | None = Field(default=None, pattern=r"^[A-Za-z0-9.-]+$")
    """Entra: the directory, with `client_secret`."""
    client_id: str | None = Field(default=None, min_length=1)
    """Entra: the application, or a user-assigned managed identity."""
    client_secret: AsciiSecret | None = Field(default=None, min_length=1)
    """Entra: the application's secret."""
    authority: Annotated[str, AfterValidator(_https)] | None = None
    """Entra: the sign-in server of a national cloud."""
    credentials_file: ConfigPath | None = None
    """Google: the JSON file of a service account's key, or of a user's refresh token."""
    region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """AWS: by default the one in the host name, or else the profile's."""
    service: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """AWS: the name to sign for. By default execute-api or lambda if the host name says so, or else bedrock."""
    profile: str | None = Field(default=None, min_length=1)
    """AWS: a profile of the shared configuration."""

    @model_validator(mode="after")
    def _fits_its_provider(self) -> Self:
        own = _OWN_KEYS[self.provider]
        if foreign := sorted(name for name, value in self if value is not None and name not in {"provider", *own}):
            raise ValueError(f"{foreign[0]} is not a setting of {self.provider}, which has {', '.join(sorted(own))}")
        if bool(self.client_secret) != bool(self.tenant_id) or (self.client_secret and not self.client_id):
            raise ValueError("tenant_id and client_secret go together, and need client_id")
        if not _is_installed(_LIBRARIES[self.provider]):
            raise ValueError(f"it needs an optional extra: pip install 'rag-monitor[{self.provider}]'")
        return self


def _is_installed(module: str) -> bool:
    return bool(find_spec(module.partition(".")[0]) and find_spec(module))


def _by_name(written: Any) -> Any:
    return {"provider": written} if isinstance(written, str) else written


IdentitySection = Annotated[
    IdentitySettings, BeforeValidator(_by_name, json_schema_input_type=IdentitySettings | Provider)
]
