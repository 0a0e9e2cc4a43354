"""A question, and the conversation that a follow-up such as "and in Spain?" needs."""

import re
from collections.abc import Sequence

from monitor.domain.cases import Turn
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.text import encodable, terms

_QUESTION_BYTES = 600  # more would crowd the answer out of the model's window
_EARLIER_BYTES = 200
_RECENT_TURNS = 4
_TURN_CHARACTERS = 4000
_ANOTHER_QUESTION = re.compile(r",? and (?=(?:\w+ )?(?:what|who|which|when|where|why|how)\b)", re.IGNORECASE)
_POINTS_BACK = re.compile(r"^(?:and|what about|how about)\b|\b(?:it|its|they|them|those|he|she)\b", re.IGNORECASE)
_PROCEDURE = re.compile(r"\bhow (?:to|(?:do|can|should) (?:i|we|you))\b|\bsteps\b", re.IGNORECASE)


class Question:
    def __init__(self, text: str, history: Sequence[Turn] = ()) -> None:
        self.text = _ending(text, _QUESTION_BYTES)
        self.terms = frozenset(terms(self.text))
        recent = [Turn(role, encodable(content[:_TURN_CHARACTERS])) for role, content in history[-_RECENT_TURNS:]]
        self.earlier = [turn.content for turn in recent]
        asked = [turn.content for turn in recent if turn.role == "user"][-1:]
        told = [said for turn in recent[-1:] if turn.role != "user" for said in statements(turn.content)[:1]]
        self.after_question, self.after_answer = (
            " ".join([*(_ending(text, _EARLIER_BYTES) for text in before), self.text]) for before in (asked, told)
        )

    @property
    def leans_back(self) -> bool:
        """Whether it is a follow-up that means little alone."""
        return bool(self.earlier) and (len(self.terms) <= 1 or _POINTS_BACK.search(self.text) is not None)

    @property
    def standalone(self) -> str:
        return self.after_question if self.leans_back else self.text

    @property
    def parts(self) -> list[str]:
        """The things that it asks: two in "Who leads it, and when is it due?"."""
        return _ANOTHER_QUESTION.split(self.text)

    @property
    def asks_for_steps(self) -> bool:
        return _PROCEDURE.search(self.text) is not None

    @property
    def punctuated(self) -> str:
        return self.text if self.text.endswith(("?", "？", ".")) else f"{self.text}?"  # noqa: RUF001


def _ending(text: str, size: int) -> str:
    return text.strip().encode(errors="replace")[-size:].decode(errors="ignore")
