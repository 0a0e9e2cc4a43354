"""Answers set aside for people, and what people said of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from monitor.domain.answers import Item
from monitor.domain.cases import Case
from monitor.domain.metrics import DEFAULT_PASS_MARK

Verdict = Literal["yes", "partly", "no"]


class Pool(StrEnum):
    RANDOM = "random"  # the only one that says how often the judge is right
    SUSPICIOUS = "suspicious"
    PICKED = "picked"  # by someone looking at a case
    TRAFFIC = "traffic"  # a user's question, which has no reference


@dataclass(frozen=True, slots=True, kw_only=True)
class Label:
    """A person's verdict. None where they did not say."""

    correct: Verdict | None = None
    supported: Verdict | None = None
    useful: Verdict | None = None
    reference: Literal["current", "outdated"] | None = None
    new_reference: str = ""
    note: str = ""
    case: Case | None = None  # as the person saw it, if it had been edited since the answer was drawn


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruling:
    """A scorer's grade as it stood when the answer was drawn."""

    score: float
    reason: str = ""
    pass_mark: float | None = None
    version: str = ""

    def agrees_with(self, label: float) -> bool:
        mark = DEFAULT_PASS_MARK if self.pass_mark is None else self.pass_mark
        return (self.score >= mark) == (label >= DEFAULT_PASS_MARK)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewItem:
    id: int | None = None
    target: str
    origin: str  # names the answer that was copied, so that none is reviewed twice
    pool: Pool
    monthly: bool = False
    drawn_at: datetime
    item: Item
    rulings: Mapping[str, Ruling]
    label: Label | None = None
    blind_label: Label | None = None  # the first, given before the judge's verdict was shown
    labelled_at: datetime | None = None


class Candidate(NamedTuple):
    origin: str
    case: str
    scores: Mapping[str, float | None]


class Marking(NamedTuple):
    """What agreement needs of a labelled item."""

    rulings: Mapping[str, Ruling]
    blind: Label  # the first, given before the judge's verdict was shown
    final: Label
