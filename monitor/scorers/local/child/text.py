"""Sentences and words, in any script."""

import re


def encodable(text: str) -> str:
    """JSON can carry half a surrogate pair, which tokenizers refuse."""
    return text.encode(errors="replace").decode()


def quoted(text: str) -> str:
    text = " ".join(encodable(text).split())
    return f'"{text}"' if len(text) <= 160 else f'"{text[:159]}…"'


def sentences(text: str) -> list[str]:
    return [s for s in re.split(r"(?<=[.!?])\s+|\n+", text) if s.strip()] or [text]
