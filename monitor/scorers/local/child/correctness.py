"""Whether an answer gives what the question asks for, as a reference has it: 1, 0.5 or 0."""

from collections.abc import Sequence

from monitor.domain.grades import Score
from monitor.scorers.local.child.answer_text import AnswerText
from monitor.scorers.local.child.long_reference import facts_of, grade_against_prose
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.polar import is_bare, polarity, stance
from monitor.scorers.local.child.quantities import unmatched
from monitor.scorers.local.child.short_reference import grade_against_phrase
from monitor.scorers.local.child.text import (
    quoted,
)

_MOST_REFERENCES = 20


def correctness(answer: AnswerText, references: Sequence[str]) -> Score:
    best = None
    for reference in likeliest(answer, references):
        score = _against(answer, reference)
        if score.value == 1:
            return score
        best = score if best is None or score.value > best.value else best
    assert best is not None
    return best


def likeliest(answer: AnswerText, references: Sequence[str]) -> list[str]:
    """Those that share words with the answer, best first, or else the first two."""
    ranked = sorted(dict.fromkeys(map(str.strip, references)), key=answer.recall, reverse=True)[:_MOST_REFERENCES]
    return [reference for place, reference in enumerate(ranked) if place < 2 or answer.recall(reference)]


def _against(answer: AnswerText, reference: str) -> Score:
    plain = " ".join(statements(reference)) or reference
    if plain.casefold().rstrip(".") == answer.text.casefold().rstrip("."):
        return Score(1.0, f"It is the reference, {quoted(plain)}.")
    if (by_stance := _by_stance(answer, plain)) is not None:
        return by_stance
    facts = facts_of(reference)
    return grade_against_prose(answer, facts) if facts else grade_against_phrase(answer, plain)


def _by_stance(answer: AnswerText, reference: str) -> Score | None:
    texts = (reference, answer.text)
    if any(map(is_bare, texts)):
        expected, given = (stance(text, answer.question.punctuated, answer.nli) for text in texts)
    else:
        expected, given = map(polarity, texts)
    if expected is None or given is None:
        return None
    said = "yes" if given else "no"
    if given != expected:
        return Score(0.0, f"It says {said}, and the reference says the opposite: {quoted(reference)}.")
    if is_bare(answer.text) and unmatched(reference, answer.question.text):
        return Score(0.5, f"It says {said}, but leaves out the figures of {quoted(reference)}.")
    return Score(1.0, f"It says {said}, as the reference does.") if any(map(is_bare, texts)) else None
