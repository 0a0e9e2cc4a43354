"""How deep JSON nests. Python reads more levels than the code that then walks them has stack for."""

MAX_NESTING = 64


def is_deeper_than(levels: int, value: object, text: str | None = None) -> bool:
    """The `text` that the value was read from mostly has too few brackets for a walk to be needed."""
    if text is not None and text.count("{") + text.count("[") <= levels:
        return False
    level = [value]
    for _ in range(levels + 1):
        nests = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))]
        if not nests:
            return False
        level = [item for nest in nests for item in nest]
    return True
