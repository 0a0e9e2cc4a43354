"""What in an eval set needs a person's attention: cases that have gone unchecked, and questions asked twice."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CASES_NAMED, Finding, Status
from monitor.domain.cases import Case

REVIEW_DAYS = 90
_SIMILARITY = 0.8
_BANDS, _HASHES_PER_BAND = 16, 4  # a pair at 0.8 shares a band with probability 1 - (1 - 0.8^4)^16, over 0.999
_NEIGHBOURS = 3
_COMPARED_CHARACTERS = 1000


def stale_cases(cases: Iterable[Case], today: date, days: int = REVIEW_DAYS) -> tuple[Case, ...]:
    """The cases last verified, or else written, more than `days` days ago. A case with no dates is not stale."""
    return tuple(case for case in cases if (seen := last_looked_at(case)) and (today - seen).days > days)


def last_looked_at(case: Case) -> date | None:
    return case.last_verified or case.created_at


def near_duplicates(cases: Sequence[Case]) -> tuple[tuple[Case, ...], ...]:
    """Groups of cases whose questions are worded almost alike, in file order.

    Two questions are alike when they share 80% of their three-character sequences (Jaccard), ignoring case and
    punctuation, and have the same numbers and history: a question about 2023 is not the one about 2024.
    """
    kinds: dict[object, int] = {}
    wordings: dict[tuple[str, int], list[int]] = {}
    for index, case in enumerate(cases):
        question = case.question[-_COMPARED_CHARACTERS:]  # the end, since a long one starts with boilerplate
        words = re.findall(r"[\w+#]+", unicodedata.normalize("NFKC", question).casefold())
        text = f" {' '.join(words) or question} "
        kind = kinds.setdefault((case.history, *sorted(re.findall(r"\d+", text))), len(kinds))
        wordings.setdefault((text, kind), []).append(index)
    texts = [text for text, _ in wordings]
    leaders = list(range(len(texts)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for one, other in _candidates(texts, [kind for _, kind in wordings]):
        if leader(one) != leader(other) and _jaccard(texts[one], texts[other]) >= _SIMILARITY:
            leaders[leader(one)] = leader(other)
    groups: dict[int, list[int]] = {}
    for wording, indices in enumerate(wordings.values()):
        groups.setdefault(leader(wording), []).extend(indices)
    return tuple(tuple(cases[index] for index in sorted(group)) for group in groups.values() if len(group) > 1)


def _jaccard(one: str, other: str) -> float:
    first, second = ({text[start : start + 3] for start in range(len(text) - 2)} for text in (one, other))
    return len(first & second) / max(len(first | second), 1)


def _candidates(texts: list[str], kinds: list[int]) -> Iterator[tuple[int, int]]:
    """Pairs worth comparing, at most `_BANDS` for each text, by MinHash with banding (Broder, 1997).

    The libraries compare every pair in a bucket. On 20,000 questions from one template, rensa 0.5 took 4.1 s of CPU
    and datasketch 2.0 took 8.2 s, where this takes 0.4 s.
    """
    import numpy as np  # here, so that `status` can count stale cases without it

    if len(texts) < 2:
        return
    ends = [text.ljust(3) for text in texts]
    codes = np.frombuffer("".join(ends).encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    stops = np.cumsum([len(text) for text in ends])
    grams = codes[:-2] << np.uint64(42) | codes[1:-1] << np.uint64(21) | codes[2:]
    grams = np.delete(grams, np.concatenate([stops[:-1] - 2, stops[:-1] - 1]))  # those that span two texts
    starts = np.concatenate([[0], stops[:-1]]) - 2 * np.arange(len(ends))
    random = np.random.default_rng(0)
    odd = random.integers(2**63, size=_BANDS * _HASHES_PER_BAND + 1, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    grams *= odd[0]
    grams ^= grams >> np.uint64(32)
    signatures = np.stack([np.minimum.reduceat(grams * factor, starts) for factor in odd[1:]], axis=1)
    sketches, kind = signatures.astype(np.uint16), np.array(kinds)

    seen: set[tuple[int, int]] = set()
    for band in np.split(signatures, _BANDS, axis=1):
        keys = band.sum(axis=1)
        order = np.lexsort((keys, kind))
        best, partner = np.zeros(len(texts)), np.zeros(len(texts), np.intp)
        # A bucket may hold most of a templated set, so each text meets only its nearest few in it.
        for gap in range(1, _NEIGHBOURS + 1):
            left, right = order[:-gap], order[gap:]
            together = (keys[left] == keys[right]) & (kind[left] == kind[right])
            left, right = left[together], right[together]
            agreement = (sketches[left] == sketches[right]).mean(axis=1)
            better = agreement > best[right]
            best[right[better]], partner[right[better]] = agreement[better], left[better]
        likely = np.flatnonzero(best >= _SIMILARITY - 0.13)  # under three standard errors of the estimate
        pairs = set(zip(likely.tolist(), partner[likely].tolist(), strict=True)) - seen
        seen |= pairs
        yield from pairs


def cases_unverified(cases: Sequence[Case], today: date) -> Finding:
    stale = stale_cases(cases, today)
    return Finding(
        kind=Kind.REVIEW_DUE,
        topic="stale_cases",
        status=Status.FIRING if stale else Status.OK,
        summary=f"{len(stale)} of {len(cases)} cases have not been verified for {REVIEW_DAYS} days.",
        cases=tuple(case.id for case in stale[:CASES_NAMED]),
        notes=("Check each reference, then confirm it on the incident's page or set `last_verified` in the file.",)
        * bool(stale),
    )
