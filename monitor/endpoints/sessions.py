"""The id under which a service keeps one conversation."""

from dataclasses import dataclass
from typing import Any

import httpx

from monitor.endpoints import replies
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.paths import search

_LONGEST_ID = 4096
_REPLY_MEGABYTES = 1


@dataclass(slots=True)
class Session:
    id: str | int | None = None
    answered: bool = False
    was_greeted: bool = False  # the last reply only opened it
    trace_id: str | None = None  # of its last request
    spoilt_by: EndpointError | None = None  # the fault of a turn that it may hold all the same
    restarts: int = 0  # from a later turn

    def start_again(self) -> None:
        self.restarts += self.answered
        self.id, self.answered, self.spoilt_by = None, False, None


class SpoiltSessionError(Exception):
    """A retry is due, and the session would hold its turn twice."""

    def __init__(self, fault: EndpointError) -> None:
        self.fault = fault


def as_session_id(value: Any) -> str | int | None:
    """A number stays one, because it is sent back."""
    return value if type(value) in (str, int) and 0 < len(str(value)) <= _LONGEST_ID else None


async def read_opened(path: str, response: httpx.Response, _started: float) -> str | int:
    document = replies.json_or_text(await replies.text_of(response, _REPLY_MEGABYTES))
    if (session_id := as_session_id(search(path, document))) is None:
        raise EndpointError("The reply has no id where endpoint.open_session.id points", "fix that mapping")
    return session_id
