"""What can go wrong with a call, sorted by what to do about it. Every text is for users and holds no secret."""

import re
from collections.abc import Mapping

from monitor.domain.network import retry_after


class CallError(Exception):
    """A request got no usable reply."""


class OutageError(CallError):
    """No request can succeed until someone mends something."""


class BadReplyError(CallError):
    """The model replied, but not with the whole of what was asked for."""


class TransientError(CallError):
    """Worth another attempt."""


class CallTimeoutError(TransientError):
    """A deadline passed. `sent` tells whether the server may be at work on the call, and billing for it."""

    def __init__(self, reason: str, *, sent: bool) -> None:
        super().__init__(reason)
        self.sent = sent


class RateLimitError(CallError):
    def __init__(self, reason: str, seconds: float | None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class OverBudgetError(CallError):
    """The day's budget is spent."""


# Gemini words a per-minute limit as "exceeded your current quota" too, so go by codes and not by that sentence.
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|spend_limit|usage_limit|billing_(not_active|hard)|budget_exceeded"
)
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)")


def classify(status: int, body: str, said: str, headers: Mapping[str, str]) -> CallError:
    """Sort an error reply. `body` is searched, and `said`, the server's message made safe, is quoted."""
    body = body.lower()
    quote = f"(HTTP {status}: {said})" if said else f"(HTTP {status})"
    if status == 401 or "api key not valid" in body:
        # Servers quote part of the key here.
        return OutageError(f"The judge refused the key (HTTP {status}). Check judge.api_key.")
    if status == 402 or _NO_CREDIT.search(body):
        return OutageError(f"The judge's quota is exhausted {quote}. Add credit or raise the limit with the provider.")
    if status == 404 or status == 405 or status < 400:
        return OutageError(f"The judge has no such model or path {quote}. Check judge.model and judge.base_url.")
    if status == 413 or (status < 500 and _TOO_LONG.search(body)):
        return CallError(f"The case is too long for the judge {quote}. Give the judge a larger context window.")
    if status == 429:
        advice = "Raise the limit with the provider, or judge.rate_limit_wait_seconds."
        return RateLimitError(f"The judge kept limiting our rate {quote}. {advice}", retry_after(headers))
    if status >= 500 or status in (408, 409):
        return TransientError(f"The judge failed {quote}. Check its server.")
    if status == 403:
        # Also what a firewall says about one case's text, so it does not stop the others.
        return CallError(f"The judge denied access {quote}. Check that judge.api_key may use judge.model.")
    return CallError(f"The judge rejected the request {quote}.")
