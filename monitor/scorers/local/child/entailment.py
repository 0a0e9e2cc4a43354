"""Asking an entailment model whether one text follows from another, and choosing what to show it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from monitor.scorers.local.child.models import CrossEncoder
from monitor.scorers.local.child.quantities import in_units_of
from monitor.scorers.local.child.text import terms
from monitor.scorers.local.jobs import ModelUnavailable

_EVIDENCE_BYTES = 400  # the models judge a few pertinent sentences better than a whole passage
_CANDIDATES = 40


class Inference(NamedTuple):
    entailment: float
    """Log odds."""
    contradiction: float
    """A probability."""


class Entailment:
    def __init__(self, name: str, model: CrossEncoder) -> None:
        if not {"entailment", "contradiction"} <= set(model.labels):
            raise ModelUnavailable(
                f"The local judge needs a model with the labels entailment and contradiction; {name} has "
                f"{', '.join(model.labels[:5])}."
            )
        self._model = model
        self._entails, self._contradicts = model.labels.index("entailment"), model.labels.index("contradiction")

    def infer(self, pairs: Sequence[tuple[str, str]]) -> list[Inference]:
        """For each (premise, hypothesis)."""
        if not pairs:
            return []
        chances = log_softmax(self._model.logits(pairs).astype(float), axis=1)
        odds = chances[:, self._entails] - logsumexp(np.delete(chances, self._entails, axis=1), axis=1)
        return list(map(Inference, odds.tolist(), np.exp(chances[:, self._contradicts]).tolist()))

    def follows(self, premise: str, hypothesis: str) -> Inference:
        return self.infer([(premise, hypothesis)])[0]


class SentenceIndex:
    """Sentences that may bear a claim out, however many: the model is shown the few that share its words."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self.sentences = list(dict.fromkeys(sentences))
        self._terms = [frozenset(terms(sentence)) for sentence in self.sentences]
        self._holding: dict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(self._terms):
            for term in own:
                self._holding[term].append(index)
        self._verbatim = frozenset(map(_bare, self.sentences))
        self.terms = frozenset(self._holding)

    def quotes(self, claim: str) -> bool:
        """Whether the claim is one of the sentences, word for word."""
        return _bare(claim) in self._verbatim

    def about(self, claim: str) -> tuple[str, str]:
        """The closest sentence, and the closest few in their own order. Quantities are put in the claim's units."""
        wanted = frozenset(terms(claim))
        shared = Counter(index for term in sorted(wanted) for index in self._holding.get(term, ()))
        candidates = heapq.nlargest(_CANDIDATES, shared, key=lambda index: (shared[index], -index))
        candidates += [index for index in range(min(_CANDIDATES, len(self._terms))) if index not in shared]
        chosen: list[int] = []
        missing, size = wanted, 0
        while candidates and size < _EVIDENCE_BYTES:
            # Words not yet covered count most, so that a claim that joins two facts finds both.
            gains = [len(self._terms[index] & missing) + 0.3 * shared[index] for index in candidates]
            chosen.append(candidates.pop(gains.index(max(gains))))
            missing -= self._terms[chosen[-1]]
            size += len(self.sentences[chosen[-1]].encode())
        closest, several = (" ".join(self.sentences[index] for index in sorted(own)) for own in (chosen[:1], chosen))
        return in_units_of(claim, closest), in_units_of(claim, several)


def _bare(sentence: str) -> str:
    return sentence.casefold().rstrip(".。 ")
