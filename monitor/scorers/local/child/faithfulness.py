"""How fully the passages support an answer, claim by claim."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monitor.domain.grades import Grade, Score, Skipped
from monitor.scorers.local.child.entailment import Entailment, SentenceIndex
from monitor.scorers.local.child.fitted import SUPPORT
from monitor.scorers.local.child.models import BiEncoder
from monitor.scorers.local.child.polar import is_bare, polarity, proposition
from monitor.scorers.local.child.quantities import in_units_of, quantities
from monitor.scorers.local.child.text import is_phrase, names, quoted, sentences, terms

_SETTLED = 2.0  # log odds of entailment at which one sentence is evidence enough
_SURE = 0.9
_FAULTY = 0.1  # the most that a claim with a definite fault gets
_FLAWED = 0.5  # the most that an answer with such a claim gets
_SUPPORTED = 0.7
_FRAGMENT_TERMS = 4


class SupportFeatures(NamedTuple):
    """What the fitted blend weighs."""

    entailment: float
    new_words: float
    """The share of the claim's terms that are in neither the passages nor the question."""
    new_figure: float


class CheckedClaim(NamedTuple):
    claim: str
    support: float
    fault: str | None = None
    features: SupportFeatures | None = None


class ClaimChecker:
    """The passages of one answer. Give an `embedder` where they are in another language, and share no words with it."""

    def __init__(self, question: str, passages: Sequence[str], nli: Entailment, embedder: BiEncoder | None = None):
        self._question = question
        self._evidence = SentenceIndex(sentence for passage in passages for sentence in sentences(passage))
        self._known = self._evidence.terms | set(terms(question))
        self._figures = {figure for text in (question, *passages) for figure in quantities(text)}
        self._nli = nli
        self._embedder = embedder if self._evidence.sentences else None
        self._vectors = self._embedder.embed(self._evidence.sentences) if self._embedder else None

    def grade(self, claims: Sequence[str]) -> Grade:
        checks = self.check(claims)
        if not checks:
            return Skipped("the answer makes no claim")
        # Between the product, which punishes length, and the mean, which hides one invention among many truths.
        value = math.prod(check.support ** (len(checks) ** -0.5) for check in checks)
        weakest = min(checks, key=lambda check: (check.fault is None, check.support))
        if weakest.fault:
            return Score(round(min(value, _FLAWED), 4), f"{weakest.fault}: {quoted(weakest.claim)}")
        if doubtful := sum(check.support < _SUPPORTED for check in checks):
            reason = f"The passages do not support {doubtful} of {len(checks)} claims. Least: {quoted(weakest.claim)}"
        elif value < _SUPPORTED:
            reason = f"The passages support its claims only loosely. Least: {quoted(weakest.claim)}"
        else:
            reason = "The passages support " + (f"all {len(checks)} claims." if len(checks) > 1 else "its claim.")
        return Score(round(value, 4), reason)

    def check(self, claims: Sequence[str]) -> list[CheckedClaim]:
        stated = [claim for claim in dict.fromkeys(claims) if not claim.endswith((":", "?", "：", "？"))]  # noqa: RUF001
        full = [claim for claim in stated if not is_bare(claim)]
        if stated and not full:
            return [self._check_yes_or_no(stated[0])]
        return [self._check(claim, alone=len(full) == 1) for claim in full]

    def _check(self, claim: str, *, alone: bool) -> CheckedClaim:
        if self._evidence.quotes(claim):
            return CheckedClaim(claim, 1.0)
        own = set(terms(claim))
        is_fragment = alone and len(own) <= _FRAGMENT_TERMS and is_phrase(claim)
        hypothesis = f"{self._question} {claim}" if is_fragment else claim
        closest, several = self._about(hypothesis)
        # One sentence first: it is cheaper, and beside other instructions the model takes a true one for a conflict.
        found = self._nli.follows(closest, hypothesis)
        entailment = found.entailment
        if entailment < _SETTLED and several != closest:
            entailment = max(entailment, self._nli.follows(several, hypothesis).entailment)
        figure = next((new for new in quantities(claim) if not any(map(new.equals, self._figures))), None)
        if self._embedder:
            return CheckedClaim(claim, float(expit(entailment + _SETTLED)) * (_FAULTY if figure else 1))

        own = set(terms(in_units_of(several, claim)))
        features = SupportFeatures(entailment, len(own - self._known) / max(len(own), 1), float(figure is not None))
        on_its_subject = len(set(terms(hypothesis)) & set(terms(closest))) >= len(set(terms(hypothesis))) / 2
        fault = None
        if figure and entailment < _SETTLED:
            fault = f"The passages do not give {quoted(figure.text)}"
        elif entailment < 0 and found.contradiction > _SURE and on_its_subject:
            fault = f"The passages say {quoted(closest)}, which contradicts"
        elif entailment < 0 and names(f"is {claim}" if is_fragment else claim) - self._known:
            fault = "The passages do not hold every name in"
        support = float(expit(SUPPORT.log_odds(features)))
        return CheckedClaim(claim, min(support, _FAULTY) if fault else support, fault, features)

    def _check_yes_or_no(self, answer: str) -> CheckedClaim:
        affirmed = proposition(self._question)
        found = self._nli.infer([(premise, affirmed) for premise in self._about(affirmed)])
        support = max(float(expit(own.entailment)) if polarity(answer) else own.contradiction for own in found)
        return CheckedClaim(f"{self._question} {answer}", support)

    def _about(self, claim: str) -> tuple[str, str]:
        if self._embedder is None or self._vectors is None:
            return self._evidence.about(claim)
        nearest = np.argsort(-self._vectors @ self._embedder.embed([claim])[0])[:3]
        known = self._evidence.sentences
        return known[nearest[0]], " ".join(known[index] for index in sorted(nearest))
