"""Whether an answer agrees with what the system usually says. The judge of correctness decides, with no reference."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.citations import without_marks
from monitor.domain.grades import Failed, Grade, Grades, Score, Skipped
from monitor.domain.metrics import CONSISTENCY, CORRECTNESS, NO_FALSE_DECLINE, metric_named
from monitor.domain.text import WORD, short
from monitor.domain.text_limits import cut_short

JUDGED_BY = (CORRECTNESS, NO_FALSE_DECLINE)
USED_TO_SAY = "It used to say"

_AGREES = Score(1.0)
_QUOTED = 100  # characters
_COMPARED = 20  # figures or sentences of each answer
_FIGURE = re.compile(r"[$€£]?\d+(?:[.,:]\d+)*(?: ?%| (?!(?:and|or|to|in|of|for|the|is)\b)[^\W\d]+)?")
_LIST_NUMBER = re.compile(r"^\s*\d+[.)] ", re.MULTILINE)
_SENTENCE = re.compile(r"(?<=[.!?。])\s+|\n+")

Judge = Callable[[Sequence[Item]], Awaitable[list[Grades]]]


async def consistency_grades(items: Sequence[Item], usual_answers: Mapping[str, str], judge: Judge) -> list[Grade]:
    """Two answers agree if either is right by the other. So saying more, or less, is no disagreement."""
    grades = [_without_judge(item, usual_answers.get(item.case.id)) for item in items]
    pairs = {
        at: (case, usual_answers[case.id], answer.text) for at, (case, answer) in enumerate(items) if not grades[at]
    }
    forth = dict(zip(pairs, await judge([_held_against(*each) for each in pairs.values()]), strict=True))
    doubted = {
        at: each for at, each in pairs.items() if isinstance(own := forth[at][CORRECTNESS], Score) and own.value < 1
    }
    reversed_items = [_held_against(case, today, usual) for case, usual, today in doubted.values()]
    back = dict(zip(doubted, await judge(reversed_items), strict=True))
    return [grade or _ruled(forth[at], back.get(at), *pairs[at][1:]) for at, grade in enumerate(grades)]


def what_differs(usual: str, today: str) -> str:
    """A figure if one has changed, or else the first sentence that has."""
    before, after = (_LIST_NUMBER.sub("", without_marks(text)) for text in (usual, today))
    old, new = _only_in(_FIGURE, before, after), _only_in(_FIGURE, after, before)
    rivals = [(one, other) for one in old for other in new if _unit(one) == _unit(other)]
    if not rivals:
        old, new = ([part.strip() for part in _SENTENCE.split(text) if part.strip()] for text in (before, after))
        gone = next((each for each in old if each not in new), usual)
        words = set(WORD.findall(gone))
        added = [each for each in new if each not in old][:_COMPARED] or [today]
        rivals = [(gone, max(added, key=lambda each: len(words.intersection(WORD.findall(each)))))]
    then, now = (short(text, _QUOTED).rstrip(" .") for text in rivals[0])
    return f'{USED_TO_SAY} "{then}", and now says "{now}".'


def _without_judge(item: Item, usual: str | None) -> Grade | None:
    if reason := metric_named(CONSISTENCY).why_skipped(*item):
        return Skipped(reason)
    if usual is None:
        return Skipped("it is compared with its reference" if item.case.references else "it has no earlier answer")
    if not item.answer.text.strip():
        return Score(0.0, "The answer is empty.")
    return cut_short([CONSISTENCY], item.answer) or (_AGREES if item.answer.text == usual else None)


def _held_against(case: Case, reference: str, answer: str) -> Item:
    asked = Case(id=case.id, question=case.question, history=case.history, reference_answer=reference)
    return Item(asked, Answer(text=answer))


def _ruled(forth: Grades, back: Grades | None, usual: str, today: str) -> Grade:
    if back is None:
        return _AGREES if isinstance(grade := forth[CORRECTNESS], Score) else grade
    if isinstance(back[CORRECTNESS], Failed | Skipped):
        return back[CORRECTNESS]
    declines, declined = (_value(grades[NO_FALSE_DECLINE]) == 0 for grades in (forth, back))
    if declined:
        return _AGREES if declines else Skipped("it used to decline, so there is nothing to agree with")
    value = 0.0 if declines else max(_value(grades[CORRECTNESS]) or 0 for grades in (forth, back))
    return _AGREES if value == 1 else Score(value, what_differs(usual, today))


def _value(grade: Grade) -> float | None:
    return grade.value if isinstance(grade, Score) else None


def _only_in(pattern: re.Pattern[str], text: str, other: str) -> list[str]:
    others = {each.split()[0] for each in pattern.findall(other)}
    return [each for each in pattern.findall(text) if each.split()[0] not in others][:_COMPARED]


def _unit(figure: str) -> str:
    return re.sub(r"[\d.,: ]|s$", "", figure)
