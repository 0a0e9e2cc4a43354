"""Whether an answer stops before its end."""

import re
import unicodedata

from monitor.domain.answers import Answer
from monitor.domain.citations import MARK

# As OpenAI, Anthropic, Google and Bedrock name them.
_CUT_SHORT = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "content_filtered", "safety", "recitation"}
_COMPLETE = {"stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token"}

_TAIL = 2000  # characters
_A_PHRASE = 12  # words; a shorter answer needs no full stop
_STOPS = ".!?…。\uff01\uff1f।؟\u06d4"
_CLOSERS = " *_\"')»«”“\u2019」\uff09"
_SENTENCE_END = re.compile(rf"[^\W\d]{{2}}[{_STOPS}]\s|[。\uff01\uff1f]")
_DANGLING = re.compile(r"(?:[,:;(\uff0c、]|\s(?:a|an|the|and|or|but|of|to|that|which|because|if|your|with|for))$")
_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])(?:\s|$)")
_NO_FULL_STOPS = re.compile(r"[\u0e00-\u0eff]")  # Thai and Lao


def reported_cut(answer: Answer) -> bool | None:
    """By its finish reason, or None if that does not say."""
    reason = (answer.finish_reason or "").casefold()
    return True if reason in _CUT_SHORT | _FILTERED else False if reason in _COMPLETE else None


def is_cut_off(answer: Answer) -> bool:
    return bool(reported_cut(answer)) or ends_in_mid_sentence(answer.text)


def ends_in_mid_sentence(text: str) -> bool:
    if text.count("```") % 2:
        return True
    *earlier, last = [line.rstrip() for line in text[-_TAIL:].splitlines() if line.strip()] or [""]
    if last.rfind("[") > last.rfind("]"):
        return True
    if _is_finished(last):
        return False
    if _DANGLING.search(last):
        return True
    if _ITEM.match(last):
        # A list of phrases has no full stops, so only its other items tell.
        items = [line for line in earlier if _ITEM.match(line)]
        if items:
            return sum(map(_is_finished, items)) > len(items) / 2
    words = last.split()
    if _SENTENCE_END.search(last) or len(words) >= _A_PHRASE:
        return True
    is_signature = bool(earlier) and (earlier[-1].endswith(",") or all(not word.islower() for word in words))
    return any(map(_is_finished, earlier)) and not is_signature


def _is_finished(line: str) -> bool:
    bare = line.rstrip(_CLOSERS)
    return (
        not bare
        or bare[-1] in f"{_STOPS}|`}}>"
        or (unicodedata.category(bare[-1]) in ("So", "Sk") or bare[-1] == "\ufe0f")  # an emoji
        or (bool(_ITEM.match(line)) and line.endswith(")"))
        or "://" in bare.rsplit(maxsplit=1)[-1]
        or any(mark.end() >= len(bare) for mark in MARK.finditer(line))
        or bool(_NO_FULL_STOPS.search(line))
    )
