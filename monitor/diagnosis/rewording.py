"""Carrying a change of wording in a passage over to the references that were written from it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import takewhile

from monitor.diagnosis.symptoms import MAX_ALIGNED_WORDS

# A number is one token, with its separators. Chinese and Japanese have no spaces, so a character stands for a word.
_TOKEN = re.compile(r"\d+(?:[.,:]\d+)*|[\u3040-\u30ff\u3400-\u9fff]|[^\W\d\u3040-\u30ff\u3400-\u9fff]+|\S")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
_STOPS = frozenset(".!?\u3002\uff01\uff1f")


@dataclass(frozen=True)
class RewordedPassage:
    old: str
    new: str

    def applied_to(self, text: str, question: str) -> str:
        """The text with the passage's new words, wherever it repeats the ones that they replaced."""
        tokens, keys = _tokens(text)
        if self._first_words.isdisjoint(keys):
            return text
        about = {*keys, *_tokens(question)[1]}
        pieces, done, at = [], 0, 0
        while at < len(keys):
            found = (each for each in self._replacements if self._stands_for(keys, at, each, about))
            if span := next(found, None):
                pieces += [text[done : tokens[at].start()], self._replacements[span]]
                at += len(span)
                done = tokens[at - 1].end()
            else:
                at += 1
        return "".join([*pieces, text[done:]])

    def new_sentence(self, about: str) -> str:
        """Of the sentences that the passage did not have before, the one that shares most words with `about`."""
        words = set(_tokens(about)[1])
        new = (each for each in _SENTENCE_END.split(self.new) if each not in self.old)
        return max(new, key=lambda each: len(words.intersection(_tokens(each)[1])), default="").strip()

    @cached_property
    def _old_keys(self) -> list[str]:
        return _tokens(self.old)[1]

    @cached_property
    def _first_words(self) -> set[str]:
        return {self._old_keys[span.start] for span in self._replacements}

    @cached_property
    def _replacements(self) -> dict[range, str]:
        """The place of each run of old tokens, and the text that stands there now."""
        new, new_keys = _tokens(self.new)
        steps = SequenceMatcher(None, self._old_keys, new_keys, autojunk=False).get_opcodes()
        return {
            range(start, end): self.new[new[new_start].start() : new[new_end - 1].end()]
            for action, start, end, new_start, new_end in steps
            if action == "replace"
        }

    def _stands_for(self, keys: Sequence[str], at: int, span: range, about: set[str]) -> bool:
        """Whether the text's words at `at` are these of the passage, and not the same words from elsewhere in it."""
        old, size = self._old_keys, len(span)
        words = old[span.start : span.stop]
        if keys[at : at + size] != words:
            return False

        def fit(start: int) -> tuple[int, int]:
            before, after = (
                shared_start(keys[:at][::-1], old[:start][::-1]),
                shared_start(keys[at + size :], old[start + size :]),
            )
            sides = old[:start][::-1], old[start + size :]
            sentence = (word for side in sides for word in takewhile(lambda word: word not in _STOPS, side))
            return before + after, len(about.intersection(sentence))

        best = max(_places(words, old), key=lambda start: (sum(fit(start)), start == span.start))
        # A small word alone proves nothing, but a number does, as does a reference that is nothing else.
        is_whole = size >= sum(map(str.isalnum, keys))
        return best == span.start and (fit(best)[0] > 0 or is_whole or any(word[0].isdigit() for word in words))


@lru_cache(maxsize=16)  # one reference is tried against many passages
def _tokens(text: str) -> tuple[list[re.Match[str]], list[str]]:
    tokens = list(_TOKEN.finditer(text))[:MAX_ALIGNED_WORDS]
    return tokens, [token[0].casefold() for token in tokens]


def _places(words: Sequence[str], among: Sequence[str]) -> Iterator[int]:
    return (
        start for start, first in enumerate(among) if first == words[0] and among[start : start + len(words)] == words
    )


def reworded_by_all(text: str, question: str, main: RewordedPassage, others: Sequence[RewordedPassage]) -> str:
    """A sentence that the main passage leaves alone follows another one, if that has more of its words."""

    def reworded(sentence: str) -> str:
        if (new := main.applied_to(sentence, question)) != sentence:
            return new
        words = set(_tokens(sentence)[1])
        source = max((main, *others), key=lambda each: len(words.intersection(_tokens(each.old)[1])))
        return source.applied_to(sentence, question)

    parts = re.split(f"({_SENTENCE_END.pattern})", text)
    return "".join(map(reworded, parts)) if parts[2:] else main.applied_to(text, question)


def shared_start(these: Sequence[str], those: Sequence[str]) -> int:
    """How many words both begin with."""
    differing = (index for index, pair in enumerate(zip(these, those, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(these), len(those)))
