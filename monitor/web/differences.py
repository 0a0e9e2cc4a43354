"""Two texts with the words that differ marked."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from monitor.diagnosis.rewording import shared_start

# Aligning takes quadratic time at worst. Past this many words, all between the shared start and end is marked.
MAX_ALIGNED_WORDS = 600
# Texts less alike than this share only small words, and marking around those would hide that all has changed.
_ALIKE = 0.5
# A word or a sign with the space after it. Chinese and Japanese have no spaces, so a character stands for a word.
_TOKEN = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+\s*|\S\s*|\s+")


class Piece(NamedTuple):
    text: str
    differs: bool


class Marked(NamedTuple):
    before: list[Piece]
    after: list[Piece]
    alike: bool  # whether one reads as an edit of the other


def marked(before: str, after: str) -> Marked:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    old_keys, new_keys = ([token.strip() for token in tokens] for tokens in (old, new))
    head = shared_start(old_keys, new_keys)
    tail = shared_start(old_keys[head:][::-1], new_keys[head:][::-1])
    blocks = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    middles = old_keys[head : len(old) - tail], new_keys[head : len(new) - tail]
    if max(map(len, middles)) <= MAX_ALIGNED_WORDS:
        matches = SequenceMatcher(None, *middles).get_matching_blocks()
        blocks += [(head + match.a, head + match.b, match.size) for match in matches]
    alike = 2 * sum(size for _, _, size in blocks) >= _ALIKE * (len(old) + len(new))
    # Among unlike texts, a whole phrase in common still tells something.
    kept = [block for block in blocks if alike or block[2] >= 5]
    return Marked(
        _pieces(old, {start + n for start, _, size in kept for n in range(size)}),
        _pieces(new, {start + n for _, start, size in kept for n in range(size)}),
        alike,
    )


def closest(text: str, others: Iterable[str]) -> str | None:
    """The one that has the most words in common with the text."""
    words = set(_TOKEN.findall(text))
    return max(others, key=lambda other: len(words.intersection(_TOKEN.findall(other))), default=None)


def _pieces(tokens: list[str], same: set[int]) -> list[Piece]:
    groups = groupby(enumerate(tokens), key=lambda each: each[0] not in same)
    return [Piece("".join(token for _, token in group), differs) for differs, group in groups]
