"""Telling an answer's statements from its refusals and courtesies, by their likeness to example sentences."""

import re
import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from monitor.scorers.judged import Declining
from monitor.scorers.local.child import examples
from monitor.scorers.local.child.entailment import Entailment
from monitor.scorers.local.child.models import BiEncoder
from monitor.scorers.local.child.text import quoted, statements
from monitor.scorers.local.jobs import Vectors

_SHARPNESS = 2.0
_RIDGE = 0.05
_PRIOR = np.array([0.0, 1.0, 0.0])  # refusal, statement, aside: a sentence like no example is a statement
_DOUBT = 0.3  # a margin within which the entailment model is asked too
_ENTAILMENT_WEIGHT = 0.05
_ADMISSIONS = ("I have no information about that.", "I cannot help with that.")
_BUT = r"(?:however|but|that said|nevertheless|aber|jedoch|allerdings|mais|cependant|pero|sin embargo)\b|但|不过"
_CONTRAST = re.compile(_BUT, re.IGNORECASE)
_BEFORE_CONTRAST = re.compile(rf"[,;，] ?(?={_BUT})", re.IGNORECASE)  # noqa: RUF001
_SOLVING = threading.Lock()


@dataclass(frozen=True)
class ParsedAnswer:
    declining: Declining
    claims: list[str]
    """The sentences that say something about the world."""


def read(answer: str, embedder: BiEncoder, nli: Entailment) -> ParsedAnswer:
    """An answer declines if it refuses and states nothing, or opens by refusing and never goes on with a "but"."""
    split = [(sentence, _BEFORE_CONTRAST.split(sentence, maxsplit=1)) for sentence in statements(answer)]
    clauses = list(dict.fromkeys(clause for _, own in split for clause in own))
    roles = dict(zip(clauses, _roles(clauses, embedder, nli), strict=True))
    claims = [
        sentence if all(roles[clause] == "statement" for clause in own) else clause
        for sentence, own in split
        if (clause := next((clause for clause in own if roles[clause] == "statement"), ""))
    ]
    said = [clause for clause in clauses if roles[clause] != "aside"]
    refusals = [clause for clause in said if roles[clause] == "refusal"]
    goes_on = any(roles[clause] == "statement" and _CONTRAST.match(clause) for clause in said)
    if refusals and said[0] == refusals[0] and not goes_on:
        return ParsedAnswer(Declining(True, f"It declines: {quoted(refusals[0])}"), [])
    return ParsedAnswer(Declining(False, f"It answers: {quoted(claims[0] if claims else answer)}"), claims)


def _roles(clauses: list[str], embedder: BiEncoder, nli: Entailment) -> list[str]:
    if not clauses:
        return []
    with _SOLVING:
        known, weights = _regression(embedder)
    roles = []
    likeness = _kernel(embedder.embed(clauses), known) @ weights + _PRIOR
    for clause, (refusal, statement, aside) in zip(clauses, likeness, strict=True):
        margin = refusal - max(statement, aside)
        if abs(margin) < _DOUBT:
            admitted = max(found.entailment for found in nli.infer([(clause, text) for text in _ADMISSIONS]))
            margin += _ENTAILMENT_WEIGHT * (admitted + 1)
        # A figure, even a telephone number to call, is a claim to be checked.
        is_aside = aside > statement and not re.search(r"\d", clause)
        roles.append("refusal" if margin > 0 else "aside" if is_aside else "statement")
    return roles


@cache
def _regression(embedder: BiEncoder) -> tuple[Vectors, NDArray[np.float64]]:
    """Kernel ridge regression on the examples. Solved at load, so that it suits whichever model is configured."""
    groups = [group.strip().splitlines() for group in (examples.REFUSALS, examples.STATEMENTS, examples.ASIDES)]
    known = embedder.embed([sentence for group in groups for sentence in group])
    targets = np.repeat(np.eye(3), [len(group) for group in groups], axis=0) - _PRIOR
    return known, np.linalg.solve(_kernel(known, known) + _RIDGE * np.eye(len(known)), targets)


def _kernel(vectors: Vectors, known: Vectors) -> NDArray[np.float64]:
    cosines: NDArray[np.float64] = vectors.astype(np.float64) @ known.T
    return np.exp(_SHARPNESS * (cosines - 1))
