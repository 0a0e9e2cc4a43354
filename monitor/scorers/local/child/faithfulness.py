"""How fully the passages support an answer, claim by claim."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monitor.domain.grades import Grade, Score, Skipped
from monitor.scorers.local.child.fitted import PASS_MARK, chance, weights
from monitor.scorers.local.child.inference import Entailment
from monitor.scorers.local.child.polar import is_bare, polarity, proposition
from monitor.scorers.local.child.quantities import Quantity, in_units_of, quantities, unmatched
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.sentence_index import SentenceIndex
from monitor.scorers.local.child.text import is_phrase, mass, names, negates, quoted, sentences, share, terms
from monitor.scorers.local.jobs import Vectors

_SETTLED = 2.0  # log odds of entailment past which a claim is not read again
_FEW_CLAIMS = 3  # each of so few decides the grade, and is worth a second reading
_MANY_CLAIMS = 8
_FRAGMENT_TERMS = 4
_UNASSERTED = (":", "?", "：", "？")  # noqa: RUF001


class ClaimFeatures(NamedTuple):
    """A word is new if it is in neither the passages nor the conversation."""

    entailment: float
    contradiction: float
    in_closest: float
    """The share of the claim's words that one sentence holds."""
    in_excerpt: float
    known_pairs: float
    """The share of its neighbouring words that are neighbours in a passage too."""
    new_share: float
    new_words: float
    new_in_answer: float
    """The share of new words in the whole answer: inventions come together."""
    new_figure: float
    misplaced_figure: float
    """The passages give the figure, but not where they speak of the claim's subject."""
    new_name: float
    other_polarity: float
    length: float


class CheckedClaim(NamedTuple):
    claim: str
    support: float
    why_not: str = "The passages do not support"


def overall(supports: Sequence[float], length_power: float, strictness: float) -> float:
    """Between the product, which punishes length, and the mean, which hides one invention among many truths."""
    together = math.prod(support ** (strictness * len(supports) ** -length_power) for support in supports)
    # No number of truths makes up for one claim that is plainly invented.
    return float(min(together, min(supports) ** (strictness * _MANY_CLAIMS**-length_power)))


class ClaimChecker:
    """The passages of one answer. Give `embed` where they are in another language, and share no words with it."""

    def __init__(
        self,
        question: Question,
        passages: Sequence[str],
        nli: Entailment,
        embed: Callable[[Sequence[str]], Vectors] | None = None,
    ) -> None:
        self._question = question.text
        conversation = (question.text, *question.earlier)
        self._index = SentenceIndex(sentence for passage in passages for sentence in sentences(passage))
        self._asked = {term for text in conversation for term in terms(text)}
        self._known = self._index.terms | self._asked
        self._pairs = {pair for text in (question.text, *passages) for pair in pairwise(terms(text))}
        self._figures = {figure for text in (*conversation, *passages) for figure in quantities(text)}
        self._nli = nli
        self._embed = embed if self._index.sentences else None

    def grade(self, statements: Sequence[str]) -> Grade:
        checks = self._check(statements)
        if not checks:
            return Skipped("the answer makes no claim")
        value = round(overall([check.support for check in checks], **weights()["overall"]), 4)
        if value >= PASS_MARK:
            return Score(
                value, "The passages support " + (f"its {len(checks)} claims." if checks[1:] else "its claim.")
            )
        weakest = min(checks, key=lambda check: check.support)
        count = f" It is the weakest of {len(checks)} claims." if checks[1:] else ""
        return Score(value, f"{weakest.why_not}: {quoted(weakest.claim)}{count}")

    def features(self, statements: Sequence[str]) -> dict[str, ClaimFeatures | None]:
        """By claim. One that quotes a passage needs none."""
        claims = _claims(statements)
        read = {claim: self._hypothesis(claim, len(claims)) for claim in claims if not self._index.quotes(claim)}
        excerpts = {claim: self._index.excerpt(hypothesis) for claim, hypothesis in read.items()}
        inferred = self._nli([(excerpts[claim], hypothesis) for claim, hypothesis in read.items()])
        said = {term for claim in claims for term in terms(claim)}
        found: dict[str, ClaimFeatures | None] = dict.fromkeys(claims)
        for (claim, hypothesis), inference in zip(read.items(), inferred, strict=True):
            if inference.entailment < _SETTLED and len(claims) <= _FEW_CLAIMS:
                [again] = self._nli([(self._index.excerpt_in_context(hypothesis), hypothesis)])
                inference = inference._replace(entailment=max(inference.entailment, again.entailment))
            excerpt, closest = excerpts[claim], self._index.closest(hypothesis)
            in_order = terms(in_units_of(excerpt, claim))
            own, pairs = set(in_order), set(pairwise(in_order))
            in_closest = share(own, set(terms(closest)))
            found[claim] = ClaimFeatures(
                *inference,
                in_closest=in_closest,
                in_excerpt=share(own, self._asked.union(terms(excerpt))),
                known_pairs=len(pairs & self._pairs) / len(pairs) if pairs else in_closest,
                new_share=share(own, own - self._known),
                new_words=math.log1p(mass(own - self._known)),
                new_in_answer=share(said, said - self._known),
                new_figure=self._new_figure(claim) is not None,
                misplaced_figure=bool(unmatched(claim, f"{closest} {self._question}")) * in_closest,
                new_name=bool(self._new_names(claim, hypothesis)),
                other_polarity=(negates(claim) != negates(closest)) * in_closest,
                length=math.log1p(mass(own)),
            )
        return found

    def _check(self, statements: Sequence[str]) -> list[CheckedClaim]:
        if not _claims(statements):
            return [self._check_yes_or_no(bare) for bare in statements[:1] if is_bare(bare)]
        if self._embed:
            return [self._check_translated(claim) for claim in _claims(statements)]
        return [
            CheckedClaim(claim, chance(own), self._why_not(claim, own)) if own else CheckedClaim(claim, 1.0)
            for claim, own in self.features(statements).items()
        ]

    def _why_not(self, claim: str, features: ClaimFeatures) -> str:
        if figure := self._new_figure(claim):
            return f"The passages do not give {quoted(figure.text)}"
        if features.contradiction > 0 and features.in_closest >= 0.5:
            return f"The passages say {quoted(self._index.closest(claim))}, which contradicts"
        return "The passages do not hold every name in" if features.new_name else "The passages do not support"

    def _hypothesis(self, claim: str, claims: int) -> str:
        """A lone name or figure means nothing without its question."""
        is_fragment = claims == 1 and len(set(terms(claim))) <= _FRAGMENT_TERMS and is_phrase(claim)
        return f"{self._question} {claim}" if is_fragment else claim

    def _new_figure(self, claim: str) -> Quantity | None:
        return next((figure for figure in quantities(claim) if not any(map(figure.equals, self._figures))), None)

    def _new_names(self, claim: str, hypothesis: str) -> set[str]:
        return names(claim if claim == hypothesis else f"is {claim}") - self._known

    def _check_yes_or_no(self, answer: str) -> CheckedClaim:
        affirmed = proposition(self._question)
        premises = (
            self._by_meaning(affirmed)
            if self._embed
            else (self._index.closest(affirmed), self._index.excerpt(affirmed))
        )
        found = self._nli([(premise, affirmed) for premise in premises])
        odds = max(own.entailment if polarity(answer) else own.contradiction for own in found)
        return CheckedClaim(f"{self._question} {answer}", float(expit(odds)))

    def _check_translated(self, claim: str) -> CheckedClaim:
        if figure := self._new_figure(claim):
            return CheckedClaim(claim, 0.0, f"The passages do not give {quoted(figure.text)}")
        found = self._nli([(premise, claim) for premise in self._by_meaning(claim)])
        return CheckedClaim(claim, float(expit(max(own.entailment for own in found) + _SETTLED)))

    def _by_meaning(self, claim: str) -> tuple[str, str]:
        """The closest sentence, and the closest three."""
        assert self._embed is not None
        known = self._index.sentences
        nearest = np.argsort(-self._embed(known) @ self._embed([claim])[0])[:3]
        return known[nearest[0]], " ".join(known[index] for index in sorted(nearest))


def _claims(statements: Sequence[str]) -> list[str]:
    """Lead-ins and questions claim nothing, and a yes is judged by the words that go with it."""
    return [text for text in dict.fromkeys(statements) if not text.endswith(_UNASSERTED) and not is_bare(text)]
