"""What the model process can be asked to do, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import SecretStr

from monitor.domain.answers import Item
from monitor.domain.errors import MeasurementError
from monitor.domain.grades import Grade, Grades
from monitor.scorers.local.settings import LocalJudgeSettings, SasSettings

Vectors = NDArray[np.float32]
Result = TypeVar("Result")


class ModelError(MeasurementError):
    """A local model could not do the work in hand."""


class ModelUnavailable(ModelError):
    """A local model could not be loaded, so more work for it would fail too."""


class ModelSource(NamedTuple):
    """Which model to load, and where to run it."""

    name: str
    device: str = "cpu"
    token: SecretStr | None = None


class Job(Generic[Result]):
    """A request to the model process, which answers with a `Result`."""


@dataclass(frozen=True)
class EmbedJob(Job[Vectors]):
    source: ModelSource
    texts: Sequence[str]


class Similarities(NamedTuple):
    grades: list[Grade]
    new_embeddings: dict[str, bytes]


@dataclass(frozen=True)
class SimilarityJob(Job[Similarities]):
    """Compare each answer with its references. `embeddings` holds, by text, those of references already known."""

    settings: SasSettings
    answers: Sequence[tuple[str, Sequence[str]]]
    embeddings: Mapping[str, bytes] = field(default_factory=dict)


class JudgeRequest(NamedTuple):
    item: Item
    metrics: Sequence[str]
    outputs: Mapping[str, bytes]
    """What the models gave when this question was judged before."""


class JudgeReply(NamedTuple):
    grades: Grades
    new_outputs: Mapping[str, bytes]


@dataclass(frozen=True)
class JudgeJob(Job[list[JudgeReply]]):
    settings: LocalJudgeSettings
    requests: Sequence[JudgeRequest]


class Fact(NamedTuple):
    """Something to ask about."""

    quotation: str
    sentence: str  # the quotation without its asides
    answer: str
    keywords: str  # the sentence's other words, which the question should use
    opening: str = ""  # the words that the question must start with


class WrittenQuestion(NamedTuple):
    text: str
    likelihood: float  # of its tokens, on average. It is low where the wording is awkward


@dataclass(frozen=True)
class WriteJob(Job[list[WrittenQuestion]]):
    source: ModelSource
    facts: Sequence[Fact]


class Reading(NamedTuple):
    answer: str
    confidence: float


@dataclass(frozen=True)
class ReadJob(Job[list[Reading]]):
    """Find the answer for each (question, passage)."""

    source: ModelSource
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class FetchJob(Job[None]):
    """Load a model once, which leaves it in the cache."""

    source: ModelSource
