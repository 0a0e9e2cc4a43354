"""Putting cases to an endpoint: each by itself, or in turn where they are one conversation."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace

from monitor.domain.answers import Endpoint, Reply, Unanswered
from monitor.domain.cases import Case, Turn
from monitor.domain.conversations import StartAgain, in_context, opening_of, questions_up_to, with_earlier_answers


@dataclass
class Thread:
    """One case, or one pass through a conversation as far as its last wanted turn."""

    last: Case
    wanted: dict[int, tuple[int, Case]] = field(default_factory=dict)  # by turn: its place among the cases, and itself

    def has_room_for(self, case: Case) -> bool:
        asked = (*case.history, Turn("user", case.question))
        return case.turn not in self.wanted and self.last.history[: len(asked)] == asked

    async def replies(self, endpoint: Endpoint) -> AsyncIterator[tuple[int, Reply]]:
        """A turn that is not wanted is asked too, since the later ones build on it, but its reply is not kept."""
        if not self.last.turn:
            yield self.wanted[0][0], await endpoint.ask(self.last)
            return
        session, answers, waiting = endpoint.conversation(), list[str](), dict(self.wanted)
        while waiting:
            turn = len(answers) + 1
            case = self.wanted[turn][1] if turn in self.wanted else self._leading_up(turn)
            reply = await session.ask(in_context(case, answers))
            if isinstance(reply, StartAgain):
                answers = []
            elif isinstance(reply, Unanswered):
                ended = Unanswered(f"An earlier turn got no answer. {reply.reason}")
                for number, (place, _) in sorted(waiting.items()):
                    yield place, reply if number == turn else ended
                return
            else:
                if turn in waiting:
                    yield waiting.pop(turn)[0], with_earlier_answers(reply, answers)
                answers.append(reply.text)

    def _leading_up(self, turn: int) -> Case:
        last, questions = self.last, questions_up_to(self.last)
        history = last.history[: len(opening_of(last)) + turn - 1]
        case = Case(id=f"{last.conversation}-turn-{turn}", question=questions[turn - 1], history=history)
        return replace(case, conversation=last.conversation, turn=turn)


def threads_of(cases: Sequence[Case]) -> list[Thread]:
    """A turn that is there twice is asked twice, each time in a conversation of its own."""
    threads: list[Thread] = []
    by_conversation: dict[str | None, list[Thread]] = {}
    for place, case in sorted(enumerate(cases), key=lambda each: -(each[1].turn or 0)):
        others = by_conversation.setdefault(case.conversation, []) if case.turn else []
        if (thread := next((each for each in others if each.has_room_for(case)), None)) is None:
            others.append(thread := Thread(case))
            threads.append(thread)
        thread.wanted[case.turn or 0] = place, case
    return threads
