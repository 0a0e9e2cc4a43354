"""A small RAG system that answers with its best-matching sentences, and can be damaged and mended."""

import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from monitor.demo.corpus import Passage
from monitor.demo.search import Index, sentences, terms
from monitor.demo.writing import write_up
from monitor.domain.digest import digest
from monitor.domain.errors import InputError
from monitor.domain.settings import Share

REFUSAL = "I could not find the answer to that in the documents."
TOP_K = 3
MIN_MATCH = 0.42  # the share of a question's weight that its passages must match, or it is declined
SECOND_SENTENCE = 0.25  # the share that a second sentence must add to be quoted too
CLOSE_CALL = 0.3  # a runner-up this near the best sentence is sometimes quoted in its place
MAX_SLIP = 0.3  # how often, when the two are level
MAX_REMEMBERED_QUESTIONS = 100_000

FaultKind = Literal["index", "generation", "refusals", "sources"]


class Fault(BaseModel):
    """`index` loses documents and `sources` edits their numbers; the others spoil or decline answers.

    `share` is the part of the documents or questions that is hit, and `seed` picks which. Naming `documents` hits
    those, or the questions they answer, instead.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: FaultKind
    share: Share = 0.3
    documents: frozenset[str] = frozenset()
    seed: int = 0

    def hits(self, key: str, document: str) -> bool:
        return document in self.documents if self.documents else _chance(self.kind, self.seed, key) < self.share


class Response(BaseModel):
    answer: str
    sources: list[Passage]
    version: str


class SampleRag:
    """The nth answer to a question depends only on the seed and the faults, not on what else was asked.

    With `wordings` it writes long answers, each in one of that many ways. Without, it quotes.
    """

    def __init__(self, passages: Sequence[Passage], *, seed: int = 0, wordings: int = 0) -> None:
        self.documents = frozenset(passage.id for passage in passages)
        self.faults: tuple[Fault, ...] = ()
        self._index = Index(passages)
        self._seed = seed
        self._wordings = wordings
        self._release = 0
        self._lost: Collection[str] = ()
        self._times_asked: Counter[str] = Counter()

    @property
    def version(self) -> str:
        return f"1.{self._release}.0"

    def damage(self, kind: FaultKind, *, share: float = 0.3, documents: Collection[str] = (), seed: int = 0) -> None:
        """Add a fault, in place of any other of its kind. See `Fault`."""
        if unknown := set(documents) - self.documents:
            raise InputError(f"The corpus has no document {min(unknown)!r}")
        fault = Fault(kind=kind, share=share, documents=frozenset(documents), seed=seed)
        self._deploy((*(other for other in self.faults if other.kind != kind), fault))

    def mend(self) -> None:
        self._deploy(())

    def ask(self, question: str) -> Response:
        wanted = set(terms(question))
        sources = [self._as_stored(found) for found in self._index.search(wanted, TOP_K, without=self._lost)]
        return Response(answer=self._answer(question, wanted, sources), sources=sources, version=self.version)

    def _deploy(self, faults: tuple[Fault, ...]) -> None:
        self.faults = faults
        self._lost = {document for document in self.documents if self._suffers("index", document, document)}
        self._release += 1

    def _suffers(self, kind: FaultKind, key: str, document: str) -> bool:
        return any(fault.kind == kind and fault.hits(key, document) for fault in self.faults)

    def _as_stored(self, passage: Passage) -> Passage:
        edited = self._suffers("sources", passage.id, passage.id)
        return passage.model_copy(update={"text": _with_other_numbers(passage.text)}) if edited else passage

    def _answer(self, question: str, wanted: set[str], sources: Sequence[Passage]) -> str:
        def match(text: str, among: set[str] = wanted) -> float:
            return self._index.weight(among.intersection(terms(text))) / self._index.weight(wanted)

        if not sources or self._suffers("refusals", question, sources[0].id):
            return REFUSAL
        if max(match(f"{source.title} {source.text}") for source in sources) < MIN_MATCH:
            return REFUSAL
        ranked = sorted((each for source in sources for each in sentences(source.text)), key=match, reverse=True)
        best, runner_up = ranked[0], ranked[:2][-1]
        missing = wanted.difference(terms(best))
        addition = max(ranked, key=lambda sentence: match(sentence, missing))
        closeness = match(runner_up) / (match(best) or 1)
        if self._suffers("generation", question, sources[0].id):
            # Two ways to go wrong: inventing a figure, and missing the point.
            invented = _with_other_numbers(best)
            points = [invented if invented != best and _chance(question) < 0.5 else ranked[-1]]
        elif match(addition, missing) >= SECOND_SENTENCE:
            points = [best, addition]
        else:
            slips = self._draw(question) < MAX_SLIP * (closeness - CLOSE_CALL) / (1 - CLOSE_CALL)
            points = [runner_up if slips else best]
        return self._written_up(question, points, best, sources) if self._wordings else " ".join(points)

    def _written_up(self, question: str, points: Sequence[str], best: str, sources: Sequence[Passage]) -> str:
        """With the rest of the first point's passage, but for the best sentence: a slip must stay wrong."""
        origins = {
            each: (number, source) for number, source in enumerate(sources, 1) for each in sentences(source.text)
        }
        origins.setdefault(points[0], origins[best])  # an invented figure
        extras = [each for each in sentences(origins[points[0]][1].text) if each not in (*points, best)]
        wording = int(self._draw(f"wording of {question}") * self._wordings)
        return write_up(points, extras, origins, digest(question, wording))

    def _draw(self, question: str) -> float:
        if len(self._times_asked) > MAX_REMEMBERED_QUESTIONS:
            self._times_asked.clear()
        key = digest(question)
        self._times_asked[key] += 1
        return _chance(self._seed, key, self._times_asked[key])


def _chance(*parts: object) -> float:
    return random.Random(digest(*parts)).random()


def _with_other_numbers(text: str) -> str:
    """Change the last digit that is not a trailing zero, so that 30 days become 70 and 1984 becomes 1988."""
    return re.sub(r"[1-9](?=0*(?![0-9]))", lambda digit: str((int(digit[0]) + 3) % 9 + 1), text)
