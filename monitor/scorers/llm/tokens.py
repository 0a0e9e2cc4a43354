"""Token counts without a tokenizer."""

import re

_HAN = re.compile(r"[\u3400-\u9fff]")
_OTHER_UNSPACED = re.compile(r"[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]")  # Thai to Khmer, and kana
_LEEWAY = 3


def estimated_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 4


def may_be_cut(prompt: str, read: int, *, by_ollama: bool) -> bool:
    """Whether the count of tokens that a server has read gives reason to check.

    Ollama keeps its whole window or, in later versions, half of it. Both are round numbers, give or take a few tokens.
    """
    is_round = read >= 250 and any((read + _LEEWAY) % step <= 2 * _LEEWAY for step in (250, 256))
    return (by_ollama and is_round) or 1000 <= read < _fewest_tokens(prompt)


def _fewest_tokens(text: str) -> int:
    """No tokenizer needs less than a token a word, or for two Chinese characters, or for five of Thai."""
    text, han = _HAN.subn("", text)
    text, others = _OTHER_UNSPACED.subn("", text)
    return int(0.9 * (len(text.split()) + han / 2 + others / 5))
