"""A reasoning model's thinking, which is no part of its answer."""

import re

_CLOSERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think")},
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
_CODE = r"```.*?```|`[^`\n]+`"
_FLAGS = re.IGNORECASE | re.ASCII | re.DOTALL
_CODE_OR_TAG = re.compile("|".join([_CODE, *map(re.escape, [*_CLOSERS, *_CLOSERS.values()])]), _FLAGS)


def without_thinking(text: str) -> str:
    """A tag in Markdown code is text, and so is one in mid-answer that never closes."""
    kept: list[str] = []
    never_closed: set[str] = set()
    position = 0
    while found := _CODE_OR_TAG.search(text, position):
        tag, before, position = found[0].lower(), text[position : found.start()], found.end()
        if tag in _CLOSERS.values():  # the prompt opened it
            kept.clear()
            continue
        if tag in _CLOSERS and tag not in never_closed:
            if closer := re.compile(re.escape(_CLOSERS[tag]), _FLAGS).search(text, position):
                kept.append(before)
                position = closer.end()
                continue
            if not "".join([*kept, before]).strip():  # it ran out of tokens while thinking
                return ""
            never_closed.add(tag)
        kept += before, found[0]
    answer = "".join([*kept, text[position:]])
    return answer if answer == text else answer.strip()
