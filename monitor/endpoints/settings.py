"""A target's `endpoint` section."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.domain.cases import Case
from monitor.domain.conversations import opening_of
from monitor.domain.errors import InputError
from monitor.domain.network import origin_of
from monitor.domain.settings import ConfigPath, Section, WebAddress
from monitor.domain.text import counted, short
from monitor.endpoints import paths
from monitor.endpoints.presets import PresetName, require_retrieval, with_preset, with_session
from monitor.endpoints.template import CARRY_THE_HISTORY, CARRY_THE_QUESTION, PLACEHOLDERS, placeholders_in, revealed
from monitor.identity.settings import IdentitySection

SECRET_NAME = re.compile(
    r"(auth(orization)?|(api|access|secret|subscription|functions)[-_]?key|token|secret|passw(or)?d|credentials?|jwt"
    r"|signature|^(key|code|sig))$",
    re.IGNORECASE,
)
"""Matches a header or query parameter, or a key of the body after a dot, that surely holds a credential."""

_DEFAULT_BODY: JsonValue = {"question": "{{question}}"}
USUAL_TOOL_CALLS = (
    "(choices[0] | not_null(message, delta).tool_calls)"  # OpenAI's chat
    " || not_null(response, @).output[?contains(type || '', '_call')]"  # and its Responses
    " || content[?contains(type || '', 'tool_')]"  # Anthropic's message
    " || ((type=='content_block_start' || delta.type=='input_json_delta') && @)"  # and its stream
    " || tool_calls"
)
SIGN_OF_TOOL_CALLS = re.compile("_call|tool_|content_block_start|input_json_delta")  # in any reply which that matches


def _header_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


def _one_line(value: SecretStr) -> SecretStr:
    if not (text := value.get_secret_value().strip()).isprintable():
        raise ValueError("a header's value must be one line of text")
    return SecretStr(text)


def _require_known_placeholders(template: Any) -> None:
    if placeholders_in(template).difference(PLACEHOLDERS):
        known = ", ".join(f"{{{{{name}}}}}" for name in PLACEHOLDERS)
        raise ValueError(f"unknown placeholder; use {known}")


def _always_or_never(value: object) -> object:
    return ("`true`" if value else None) if isinstance(value, bool) else value


def _jmespath(expression: str) -> str:
    paths.parse(expression)
    return expression


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[
    SecretStr, BeforeValidator(_header_text, json_schema_input_type=str | float | bool), AfterValidator(_one_line)
]
JmesPath = Annotated[str, Field(max_length=2000), AfterValidator(_jmespath)]


class OAuthSettings(Section):
    token_url: WebAddress
    """Where to get a token by the OAuth2 client credentials grant."""
    client_id: str
    """The client's id."""
    client_secret: SecretStr
    """The client's secret."""
    scope: str | None = None
    """Scopes, separated by spaces."""
    audience: str | None = None
    """The API the token is for, where the provider asks for it."""
    send_in: Literal["header", "body"] = "header"
    """Whether the id and secret go in a Basic header or in the form."""


def _on_same_server(path: str) -> str:
    if urlsplit(path).scheme or path.startswith("//") or placeholders_in(path):
        raise ValueError("must be a path on the endpoint's server, such as /sessions, with no placeholders")
    return path


class OpenSessionSettings(Section):
    path: Annotated[str, AfterValidator(_on_same_server)]
    """Where to POST, with the endpoint's headers: a path such as /sessions, or one relative to endpoint.url."""
    body: JsonValue = Field(default_factory=dict, repr=False)
    """JSON, which may hold the placeholders of endpoint.body."""
    id: JmesPath = "id"
    """JMESPath of the new session's id in the reply."""

    @field_validator("body")
    @classmethod
    def _knows_every_placeholder(cls, body: JsonValue) -> JsonValue:
        _require_known_placeholders(body)
        return body


class UsageSettings(Section):
    prompt_tokens: JmesPath | None = None
    """JMESPath of the number of tokens that the system's model read."""
    completion_tokens: JmesPath | None = None
    """JMESPath of the number of tokens that it wrote."""
    cost: JmesPath | None = None
    """JMESPath of what the answer cost, in any one currency."""


class EndpointSettings(Section):
    url: WebAddress
    """Where to ask. Its path and query may hold placeholders."""
    preset: PresetName | None = None
    """A known service, which gives defaults for the body and the mappings."""
    method: Literal["POST", "GET"] = "POST"
    """With GET, the keys of `body` are sent in the query."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Sent with each request. Values are treated as secrets."""
    body: JsonValue = Field(default=_DEFAULT_BODY, repr=False)
    """JSON with placeholders such as {{question}}, {{messages}} and {{session_id}}. Adds to a preset's."""
    answer: JmesPath | None = "answer"
    """JMESPath of the answer, or of each frame's piece of it. null takes the reply as plain text."""
    contexts: JmesPath | None = "sources[].text"
    """JMESPath of the retrieved passages."""
    document_ids: JmesPath | None = "sources[].id"
    """JMESPath of the retrieved documents' ids, best first."""
    titles: JmesPath | None = None
    """JMESPath of the documents' titles, in the order of their ids. They are shown in place of the ids."""
    finish_reason: JmesPath | None = None
    """JMESPath of why the model stopped, which tells whether the answer was cut off."""
    usage: UsageSettings = Field(default_factory=UsageSettings)
    """Where the reply gives its tokens and cost."""
    trace_id: JmesPath | None = None
    """JMESPath of the id of the answer's trace."""
    tool_calls: JmesPath | None = USUAL_TOOL_CALLS
    """JMESPath of the tools it called: {name, arguments, result} objects, or OpenAI's or Anthropic's messages."""
    session_id: JmesPath | None = None
    """JMESPath of the conversation's id, which later turns send back as {{session_id}}."""
    open_session: OpenSessionSettings | None = None
    """A request that starts each conversation, and gives its {{session_id}}."""
    greeting_when: JmesPath | None = None
    """JMESPath that is true of a reply that only opens the session. The question is then asked again, with its id."""
    version: JmesPath | None = None
    """JMESPath of the version that the system reports. Alerts say when it changed."""
    version_header: HeaderName | None = None
    """A response header that holds that version."""
    error: JmesPath | None = "error || ((success==`false` || status=='error') && @)"
    """JMESPath of an error inside a successful reply. If it finds anything, the case is unanswered."""
    remove: re.Pattern[str] | None = None
    """A regular expression for text to take out of answers, such as citation marks. Citations are read first."""
    stream: Literal["none", "sse", "ndjson"] = "none"
    """How the reply is streamed."""
    answer_event: str | None = None
    """The name of the server-sent events that hold the answer, where others hold passages or progress."""
    end_marker: str | None = None
    """The data or event name that ends a stream, such as [DONE]. A stream that closes before its end is unanswered."""
    end_when: JmesPath | None = None
    """JMESPath that is true of a frame that completes the answer."""
    replace_when: Annotated[
        JmesPath | None, BeforeValidator(_always_or_never, json_schema_input_type=str | bool | None)
    ] = None
    """JMESPath that is true of a frame that holds the whole answer so far, not a piece; true if every frame does."""
    concurrency: int = Field(default=8, ge=1, le=256)
    """Questions in flight at once."""
    requests_per_second: float | None = Field(default=None, ge=0.001)
    """The most requests to start in a second, retries included."""
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    """The deadline for one question, over all its attempts, to the last byte of the reply."""
    retries: int = Field(default=2, ge=0, le=10)
    """Further attempts after a failed connection, a cut stream, or HTTP 408, 425, 429, 500, 502 to 504 or 529."""
    max_reply_megabytes: float = Field(default=16, gt=0, le=256)
    """A larger reply is unanswered."""
    oauth: OAuthSettings | None = None
    """Get a bearer token by OAuth2 client credentials."""
    identity: IdentitySection | None = None
    """A cloud identity: entra or google for a bearer token, aws for Signature Version 4."""
    ca_file: ConfigPath | None = None
    """A private CA's certificate (PEM), trusted as well as the public ones."""
    client_cert: ConfigPath | None = None
    """A client certificate (PEM), which may include its key."""
    client_key: ConfigPath | None = None
    """The client certificate's key (PEM), not encrypted."""
    proxy: WebAddress | None = None
    """An HTTP proxy. Without it, HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply, except to loopback."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        if isinstance(method := written.get("method"), str):
            written = written | {"method": method.upper()}
        asked_in_url = CARRY_THE_QUESTION & placeholders_in(revealed(written.get("url")))
        return ({"body": None} if asked_in_url else {}) | with_session(with_preset(written))

    @field_validator("url", "headers", "body")
    @classmethod
    def _knows_every_placeholder(cls, template: Any) -> Any:
        _require_known_placeholders(revealed(template))
        return template

    @model_validator(mode="after")
    def _holds_together(self, info: ValidationInfo) -> Self:
        if not self._asks(self.url.get_secret_value()):
            raise ValueError('body must hold "{{question}}" or "{{messages}}", in quotes, or no question is sent')
        if self.method == "GET" and not isinstance(self.body, dict | None):
            raise ValueError("with method GET, body must be a mapping of query parameters")
        if (self.session_id or self.open_session) and not self.sends_session:
            raise ValueError('the session\'s id is never sent back: put "{{session_id}}" in body, url or a header')
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert")
        if self.oauth and "authorization" in map(str.lower, self.headers):
            raise ValueError("oauth sets the Authorization header; remove one of the two")
        if self.identity and (self.oauth or "authorization" in map(str.lower, self.headers)):
            raise ValueError("identity sets the Authorization header; remove oauth, or that header")
        # A default scope would hand the endpoint a token that is good for much else.
        if self.identity and self.identity.provider != "aws" and not self.identity.scope:
            raise ValueError("identity needs the `scope` that the endpoint takes, such as api://APP-ID/.default")
        if self.stream == "none" and (self.answer_event or self.end_marker or self.end_when or self.replace_when):
            raise ValueError("answer_event, end_marker, end_when and replace_when need stream: sse or ndjson")
        if not (info.context or {}).get("guessing"):  # `init` tries a preset before it knows the service
            require_retrieval(self.preset, self.url.get_secret_value(), self.body)
        return self

    def _asks(self, url: str) -> bool:
        return bool(CARRY_THE_QUESTION & placeholders_in([url, self.body]))

    @property
    def sends_history(self) -> bool:
        return not CARRY_THE_HISTORY.isdisjoint(placeholders_in([self.url.get_secret_value(), self.body]))

    @property
    def sends_session(self) -> bool:
        return "session_id" in placeholders_in([self.url.get_secret_value(), self.body, revealed(self.headers)])

    def require_context(self, cases: Sequence[Case]) -> None:
        """Raises InputError if a follow-up would be asked without the turns before it."""
        if self.sends_history:
            return
        advice = 'Put "{{messages}}" or "{{history}}" in endpoint.body'
        if bare := [case for case in cases if opening_of(case)]:
            advice += ", or write them as `turns`" * self.sends_session
            advice += ". To ask them bare, set `columns: {history: null}`"
        elif not self.sends_session:
            bare = [case for case in cases if case.history]
            advice += ', or "{{session_id}}" if the service keeps the conversation'
        if bare:
            raise InputError(
                f"The request would leave out the earlier turns of {counted(len(bare), 'case')}, such as "
                f"{short(bare[0].id, 60)!r}. {advice}."
            )

    @property
    def safe_url(self) -> str:
        """The server alone: the login, the path and the query may each hold a credential."""
        parts = urlsplit(self.url.get_secret_value())
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def aimed_at(self, url: str, *, keep_credentials: bool) -> Self:
        """These settings for a candidate. Another origin gets the headers and other credentials only if asked."""
        try:
            elsewhere = origin_of(url) != origin_of(self.url.get_secret_value())
            self._knows_every_placeholder(url)
            require_retrieval(self.preset, url, self.body)
        except ValueError as error:
            raise InputError(f"The candidate's URL: {error}") from None
        if not self._asks(url):
            raise InputError("The candidate's URL must hold {{question}}, as endpoint.url does")
        update: dict[str, Any] = {"url": SecretStr(url)}
        if elsewhere and not keep_credentials:
            update |= {"headers": {}, "oauth": None, "identity": None, "client_cert": None, "client_key": None}
            update["body"] = _without_credentials(self.body)
        return self.model_copy(update=update)


def _without_credentials(body: JsonValue) -> JsonValue:
    if isinstance(body, list):
        return [_without_credentials(item) for item in body]
    if not isinstance(body, dict):
        return body
    secret = {key for key, value in body.items() if SECRET_NAME.search(f".{key}") and isinstance(value, str | dict)}
    return {
        key: _without_credentials(value) for key, value in body.items() if key not in secret or placeholders_in(value)
    }
