"""What became of a trace, and how the monitor knows the traces of its own questions."""

import re
import secrets
from enum import StrEnum

# A probe's trace id begins so. Any replica can then tell it from a user's without asking the one that sent it.
PROBE_PREFIX = b"ragmon".hex()


class TraceOutcome(StrEnum):
    RECORDED = "recorded"
    PROBE = "probe"
    NOT_A_QUESTION = "not_a_question"  # such as a health check, or indexing
    SIDE_CALL = "side_call"  # of a model, as for a chat's title
    NO_QUESTION = "no_question"
    NO_ANSWER = "no_answer"
    FAILED = "failed"
    UNKNOWN_SERVICE = "unknown_service"  # counted in spans, and for no target


def probe_traceparent() -> str:
    """A W3C `traceparent`, marked as sampled. Samplers go by the id's last seven bytes, which are random."""
    trace_id = PROBE_PREFIX + secrets.token_hex(10)
    return f"00-{trace_id}-{probe_span_id(trace_id)}-01"


def probe_span_id(trace_id: str) -> str:
    """Of the monitor's own span, which is never sent. Its child is where the question came into the service."""
    return trace_id[16:]


def trace_id_in(traceparent: str) -> str | None:
    return found[1] if (found := re.match("00-([0-9a-f]{32})-", traceparent)) else None


def is_probe(trace_id: str) -> bool:
    return trace_id.startswith(PROBE_PREFIX)
