"""The `judge` section of the configuration."""

import os
import re
from datetime import date
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    field_validator,
    model_validator,
)

from monitor.domain.metrics import YIELD_TO_CUSTOM, metric_named
from monitor.domain.network import origin_of
from monitor.domain.settings import AsciiSecret, Section
from monitor.identity.settings import IdentitySection

OPENAI_URL = "https://api.openai.com/v1"
DECLINED = "declined"  # the one ruling behind both decline metrics


def _api_root(url: str) -> str:
    origin_of(url.strip())
    parts = urlsplit(url.strip())
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must hold no password or query; use api_key, headers or azure_api_version")
    return parts.geturl().rstrip("/").removesuffix("/chat/completions")


# YAML reads 2024-10-21 as a date.
ApiVersion = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, date) else value)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Instruction = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
BuiltInRuling = Literal["correctness", "faithfulness", "context_relevance", "answer_relevance", "declined"]


class Prices(Section):
    """What a million tokens cost, in any one currency."""

    prompt_per_million: float = Field(ge=0)
    """The price of a million prompt (input) tokens."""
    completion_per_million: float = Field(ge=0)
    """The price of a million completion (output) tokens."""


class DailyBudget(Section):
    """What the judge may spend in a UTC day, over all targets. Whichever limit is reached first stops it."""

    tokens: int | None = Field(default=None, ge=0)
    """Prompt and completion tokens together."""
    cost: float | None = Field(default=None, ge=0)
    """Money, in the currency of `prices`."""


class JudgeSettings(Section):
    """An LLM judge on an OpenAI-compatible server."""

    model: str = Field(min_length=1)
    """The model's name; on Azure, the deployment's. Pin a dated model so that it does not change under you."""
    base_url: Annotated[str, AfterValidator(_api_root)] = Field(
        default_factory=lambda: _ambient_url(), validate_default=True
    )
    """The root of the API. Left out, it is OPENAI_BASE_URL or else OpenAI's."""
    api_key: AsciiSecret | None = None
    """Left out, OPENAI_API_KEY is used, but only for the address in OPENAI_BASE_URL or, without that, OpenAI's."""
    identity: IdentitySection | None = None
    """In place of a key: entra for Azure OpenAI, google for Vertex AI, or aws for Bedrock."""
    azure_api_version: ApiVersion | None = None
    """For Azure OpenAI's older, dated API, with the resource's address as `base_url`. /openai/v1 needs none."""
    headers: dict[HeaderName, AsciiSecret] = Field(default={})
    """More request headers, for a gateway or an organization."""
    temperature: float | None = Field(default=0.0, ge=0, le=2)
    """Null sends none. It is also left out once the server rejects it."""
    extra_body: dict[str, JsonValue] = Field(default={})
    """More request fields, such as `reasoning_effort` or `max_completion_tokens`."""
    concurrency: int = Field(default=16, ge=1, le=512)
    """The most calls in flight, over all targets. For a server of your own, the number that it serves at once."""
    timeout_seconds: float = Field(default=60, gt=0)
    """The deadline for one whole call."""
    rate_limit_wait_seconds: float = Field(default=300, ge=0)
    """How long to wait out rate limits, for one case or with no reply at all, before failing."""
    outage_wait_seconds: float = Field(default=30, ge=0)
    """How long to wait out overloads, server errors and lost connections, for one case or with no reply at all."""
    max_case_characters: int = Field(default=200_000, ge=1)
    """A case whose question, references, answer and passages are longer fails. Nothing is ever cut to fit."""
    prices: Prices | None = None
    """With these, money is reported beside tokens."""
    daily_budget: DailyBudget = DailyBudget.model_construct()
    """No limit by default."""
    rubrics: dict[BuiltInRuling, Instruction] = Field(default={})
    """The team's own rule for a built-in ruling. It is added to ours, and wins where they differ."""
    custom_metrics: dict[str, Instruction] = Field(default={}, max_length=20)
    """A metric's name, and what a good answer does, such as "Every claim has a citation"."""
    median_of: int = Field(default=1, ge=1, le=9)
    """Judge each case this many times and take each metric's median (of an even number, the lower middle)."""

    @field_validator("custom_metrics")
    @classmethod
    def _names_are_free(cls, metrics: dict[str, str]) -> dict[str, str]:
        for name in metrics:
            if not (metric_named(name).custom or name in YIELD_TO_CUSTOM) or name == DECLINED:
                raise ValueError(f"{name!r} is built in; choose another name, or change it under `rubrics`")
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                raise ValueError("each name must be up to 40 lower-case letters, digits or _, starting with a letter")
        return metrics

    @field_validator("extra_body")
    @classmethod
    def _fields_are_free(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(fields.keys() & {"model", "messages", "response_format", "stream", "n", "temperature"}):
            raise ValueError(f"cannot set {', '.join(taken)} here")
        return fields

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.daily_budget.cost is not None and self.prices is None:
            raise ValueError("daily_budget.cost needs `prices`")
        if both := sorted(self.custom_metrics.keys() & self.rubrics.keys()):
            raise ValueError(f"{both[0]} is under both `rubrics` and `custom_metrics`; keep one")
        if self.identity and (self.api_key or "authorization" in map(str.lower, self.headers)):
            raise ValueError("identity takes the place of api_key and an Authorization header; keep one")
        if self.identity and "base_url" not in self.model_fields_set:
            raise ValueError("identity needs `base_url`, or its tokens would go to another provider")
        if self.azure_api_version and self.base_url == OPENAI_URL:
            raise ValueError("azure_api_version needs the address of the Azure resource as `base_url`")
        return self

    @property
    def key(self) -> str:
        """The key to send, if any. The environment's goes only to the server that the environment pairs it with."""
        if self.api_key is not None:
            return self.api_key.get_secret_value()
        paired = not self.identity and self.base_url == _ambient_url().rstrip("/")
        return os.environ.get("OPENAI_API_KEY", "").strip() if paired else ""


def _ambient_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
