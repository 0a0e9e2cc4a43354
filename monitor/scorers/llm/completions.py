"""One chat completion from an OpenAI-compatible server. Slow to import, so loaded only when needed."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai
from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, ValidationError

from monitor.domain.network import causes, is_loopback
from monitor.domain.text import storable
from monitor.domain.thinking import without_thinking
from monitor.identity.signing import MODELS, Identity, IdentityError
from monitor.scorers.llm.errors import (
    BadReplyError,
    CallError,
    CallTimeoutError,
    NoJudgeError,
    OutageError,
    RefusedError,
    TransientError,
    classify,
)
from monitor.scorers.llm.settings import OPENAI_URL, JudgeSettings
from monitor.scorers.llm.tokens import estimated_tokens

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_PLAIN_HEADERS = frozenset({"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"})
_LONGER_LIMIT = "Raise max_completion_tokens or max_tokens in judge.extra_body, or lower reasoning_effort there."
_BROKE_OFF = ("error", "insufficient_system_resource")  # OpenRouter's and DeepSeek's
_ABOUT_FORMAT = re.compile(r"response.?format|schema|json.?(object|mode)|structured|grammar|guided", re.IGNORECASE)
# What an identity added to this task's last request. The SDK strips it from the request in an error.
_signed: ContextVar[Mapping[str, str]] = ContextVar("signed")


def _at(first: str, *path: str | int) -> Any:
    return Field(None, validation_alias=AliasPath(first, *path))


class Completion(BaseModel):
    """The little we read of a reply. A server that does not count tokens leaves the counts out."""

    choices: list[dict[str, Any]] = Field(min_length=1)
    content: str | list[dict[str, Any]] | None = _at("choices", 0, "message", "content")
    refusal: str | None = _at("choices", 0, "message", "refusal")
    finish_reason: str | None = _at("choices", 0, "finish_reason")
    prompt_tokens: NonNegativeInt | None = _at("usage", "prompt_tokens")
    completion_tokens: NonNegativeInt | None = _at("usage", "completion_tokens")
    total_tokens: NonNegativeInt | None = _at("usage", "total_tokens")
    error: Any = _at("choices", 0, "error")  # the provider behind a gateway failed while it wrote
    system_fingerprint: Any = None

    @property
    def is_from_ollama(self) -> bool:
        return bool(self.system_fingerprint == "fp_ollama")

    @property
    def written_tokens(self) -> int:
        """Gemini and others count thinking only in the total. Without a count, thinking is in the estimate too."""
        rest = (self.total_tokens or 0) - (self.prompt_tokens or 0)
        message = self.choices[0].get("message")
        said = "".join(str(part) for part in message.values() if part) if isinstance(message, dict) else ""
        return max(self.completion_tokens or 0, rest) or estimated_tokens(said.removeprefix("assistant"))

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)

    def finished_text(self) -> str:
        if self.refusal or self.finish_reason == "content_filter":
            raise RefusedError("the model or its content filter refused")
        if self.finish_reason != "length":
            return self.text
        if without_thinking(self.text).strip():
            raise BadReplyError("it was cut off at the token limit", advice=_LONGER_LIMIT)
        # Asking for shorter reasons would not shorten the thinking.
        raise CallError(f"The judge used up its token limit while thinking. {_LONGER_LIMIT}")


class ChatCompletions:
    """Makes single attempts, and remembers which optional request fields the server rejects."""

    def __init__(self, settings: JudgeSettings) -> None:
        if not (settings.key.isascii() and settings.key.isprintable()):
            raise OutageError("OPENAI_API_KEY is not one line of ASCII text.")
        if settings.base_url == OPENAI_URL and not (settings.key or settings.headers):
            raise OutageError("The judge has no key. Set judge.api_key, or judge.base_url for a server of your own.")
        self._settings = settings
        self._identity = settings.identity and Identity(settings.identity, MODELS)
        header, scheme = ("api-key", "") if settings.azure_api_version else ("Authorization", "Bearer ")
        self._headers = {header: scheme + settings.key} if settings.key else {}
        self._headers |= {name: value.get_secret_value() for name, value in settings.headers.items()}
        # Left unsaid, OpenAI may keep each case in the project's logs. Some other servers refuse the field.
        self._fields = ({"store": False} if settings.base_url == OPENAI_URL else {}) | settings.extra_body
        self._temperature = settings.temperature
        self._formats_rejected = 0
        sdk: Callable[..., openai.AsyncOpenAI] = partial(openai.AsyncOpenAI, base_url=settings.base_url)
        if settings.azure_api_version:
            resource = settings.base_url.partition("/openai/")[0].removesuffix("/openai")
            sdk = partial(openai.AsyncAzureOpenAI, azure_endpoint=resource, api_version=settings.azure_api_version)
        self._client = sdk(
            api_key="unused",  # `_sign` sets the headers
            max_retries=0,  # the SDK's retries would pass by the shared throttle and the budget
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=self._http_client(),
        )

    async def close(self) -> None:
        await self._client.close()

    def _http_client(self) -> httpx2.AsyncClient:
        try:
            return openai.DefaultAsyncHttpxClient(
                verify=httpx2.create_ssl_context(),
                trust_env=not is_loopback(urlsplit(self._settings.base_url).hostname or ""),
                follow_redirects=False,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=self._settings.concurrency),
                event_hooks={"request": [self._sign]},
            )
        except OSError as error:
            raise OutageError(f"Cannot read the trusted certificates ({error}). Check SSL_CERT_FILE.") from None
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise OutageError("The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used.") from None

    async def _sign(self, request: httpx2.Request) -> None:
        # The SDK adds keys, account ids and headers from the environment to a request for any host.
        plain = [(name, value) for name, value in request.headers.items() if name in _PLAIN_HEADERS]
        request.headers = httpx2.Headers(plain)
        request.headers.update(self._headers)
        if self._identity:
            _signed.set(await self._identity.headers(request.method, str(request.url), request.content))
            request.headers.update(_signed.get())

    async def create(
        self, instructions: str, content: str, name: str, schema: dict[str, object]
    ) -> tuple[Completion, CallError | None]:
        """Raises a CallError, but returns that of a reply that broke off, whose tokens are spent all the same."""
        messages = [
            {"role": "system", "content": storable(instructions)},
            {"role": "user", "content": storable(content)},
        ]
        formats: list[dict[str, object] | None] = [
            {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}},
            {"type": "json_object"},
            None,
        ]
        temperature, rejected, may_renew = self._temperature, self._formats_rejected, True
        while True:
            try:
                response = await self._send(
                    messages=messages, temperature=temperature, response_format=formats[rejected]
                )
                break
            except openai.APIStatusError as error:
                response, about_a_field = error.response, error.status_code in (400, 422, 500, 501)
                if about_a_field and temperature is not None and "temperature" in response.text.lower():
                    temperature = None
                elif about_a_field and formats[rejected] and _ABOUT_FORMAT.search(response.text):
                    rejected += 1
                elif self._identity and may_renew and error.status_code == 401:
                    self._identity.forget(_signed.get()["Authorization"])
                    may_renew = False
                else:
                    raise self._fault(response, _body(response)) from None
        # Only a request that then worked shows that the field was the trouble.
        if (temperature, rejected) != (self._temperature, self._formats_rejected):
            form = ("json_schema", "json_object", None)[rejected]
            log.info("The judge takes temperature %s and response format %s", temperature, form)
            self._temperature, self._formats_rejected = temperature, rejected
        try:
            completion = Completion.model_validate_json(response.content)
        except ValidationError:
            if isinstance(body := _body(response), dict) and body.keys() & {"error", "choices", "code"}:
                raise self._fault(response, body) from None
            said = self._said(body) or "no message"
            raise NoJudgeError(f"The judge's reply is no chat completion ({said}). Check judge.base_url.") from None
        if completion.error or completion.finish_reason in _BROKE_OFF:
            return completion, self._fault(response, completion.error or _body(response))
        return completion, None

    async def _send(self, **fields: object) -> httpx2.Response:
        body = {"model": self._settings.model} | {name: value for name, value in fields.items() if value is not None}
        seconds = self._settings.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                # Not `chat.completions`, which loads every API of the SDK, and returns a sign-in page as a reply.
                return await self._client.post("/chat/completions", body=body | self._fields, cast_to=httpx2.Response)
        except TimeoutError:
            reason = f"The judge gave no reply within {seconds:g} s. Check its server, or raise judge.timeout_seconds."
            raise CallTimeoutError(reason, sent=True) from None
        except (openai.APIConnectionError, OSError, httpx2.InvalidURL, IdentityError) as error:
            if unsigned := next((each for each in causes(error) if isinstance(each, IdentityError)), None):
                kind = TransientError if unsigned.retryable else OutageError
                raise kind(f"{unsigned}. Check judge.identity.") from None
            cause = error.__cause__ or error
            detail = str(cause) if isinstance(cause, httpx2.ConnectError) else type(cause).__name__
            host = urlsplit(self._settings.base_url).netloc
            reason = f"Cannot reach the judge at {host} ({detail}). Check its server and judge.base_url."
            if isinstance(error, openai.APITimeoutError):
                raise CallTimeoutError(reason, sent=False) from None
            raise (NoJudgeError if isinstance(cause, httpx2.ConnectError) else TransientError)(reason) from None

    def _fault(self, response: httpx2.Response, body: Any) -> CallError:
        key = "judge.identity" if self._identity else "judge.api_key"
        return classify(response.status_code, body, self._said(body), response.headers, key)

    def _said(self, error: Any) -> str:
        """The message in an error reply: short, on one line and without our secrets."""
        if isinstance(error, str):  # a page, which is no message
            return ""
        if isinstance(error, list) and error:  # Gemini
            error = error[0]
        for key in ("error", "detail", "message"):
            if isinstance(error, dict):
                error = error.get(key, error)
        if not isinstance(error, str):
            return ""
        for value in filter(None, [*self._headers.values(), *_signed.get({}).values()]):
            error = error.replace(value.split()[-1], "***")
        return " ".join(re.sub(r"\bsk-\S+", "***", error).split())[:200].encode(errors="replace").decode()


def _body(response: httpx2.Response) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(response.content)
    return response.text
