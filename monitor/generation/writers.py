"""What the local models and an LLM have in common as writers of cases."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from monitor.generation.passages import SourcePassage

FACTUAL, PROCEDURAL, SYNTHESIS, UNANSWERABLE = "factual_lookup", "policy_procedural", "synthesis", "edge_case"


class WrittenCase(NamedTuple):
    """A question that a second reading bore out. With no reference, it is one that the documents do not answer."""

    question: str
    reference: str | None
    query_type: str
    passages: tuple[SourcePassage, ...]
    quotations: tuple[str, ...]


class Writer(Protocol):
    name: str
    prefers_figures: bool
    stopped: str | None
    """Why it can write no more, such as a spent budget."""

    def round_size(self, missing: int) -> int:
        """How many passages to take at once while so many cases are missing."""

    def chances(self, passage: SourcePassage) -> int:
        """How many tries the passage is worth."""

    async def write(self, passages: Sequence[SourcePassage], quoted: Collection[str]) -> list[WrittenCase]:
        """`quoted` holds the sentences that have a case already."""
