"""Telling a model's call on the side, as for a chat's title, from a question that was answered without retrieval."""

from sqlalchemy import Connection

from monitor.store import traffic
from monitor.traces.joining import Trace

_AN_ANSWER, _SAVED_UP = 5, 50  # calls
# An answer without a chain would look like a side call if it lost its retrieval. So many must pass without one.
_ANSWERS_TO_TRUST_AGAIN = 100


class SideCalls:
    """A bare call is on the side only while answers come, with their sources, from a chain or an agent.

    Each such answer allows for a few. So if a fault makes every answer a bare call, they soon count as answers.
    If it makes only some so, a user's feedback on one gives that away.
    Use it in one transaction, while no other writer can add to the target's traffic.
    """

    def __init__(self, connection: Connection, target: str) -> None:
        self._connection, self._target = connection, target
        self._allowed = traffic.side_calls_allowed(connection, target)

    def includes(self, trace: Trace) -> bool:
        """Ask once of each trace that holds a question and its answer."""
        if trace.has_chain:
            self._allowed += _AN_ANSWER * trace.has_sources
        elif trace.has_sources or trace.thumbs_down is not None:
            self._allowed = -_AN_ANSWER * _ANSWERS_TO_TRUST_AGAIN
        elif self._allowed > 0:
            self._allowed -= 1
            return True
        return False

    def save(self) -> None:
        traffic.allow_side_calls(self._connection, self._target, min(self._allowed, _SAVED_UP))
