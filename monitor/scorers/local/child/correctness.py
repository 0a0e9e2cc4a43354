"""Whether an answer says what a reference says: 1, 0.5 or 0.

Shared words and entailment each miss what the other sees, so a fitted blend of the two decides, unless the answer
gives another number or contradicts the reference.
"""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from monitor.domain.grades import Score
from monitor.scorers.local.child.entailment import Entailment, Inference, SentenceIndex
from monitor.scorers.local.child.fitted import AGREEMENT
from monitor.scorers.local.child.language import ENGLISH
from monitor.scorers.local.child.polar import is_bare, polarity, stance
from monitor.scorers.local.child.quantities import in_units_of, unmatched
from monitor.scorers.local.child.text import is_phrase, names, negates, quoted, statements, terms, uninflected, words

_MOST_REFERENCES = 20
_WHOLE_ANSWER_BYTES = 1200
_COMPLETE, _PARTIAL = 0.7, 0.2  # shares of a reference's sentences
_SURE = 0.9
_AND = re.compile(r" (?:and|und|et|y) |[和、]")


class MatchFeatures(NamedTuple):
    """What the fitted blend weighs."""

    entailment: float
    recall: float

    @property
    def holds(self) -> bool:
        return AGREEMENT.log_odds(self) > 0


class ReferenceMatcher:
    """One answer, to be held against references."""

    def __init__(self, question: str, claims: Sequence[str], nli: Entailment, languages: Sequence[str]) -> None:
        self._question = question if question.endswith(("?", "？", ".")) else f"{question}?"  # noqa: RUF001
        self._asked = frozenset(terms(question))
        self._answer = " ".join(claims)
        self._evidence = SentenceIndex(claims)
        self._nli, self._foreign = nli, next((each for each in languages if each != ENGLISH), None)

    def grade(self, references: Sequence[str]) -> Score:
        best = None
        for reference in self.likeliest(references):
            score = self._against(reference)
            if score.value == 1:
                return score
            best = score if best is None or score.value > best.value else best
        assert best is not None
        return best

    def likeliest(self, references: Sequence[str]) -> list[str]:
        return sorted(dict.fromkeys(map(str.strip, references)), key=self._recall, reverse=True)[:_MOST_REFERENCES]

    def weigh_phrase(self, phrase: str) -> tuple[MatchFeatures, Inference]:
        whole = len(self._answer.encode()) <= _WHOLE_ANSWER_BYTES
        answer = in_units_of(phrase, self._answer) if whole else self._evidence.about(f"{self._question} {phrase}")[1]
        found = self._as_answers(answer, phrase)
        return MatchFeatures(found.entailment, self._recall(phrase)), found

    def _against(self, reference: str) -> Score:
        if reference.casefold().rstrip(".") == self._answer.casefold().rstrip("."):
            return Score(1.0, f"It is the reference, {quoted(reference)}.")
        if (by_stance := self._by_stance(reference)) is not None:
            return by_stance
        facts = [fact for fact in statements(reference) if not is_bare(fact) and not fact.endswith(":")]
        if is_phrase(reference) or not facts:
            return self._against_phrase(reference)
        return self._against_facts(facts)

    def _by_stance(self, reference: str) -> Score | None:
        texts = (reference, self._answer)
        if any(map(is_bare, texts)):
            expected, given = (stance(text, self._question, self._nli) for text in texts)
        else:
            expected, given = map(polarity, texts)
        if expected is None or given is None:
            return None
        said = "yes" if given else "no"
        if given != expected:
            return Score(0.0, f"It says {said}, and the reference says the opposite: {quoted(reference)}.")
        if is_bare(self._answer) and unmatched(reference, self._question):
            return Score(0.5, f"It says {said}, but leaves out the figures of {quoted(reference)}.")
        return Score(1.0, f"It says {said}, as the reference does.") if any(map(is_bare, texts)) else None

    def _against_phrase(self, phrase: str) -> Score:
        if wrong := self._other_figure(phrase, self._answer):
            return Score(0.0, wrong)
        agreement, found = self.weigh_phrase(phrase)
        # Naming the reference is not always giving it: "not Paris", or either option of "Paris or Rome?".
        doubtful = negates(self._evidence.about(phrase)[0]) != negates(phrase) or self._asked >= set(terms(phrase))
        if agreement.recall == 1 and self._foreign and not doubtful:
            # The multilingual model sees a contradiction in about one in ten answers that plainly hold the reference.
            return Score(1.0, f"It gives the reference, {quoted(phrase)}.")
        if found.contradiction > (0.5 if doubtful else _SURE if agreement.recall < 1 else 0.99):
            return Score(0.0, f"It contradicts the reference, {quoted(phrase)}.")
        if agreement.holds and (found.entailment > 0 or self._touches_each_part(phrase)):
            return Score(1.0, f"It gives the reference, {quoted(phrase)}.")
        if agreement.recall >= 1 / 3 and found.contradiction < 0.5 and not self._other_name(f"is {phrase}"):
            return Score(0.5, f"It gives only part of the reference, {quoted(phrase)}.")
        return Score(0.0, f"It does not give the reference, {quoted(phrase)}.")

    def _against_facts(self, facts: list[str]) -> Score:
        checked = [self._check(fact, alone=len(facts) == 1) for fact in facts]
        missing = [fact for fact, (stated, _) in zip(facts, checked, strict=True) if not stated]
        conflict = next((conflict for _, conflict in checked if conflict), None)
        share = 1 - len(missing) / len(facts)
        count = f"It states {len(facts) - len(missing)} of the reference's {len(facts)} sentences."
        if conflict:
            # In a long reference, one apparent conflict among many agreements is as likely the model's mistake.
            partly = len(facts) > 2 and share >= _PARTIAL
            return Score(0.5, f"{conflict} {count}") if partly else Score(0.0, conflict)
        if share >= _COMPLETE:
            return Score(1.0, count if len(facts) > 1 else f"It states the reference, {quoted(facts[0])}")
        if share < _PARTIAL and not self._is_excerpt_of(facts):
            return Score(0.0, f"It does not state {quoted(missing[0])}" + (f" {count}" if len(facts) > 1 else ""))
        if len(facts) == 1 and self._touches_each_part(facts[0]) and not self._missing_figures(facts[0]):
            return Score(1.0, f"It is a short form of the reference, {quoted(facts[0])}")
        return Score(0.5, f"It is partly right, but leaves out some or all of {quoted(missing[0])}")

    def _check(self, fact: str, *, alone: bool) -> tuple[bool, str | None]:
        """Whether the answer states the fact, and how it conflicts with it, if it does."""
        if self._evidence.quotes(fact):
            return True, None
        closest, several = self._evidence.about(fact)
        found = self._nli.follows(f"{self._question} {several}", fact)
        if found.entailment < 0 and closest != several:
            found = max(found, self._nli.follows(f"{self._question} {closest}", fact))
        own = set(terms(fact))
        on_its_subject = alone or len(own & {*terms(closest), *self._asked}) >= len(own) / 2
        if on_its_subject and (wrong := self._other_figure(fact, several if alone else closest)):
            return False, wrong
        if found.contradiction > (0.5 if alone else _SURE):
            return False, f"It contradicts {quoted(fact)}" if on_its_subject else None
        if found.entailment > 0:
            return not (self._other_name(fact) and found.entailment < 2), None
        intact = self._touches_each_part(fact) and not self._missing_figures(fact) and not self._other_name(fact)
        return intact and MatchFeatures(found.entailment, self._recall(fact)).holds, None

    def _is_excerpt_of(self, facts: list[str]) -> bool:
        """Whether the reference bears out a terse answer, and the answer holds more than the question did."""
        informative = (self._evidence.terms - self._asked) & set(terms(in_units_of(self._answer, " ".join(facts))))
        if not informative or len(self._evidence.sentences) > 2:
            return False
        _, reference = SentenceIndex(facts).about(f"{self._question} {self._answer}")
        return self._as_answers(reference, self._answer).entailment > 0

    def _as_answers(self, given: str, expected: str) -> Inference:
        return self._nli.follows(
            f"Question: {self._question} Answer: {given}", f"The answer is {expected.rstrip('.')}."
        )

    def _recall(self, reference: str) -> float:
        """The share that the answer holds of what the reference adds to the question."""
        wanted = set(terms(in_units_of(self._answer, reference)))
        if not wanted:
            return float(bool(words(reference)) and set(words(reference)) <= set(words(self._answer)))
        wanted = wanted - self._asked or wanted
        said: Set[str] = self._evidence.terms
        if self._foreign:
            wanted, said = uninflected(wanted, self._foreign), uninflected(said, self._foreign)
        return len(wanted & said) / len(wanted)

    def _touches_each_part(self, reference: str) -> bool:
        parts = re.split(f", |{_AND.pattern}", reference) if _AND.search(reference) else []
        return all(self._recall(part) > 0 for part in parts if set(terms(part)) - self._asked)

    def _missing_figures(self, reference: str) -> bool:
        return bool(unmatched(reference, f"{self._answer} {self._question}"))

    def _other_figure(self, reference: str, said: str) -> str | None:
        for expected in unmatched(reference, self._answer):
            for given in unmatched(said, f"{reference} {self._question}"):
                if expected.rivals(given):
                    return f"It says {quoted(given.text)} where the reference says {quoted(expected.text)}."
        return None

    def _other_name(self, reference: str) -> bool:
        absent = names(reference) - self._evidence.terms - self._asked
        return bool(absent and names(f"is {self._answer}") - set(terms(reference)) - self._asked)
