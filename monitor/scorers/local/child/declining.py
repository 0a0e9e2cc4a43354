"""Telling an answer's statements from its refusals and courtesies, by their likeness to example sentences."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.scorers.judged import Declining
from monitor.scorers.local.child import examples
from monitor.scorers.local.child.inference import Entailment, JudgeModels
from monitor.scorers.local.child.text import negates, quoted, words
from monitor.scorers.local.jobs import Vectors

Role = Literal["refusal", "statement", "aside"]

_SHARPNESS = 2.0
_RIDGE = 0.05
_PRIOR = np.array([0.0, 1.0, 0.0])  # refusal, statement, aside: a sentence like no example is a statement
_DOUBT, _DOUBT_IF_NEGATED = 0.15, 0.6  # margins within which the entailment model is asked too
_ENTAILMENT_WEIGHT = 0.1
_ADMISSIONS = ("I have no information about that.", "I cannot help with that.")
_BUT = r"(?:however|but|that said|nevertheless|aber|jedoch|allerdings|mais|cependant|pero|sin embargo)\b|但|不过"
_BEFORE_CONTRAST = re.compile(rf"[,;，] ?(?={_BUT})", re.IGNORECASE)  # noqa: RUF001
_ON_SOURCES = re.compile(  # says what the passages are about, and so nothing about the world
    r"(?:\w+,? ){0,3}(?:documents?|passages?|sources?|context|text)(?: provided)?(?: \w+ly)? "
    r"(?:describ|discuss|cover|focus|talk|(?:provide|contain)s? information)",
    re.IGNORECASE,
)
_SOLVING = threading.Lock()
_SOLVED: dict[str, tuple[Vectors, NDArray[np.float64]]] = {}


class ParsedAnswer(NamedTuple):
    refusals: list[str]
    claims: list[str]
    """The sentences that say something about the world."""
    opens_by_refusing: bool

    def declining(self, answers_the_question: Callable[[], bool]) -> Declining:
        """An answer declines if it refuses, and the rest of it does not answer the question after all."""
        told = [claim for claim in self.claims if not claim.endswith((":", "?")) and not _ON_SOURCES.match(claim)]
        if self.refusals and not (told and (not self.opens_by_refusing or answers_the_question())):
            return Declining(True, f"It declines: {quoted(self.refusals[0])}")
        return Declining(False, f"It answers: {quoted(told[0])}" if told else "It does not decline.")


def parse(statements: Sequence[str], sources: Sequence[str], models: JudgeModels, nli: Entailment) -> ParsedAnswer:
    """A sentence that the `sources` hold word for word is quoted from them, however much it sounds like a refusal."""
    split = [(sentence, _BEFORE_CONTRAST.split(sentence, maxsplit=1)) for sentence in statements]
    clauses = list(dict.fromkeys(clause for _, own in split for clause in own))
    roles = dict(zip(clauses, _roles(clauses, models, nli), strict=True))
    for clause in clauses:
        if roles[clause] != "statement" and any(_holds(source, clause) for source in sources):
            roles[clause] = "statement"
    claims = [
        sentence if all(roles[clause] == "statement" for clause in own) else clause
        for sentence, own in split
        if (clause := next((clause for clause in own if roles[clause] == "statement"), ""))
    ]
    said = [roles[clause] for clause in clauses if roles[clause] != "aside" and not clause.endswith(":")]
    return ParsedAnswer([clause for clause in clauses if roles[clause] == "refusal"], claims, said[:1] == ["refusal"])


def _holds(source: str, clause: str) -> bool:
    """A few words, such as "I don't know", turn up in a passage by chance."""
    bare = clause.rstrip(".。").casefold()
    return bare == source.strip().rstrip(".。").casefold() or (len(words(clause)) > 4 and bare in source.casefold())


def _roles(clauses: list[str], models: JudgeModels, nli: Entailment) -> list[Role]:
    if not clauses:
        return []
    known, weights = _regression(models)
    roles: list[Role] = []
    likeness = _kernel(models.embed(clauses), known) @ weights + _PRIOR
    for clause, (refusal, statement, aside) in zip(clauses, likeness, strict=True):
        margin = refusal - max(statement, aside)
        if abs(margin) < (_DOUBT_IF_NEGATED if negates(clause) else _DOUBT):
            admitted = max(found.entailment for found in nli([(clause, text) for text in _ADMISSIONS]))
            margin += _ENTAILMENT_WEIGHT * (admitted + 1)
        # A figure, even a telephone number to call, is a claim to be checked.
        is_aside = aside > statement and not re.search(r"\d", clause)
        roles.append("refusal" if margin > 0 else "aside" if is_aside else "statement")
    return roles


def _regression(models: JudgeModels) -> tuple[Vectors, NDArray[np.float64]]:
    """Kernel ridge regression on the examples. Solved at first use, so that it suits whichever model is configured."""
    name = models.settings.embedding_model
    with _SOLVING:
        if name not in _SOLVED:
            groups = [group.strip().splitlines() for group in (examples.REFUSALS, examples.STATEMENTS, examples.ASIDES)]
            known = models.embed([sentence for group in groups for sentence in group])
            targets = np.repeat(np.eye(3), [len(group) for group in groups], axis=0) - _PRIOR
            _SOLVED[name] = known, np.linalg.solve(_kernel(known, known) + _RIDGE * np.eye(len(known)), targets)
        return _SOLVED[name]


def _kernel(vectors: Vectors, known: Vectors) -> NDArray[np.float64]:
    cosines: NDArray[np.float64] = vectors.astype(np.float64) @ known.T
    return np.exp(_SHARPNESS * (cosines - 1))
