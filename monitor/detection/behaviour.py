"""What can be seen of one answer without a model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from monitor.domain.answers import Answer
from monitor.domain.citations import checked_citations, citations, without_marks
from monitor.domain.languages import evident_languages
from monitor.domain.text import WORD
from monitor.domain.truncation import is_cut_off

_READ_CHARACTERS = 20_000  # of an answer, and of its passages together
_NEARLY_ALL = 0.95
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。\uff01\uff1f])|\n")
_FEWEST_CHARACTERS = 10  # in a sentence that could be boilerplate


@dataclass(frozen=True, slots=True, kw_only=True)
class Behaviour:
    """None stands for what the reply does not show."""

    words: int
    sentences: frozenset[str]
    phrases: frozenset[int]  # hashes of its pairs of neighbouring words
    passage_text: str
    language: str | None
    cut_off: bool
    cites: bool
    marks_kept: bool  # False if any that `endpoint.remove` took out are lost, as in what the first release stored
    invented: tuple[str, ...] | None  # its citations of what was not retrieved
    passages: int | None
    passage_hashes: frozenset[str] | None
    documents: Mapping[str, str] | None  # id to title
    tools: frozenset[str] | None  # the names of those it called
    traced: tuple[str, ...]  # the answer's fields that came from a trace; one that does not come shows nothing
    version: str | None
    tokens: int | None
    cost: float | None

    @classmethod
    def of(cls, answer: Answer) -> Self:
        """The answer must be whole: see `Answer.cut`."""
        whole = without_marks(answer.text)
        prose = whole[:_READ_CHARACTERS]
        ids, contexts = answer.document_ids, answer.contexts
        sentences = (" ".join(each.split()) for each in _SENTENCE.split(prose))
        checked, titles = checked_citations(answer), answer.title_by_id
        return cls(
            words=len(WORD.findall(whole)),
            sentences=frozenset(each for each in sentences if len(each) >= _FEWEST_CHARACTERS),
            phrases=_phrases(prose),
            passage_text=" ".join(contexts or ())[:_READ_CHARACTERS],
            language=next(iter(evident_languages(prose)), None),
            # A proxy can cut what the model finished. Answers that never had a full stop are no change.
            cut_off=is_cut_off(answer),
            cites=bool(citations(answer)),
            marks_kept=answer.removed is not None,
            invented=tuple(name for name, retrieved in checked.items() if not retrieved) if checked else None,
            passages=next((len(each) for each in (contexts, ids) if each is not None), None),
            passage_hashes=None if contexts is None else frozenset(str(hash(each)) for each in contexts),
            documents=None if ids is None else {each: titles.get(each, each) for each in ids},
            tools=None if answer.tool_calls is None else frozenset(call.name for call in answer.tool_calls),
            traced=answer.from_trace or (),
            version=answer.system_version,
            tokens=answer.tokens,
            cost=answer.cost,
        )

    @property
    def sources(self) -> frozenset[str] | None:
        return self.passage_hashes if self.documents is None else frozenset(self.documents)

    def is_unrelated_to(self, earlier: "Behaviour") -> bool:
        """Whether nearly all its phrases are new. Passages are slow to read, and seldom needed."""
        new, nearly_all = self.phrases - earlier.phrases, _NEARLY_ALL * len(self.phrases)
        return len(new) >= nearly_all and len(new - _phrases(self.passage_text)) >= nearly_all


def _phrases(text: str) -> frozenset[int]:
    return frozenset(map(hash, pairwise(WORD.findall(text.casefold()))))
