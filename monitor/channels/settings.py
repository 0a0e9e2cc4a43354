"""The `alerts` section: the channels, and which messages each one gets."""

import re
from collections.abc import Collection
from email.utils import getaddresses
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.alerts import Message
from monitor.domain.digest import digest
from monitor.domain.network import origin_of
from monitor.domain.settings import AsciiSecret, ConfigPath, Section
from monitor.identity.settings import IdentitySection

_RANK = {Severity.INFO: 0, Severity.WARNING: 1, Severity.CRITICAL: 2}
_LONGEST_ADDRESS = 400  # with its name. Python's parser runs out of stack on some longer ones
_FILTERS = {"targets", "kinds", "min_severity"}


def _filled(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value():
        raise ValueError("must be one line of ASCII text, and not empty")
    return secret


def _http_url(secret: SecretStr) -> SecretStr:
    origin_of(url := secret.get_secret_value())
    if " " in url:
        raise ValueError("must hold no space")
    return secret


def _one_address(text: str) -> str:
    found = getaddresses([text]) if len(text) <= _LONGEST_ADDRESS else []
    if not (text.isprintable() and len(found) == 1 and re.fullmatch(r"[\w.!#$%&'*+/=^`{|}~-]+@[\w.-]+", found[0][1])):
        raise ValueError("must be one address, like oncall@example.com; write several as a list")
    return text


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError("there is no such file")
    return path


def _not_empty(items: tuple[object, ...]) -> tuple[object, ...]:
    if not items:
        raise ValueError("must list at least 1 item")
    return items


def one_or_more(item: Any) -> BeforeValidator:
    """Let a lone item stand for a list of one. A union would do, but would report each mistake twice."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else () if value is None else [value],
        json_schema_input_type=item | list[item],
    )


Token = Annotated[AsciiSecret, AfterValidator(_filled)]
SecretUrl = Annotated[Token, AfterValidator(_http_url)]
Address = Annotated[str, AfterValidator(_one_address)]
Headers = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")], Token]


class ChannelSettings(Section):
    """What every channel takes."""

    name: str | None = Field(default=None, pattern=r"^[\w.-]{1,40}$")
    """Tells this channel from others of its type in logs and in the queue."""
    targets: Annotated[tuple[str, ...], AfterValidator(_not_empty), one_or_more(str)] | None = None
    """Send only alerts about these targets."""
    kinds: Annotated[tuple[Kind, ...], AfterValidator(_not_empty), one_or_more(Kind)] | None = None
    """Send only these kinds of alert."""
    min_severity: Severity = Severity.INFO
    """Send only alerts at least this severe."""
    ca_file: Annotated[ConfigPath, AfterValidator(_existing)] | None = None
    """PEM certificates to trust in place of the public authorities."""

    @property
    def destination(self) -> object:
        """What tells apart two unnamed channels of a type. No password goes in: a digest of one could be guessed."""
        raise NotImplementedError

    def wants(self, message: Message) -> bool:
        return (
            (self.targets is None or message.target in self.targets)
            and (self.kinds is None or message.finding.kind in self.kinds)
            and _RANK[message.severity] >= _RANK[self.min_severity]
        )


def _without_login(url: SecretStr) -> object:
    parts = urlsplit(url.get_secret_value())
    return parts.hostname, parts.port, parts.path, parts.query


class ChatSettings(ChannelSettings):
    """A Slack or Teams channel."""

    webhook_url: SecretUrl
    """The URL of a Slack incoming webhook, or of a Teams workflow."""

    @property
    def destination(self) -> object:
        return _without_login(self.webhook_url)

    @field_validator("webhook_url")
    @classmethod
    def _is_a_webhook(cls, url: SecretStr) -> SecretStr:
        # The Web API answers 200 to a message that it did not post, so the alert would count as sent.
        if re.match(r"https?://([\w-]+\.)*slack\.com/api/", url.get_secret_value(), re.IGNORECASE):
            raise ValueError("must be an incoming webhook (https://hooks.slack.com/services/...), not Slack's Web API")
        return url


class EmailSettings(ChannelSettings):
    """An SMTP server and the people to write to."""

    host: str = Field(pattern=r"^[\w.:-]+$")
    """The SMTP server."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """By default 587 for `starttls`, 465 for `tls` and 25 for `none`."""
    security: Literal["starttls", "tls", "none"] | None = None
    """By default `tls` on port 465 and `starttls` on any other. The certificate is always verified."""
    username: str | None = None
    """The login, if the server wants one."""
    password: SecretStr | None = None
    """The password of the login."""
    identity: IdentitySection | None = None
    """In place of the password: entra for Microsoft 365, or google for Gmail. `username` is the mailbox."""
    sender: Address = Field(alias="from")
    """The sender's address, with or without a name."""
    to: Annotated[tuple[Address, ...], AfterValidator(_not_empty), one_or_more(Address)]
    """The recipients."""

    @property
    def destination(self) -> object:
        return self.host, self.port, sorted(self.to)

    @model_validator(mode="after")
    def _login_is_whole_and_encrypted(self) -> Self:
        if self.identity and (self.password or self.identity.provider == "aws"):
            raise ValueError("identity is entra or google, and takes the place of password")
        if (self.username is None) != (self.password is None and self.identity is None):
            raise ValueError("give both username and password (or identity), or neither")
        if self.username is not None and self.security == "none":
            raise ValueError("security: none would send the password unencrypted; use starttls or tls")
        return self


class WebhookSettings(ChannelSettings):
    """Any service that takes JSON."""

    url: SecretUrl
    """Where to post. A `user:password@` in it is sent as basic authentication."""
    headers: Headers = Field(default_factory=dict)
    """Sent with each request, for instance `Authorization`."""

    @property
    def destination(self) -> object:
        return _without_login(self.url)


class AlertmanagerSettings(WebhookSettings):
    """One Alertmanager, by its base URL. List each member of a cluster."""

    labels: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str] = Field(default_factory=dict)
    """Added to each alert, for Alertmanager's own routing."""
    expire_after_days: float | None = Field(default=None, gt=0, le=400)
    """How long an alert stays firing with no word from us. By default the longer of 8 days and two runs."""


class PagerDutySettings(ChannelSettings):
    """A PagerDuty service, through the Events API v2."""

    routing_key: Token
    """The service's integration key."""
    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    """For accounts in the EU, `https://events.eu.pagerduty.com/v2/enqueue`."""
    min_severity: Severity = Severity.CRITICAL
    """Page only for alerts at least this severe."""

    @property
    def destination(self) -> object:
        return self.routing_key.get_secret_value()


class AlertSettings(Section):
    """Where alerts go. Each type of channel takes one mapping or a list of them."""

    slack: Annotated[tuple[ChatSettings, ...], one_or_more(ChatSettings)] = ()
    """Slack incoming webhooks."""
    email: Annotated[tuple[EmailSettings, ...], one_or_more(EmailSettings)] = ()
    """Mail, as text and HTML."""
    teams: Annotated[tuple[ChatSettings, ...], one_or_more(ChatSettings)] = ()
    """Microsoft Teams workflows."""
    pagerduty: Annotated[tuple[PagerDutySettings, ...], one_or_more(PagerDutySettings)] = ()
    """PagerDuty services."""
    alertmanager: Annotated[tuple[AlertmanagerSettings, ...], one_or_more(AlertmanagerSettings)] = ()
    """Prometheus Alertmanagers."""
    webhook: Annotated[tuple[WebhookSettings, ...], one_or_more(WebhookSettings)] = ()
    """Services that take the alert as JSON."""
    severities: dict[Kind, Severity] = Field(default_factory=dict)
    """Overrides the default severity of a kind of alert."""
    heartbeat_url: SecretUrl | None = None
    """Fetched after each good run, so that a dead man's switch notices when the monitor stops."""

    def severity_of(self, kind: Kind) -> Severity:
        return self.severities.get(kind, kind.traits.severity)

    def routes(self, message: Message) -> list[str]:
        """The names of the channels that should get the message."""
        return list(dict.fromkeys(name for name, channel in self.named_channels() if channel.wants(message)))

    def named_channels(self) -> list[tuple[str, ChannelSettings]]:
        """Each entry with its name: `slack`, or `slack:NAME`. Entries that differ only in their filters share one.

        Queued messages are addressed by name, so no name depends on a place in a list.
        """
        named = []
        for channel_type, entries in self:
            for entry in entries if isinstance(entries, tuple) else ():
                suffix = entry.name or (digest(entry.destination)[:8] if len(entries) > 1 else None)
                named.append((f"{channel_type}:{suffix}" if suffix else channel_type, entry))
        return named

    def require_known_targets(self, known: Collection[str]) -> None:
        """Raise ValueError for a misspelt target in a filter, which would drop its alerts in silence."""
        for name, channel in self.named_channels():
            for number, target in enumerate(channel.targets or (), 1):
                if target not in known:
                    raise ValueError(f"alerts.{name}.targets: entry {number} is not the name of a target")

    @model_validator(mode="after")
    def _a_name_means_one_channel(self) -> Self:
        seen: dict[str, object] = {}
        for name, channel in self.named_channels():
            connection = {key: value for key, value in channel if key not in _FILTERS}
            if seen.setdefault(name, connection) != connection:
                raise ValueError(f"two different channels are called {name}; give each a `name` of its own")
        return self
