"""Live conversations: each turn is a case, and is asked after the system's own answers to the turns before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case, Turn

MAX_TURNS = 100
_KEPT_CHARACTERS = 4000  # of each earlier answer, which every later turn stores again


@dataclass(frozen=True, slots=True)
class StartAgain(Unanswered):
    """The turn failed, but its session may hold it. The conversation has a new session, and wants its first turn."""


def questions_up_to(case: Case) -> tuple[str, ...]:
    """What must be asked, in order, to reach this turn; its own question is the last."""
    return (*(turn.content for turn in case.history[len(opening_of(case)) :]), case.question)


def opening_of(case: Case) -> tuple[Turn, ...]:
    """The part of its history that is written in the eval set, and not asked."""
    return case.history[: len(case.history) - ((case.turn or 1) - 1)]


def in_context(case: Case, earlier_answers: Sequence[str] | None) -> Case:
    """The turn as the system and the judge see it, with an answer after each earlier question."""
    questions = questions_up_to(case)[:-1] if earlier_answers else ()
    # A case that is in context already ends with an answer.
    if not earlier_answers or len(earlier_answers) != len(questions) or case.history[-1].role != "user":
        return case
    pairs = zip(questions, earlier_answers, strict=True)
    said = (turn for question, answer in pairs for turn in (Turn("user", question), Turn("assistant", answer)))
    return replace(case, history=(*opening_of(case), *said))


def with_earlier_answers(answer: Answer, earlier: Sequence[str]) -> Answer:
    return replace(answer, earlier_answers=tuple(text[:_KEPT_CHARACTERS] for text in earlier) or None)
