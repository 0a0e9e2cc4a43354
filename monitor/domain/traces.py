"""What became of a trace, and how the monitor knows the traces of its own questions."""

import secrets
from enum import StrEnum

# A probe's trace id begins so. Any replica can then tell it from a user's without asking the one that sent it.
_PROBE_PREFIX = b"ragmon".hex()


class Outcome(StrEnum):
    RECORDED = "recorded"
    PROBE = "probe"
    NOT_A_QUESTION = "not_a_question"  # such as a health check, or indexing
    NO_QUESTION = "no_question"
    NO_ANSWER = "no_answer"
    FAILED = "failed"
    UNKNOWN_SERVICE = "unknown_service"  # counted in spans, and for no target


def new_probe_id() -> str:
    """W3C Trace Context asks that the last seven bytes be random, as samplers go by those."""
    return _PROBE_PREFIX + secrets.token_hex(10)


def is_probe(trace_id: str) -> bool:
    return trace_id.startswith(_PROBE_PREFIX)


def traceparent(trace_id: str) -> str:
    """Marked as sampled, so that a service which follows its caller's choice keeps the trace."""
    return f"00-{trace_id}-{secrets.token_hex(8)}-01"
