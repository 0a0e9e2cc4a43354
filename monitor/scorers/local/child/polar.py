"""Yes and no, which say nothing without their question."""

import re

from monitor.scorers.local.child.inference import Entailment

_END = r"(?=\s*(?:$|[,.!;:，。！—–]|- ))"  # noqa: RUF001
_YES = re.compile(rf"(?:yes|yeah|yep|true|correct|absolutely|ja|oui|sí|sim|да|是的?|はい){_END}|yes\b", re.IGNORECASE)
_NO = re.compile(
    rf"(?:(?:sorry|unfortunately),? )?(?:no|nope|false|nein|non|não|нет|不是?|否|いいえ){_END}", re.IGNORECASE
)
_OPEN = re.compile(r"\b(?:what|who|whom|whose|which|when|where|why|how)\b", re.IGNORECASE)
_AUXILIARY = re.compile(
    r"(is|are|am|was|were|do|does|did|can|could|may|must|should|will|would|has|have) "
    r"(?:(i|we|you|he|she|it|they|there) )?",
    re.IGNORECASE,
)


def polarity(text: str) -> bool | None:
    """True if the text opens with a yes, False with a no."""
    return True if _YES.match(text) else False if _NO.match(text) else None


def is_bare(text: str) -> bool:
    """Whether the text is a yes or a no and nothing else."""
    opening = _YES.match(text) or _NO.match(text)
    return opening is not None and not re.search(r"\w", text[opening.end() :])


def is_polar_question(question: str) -> bool:
    """Whether a yes or a no could answer it. In other languages than English, any question is taken for one."""
    return bool(_AUXILIARY.match(question)) or not _OPEN.search(question)


def proposition(question: str) -> str:
    """What a yes affirms, roughly: "Can I work from home?" gives "I can work from home."."""
    opening = _AUXILIARY.match(question)
    if opening:
        question = (f"{opening[2]} {opening[1].lower()} " if opening[2] else "") + question[opening.end() :]
    return question.rstrip("?？吗 ") + "."  # noqa: RUF001


def stance(text: str, question: str, nli: Entailment) -> bool | None:
    """Whether the text says yes or no to the question, outright or by what it states."""
    if (outright := polarity(text)) is not None:
        return outright
    [found] = nli([(text, proposition(question))])
    return True if found.entailment > 0 else False if found.contradiction > 0 else None
