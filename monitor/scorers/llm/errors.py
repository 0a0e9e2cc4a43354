"""What can go wrong with a call, sorted by what to do about it. Every text is for users and holds no secret."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.domain.network import retry_after


class CallError(Exception):
    """A request got no usable reply."""


class OutageError(CallError):
    """No request can succeed until someone mends something."""


class CaseError(CallError):
    """It says nothing about other cases: this one is too long, or was filtered."""


class BadReplyError(CallError):
    """The model replied, but not with the whole of what was asked for."""

    def __init__(self, reason: str, *, advice: str = "If most cases fail so, choose another judge.model.") -> None:
        super().__init__(reason)
        self.advice = advice


class RefusedError(BadReplyError):
    """The model or a filter would not rule on this case."""


class TransientError(CallError):
    """Worth more attempts, for `outage_wait_seconds`."""


class NoJudgeError(TransientError):
    """Nothing listens, or what does is no judge. That is waited out only where a judge has answered before."""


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
_TOO_LONG = re.compile(r"context.(length|size|window)|(?<!took )(?<!taking )too (long|large)")
_FILTERED = re.compile(r"content.?(filter|policy|management)|moderation|flagged|guardrail|safety")
_RATE_LIMITED = re.compile(r"rate.?limit|too many (concurrent )?requests|throttl|resource.exhausted")
_BUSY = re.compile(r"overload|capacity|temporarily|try again (later|shortly|in)|loading model|service.?unavailable")
_MODEL_GONE = re.compile(
    r"model_?not_?found|deploymentnotfound|decommissioned|end of its life|(invalid|unknown|not a valid) model\b"
    r"|model identifier is invalid|\bmodel\b\S*( \S+)? (has been|was|is) (deprecated|retired|shut down|no longer)"
)
_API_VERSION = re.compile(r"api.version")
_REPORT_KEYS = ("error", "detail", "message", "msg", "code", "type", "status", "status_code", "metadata", "raw")


def classify(status: int, body: Any, said: str, headers: Mapping[str, str], key: str = "judge.api_key") -> CallError:
    """Sort an error reply, by its words as well as its status, since gateways wrap one error in another.

    `body` is searched, `said`, the server's message made safe, is quoted, and `key` names the credential's setting.
    """
    report = list(_report_in(body))
    words, wait = " ".join(report).lower(), retry_after(headers)
    quote = f"(HTTP {status}: {said})" if said else f"(HTTP {status})"
    if status < 300:  # an error inside a success
        unstated = 400 if _FILTERED.search(words) or "invalid_request" in words else 500
        status = next((int(each) for each in report if re.fullmatch(r"[45]\d\d", each)), unstated)
    if status == 401 or "api key not valid" in words or "invalid_api_key" in words:
        # Servers quote part of the key here.
        return OutageError(f"The judge refused the key (HTTP {status}). Check {key}.")
    if (status == 402 and wait is None) or _NO_CREDIT.search(words):
        return OutageError(f"The judge's quota is exhausted {quote}. Add credit or raise the limit with the provider.")
    if status == 410 or _MODEL_GONE.search(words):
        return OutageError(f"The judge's model is gone: retired, or unknown to this key {quote}. Change judge.model.")
    if status in (404, 405) or status < 400:
        return OutageError(f"The judge has no such model or path {quote}. Check judge.model and judge.base_url.")
    if status == 413 or (status <= 500 and _TOO_LONG.search(words)):
        return CaseError(f"The case is too long for the judge {quote}. Give the judge a larger context window.")
    if status == 429 or (status < 500 and _RATE_LIMITED.search(words)) or (wait is not None and status != 400):
        advice = "Raise the limit with the provider, or judge.rate_limit_wait_seconds."
        return RateLimitError(f"The judge kept limiting our rate {quote}. {advice}", wait)
    if status >= 500 or status in (408, 409, 424, 425) or _BUSY.search(words):
        return TransientError(f"The judge failed {quote}. Check its server, or raise judge.outage_wait_seconds.")
    if _FILTERED.search(words):
        return CaseError(f"The judge's content filter rejected the case {quote}.")
    if status == 403:
        # Also what a firewall says about one case's text, so it does not stop the others at once.
        return CallError(f"The judge denied access {quote}. Check that {key} may use judge.model.")
    if _API_VERSION.search(words):
        advice = "End judge.base_url with /openai/v1, and leave out judge.azure_api_version."
        return CallError(f"The judge needs another API version {quote}. {advice}")
    return CallError(f"The judge rejected the request {quote}. Check judge.extra_body and judge.model.")


def _report_in(body: Any, depth: int = 0) -> Iterator[str]:
    """The messages and codes of an error. The rest may echo the case, whose words say nothing of the server."""
    if isinstance(body, str | int):
        yield str(body)[:2000]
    elif isinstance(body, list | dict) and depth < 6:
        for part in body[:3] if isinstance(body, list) else map(body.get, _REPORT_KEYS):
            yield from _report_in(part, depth + 1)
