"""Valid input with a little damage, which gets further into a parser than noise does.

`random` is a `random.Random`, such as Hypothesis's `st.randoms()` gives.
"""

import json
from functools import reduce

_TEXTS = ["", " ", "\0", "\ud800", "a\u2028b\r", '"', "[", "{}", "null", "-1", "1e999", "²", "9" * 5000, "0001-01-01"]
_TEXTS += ["9999-12-31T23:59:59-23:59", "=1+1", "<b>", "{{question}}", "user", "tool", '"\\ud800"', "[1, 'a']"]
_TEXTS += ["{(1, 2): 'a'}", "[b'a', 1j, ..., {'a'}]", '{"name": "a", "arguments": {"\\ud800": 1e999}}']
_TEXTS += [unit * 3000 for unit in ("[", "[1]", "1 ", "a@", "é", "\\", "\n", "Source: ")]
_VALUES = [None, True, 0, -1, 0.5, 2**63, 10**400, 1e308, float("nan"), float("inf"), *_TEXTS]
_VALUES += [[], {}, [None], [[]], [{}], ["a", "b"], [1, "a"], {"": None}, {"\ud800": "\0"}]
_DEPTHS = (1, 1, 2, 25, 55, 600)  # under each of our limits, and within Python's for JSON but not for a walk of it
_BYTES = [b"", b"\0", b"\xff", b"\x80" * 10, b"\n", b"\r", b'"', b"'", b"[", b"{", b"}", b":", b",", b";", b"\t", b"<"]
_BYTES += [b"- ", b": ", b"&a ", b"*a", b"<<: ", b"!!set ", b"? ", b"#", b"---\n", b"\\ud800", b"\xef\xbb\xbf"]


def damaged(value, random):
    """A JSON value with one or two parts replaced, dropped, repeated or wrapped, even inside JSON held as text."""
    for _ in range(random.choice((1, 1, 2))):
        parts = list(_parts(value, ()))
        (path, old), (_, other) = random.choice(parts), random.choice(parts)
        value = _with_part(value, path, _harm(old, other, random))
    return value


def damaged_bytes(content, random):
    for _ in range(random.choice((1, 1, 3))):
        at = random.randint(0, len(content))
        added = random.choice([*_BYTES, bytes([random.randint(0, 255)]), content[max(at - 30, 0) : at]])
        content = content[:at] + added + content[at + random.choice((0, 0, 1, 1, 5, len(content))) :]
    return content


def _parts(value, path):
    yield path, value
    if len(path) < 12:
        inner = _opened(value)
        for key in inner if isinstance(inner, dict) else range(len(inner)) if isinstance(inner, list) else ():
            yield from _parts(inner[key], (*path, key))


def _opened(value):
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    except (ValueError, RecursionError):
        return value


def _with_part(value, path, new):
    if not path:
        return new
    inner = _opened(value).copy()
    inner[path[0]] = _with_part(inner[path[0]], path[1:], new)
    return json.dumps(inner) if isinstance(value, str) else inner


def _harm(old, other, random):
    way, inner = random.randint(0, 9), _opened(old)
    if way == 9:
        return other
    if way == 8:
        return reduce(lambda each, _: [each], range(random.choice(_DEPTHS)), old) if len(str(old)) < 1200 else None
    if way == 7 and isinstance(inner, dict) and inner and len(str(old)) < 1200:  # as a part of itself
        key = random.choice(list(inner))
        new = reduce(lambda each, _: inner | {key: each}, range(random.choice(_DEPTHS)), inner)
    elif way in (5, 6) and isinstance(inner, dict) and inner:
        key = random.choice(list(inner))
        new = {name: each for name, each in inner.items() if name != key}
        new |= {random.choice([key + "\ud800", key + "\0", key.upper(), ""]): inner[key]} if way == 6 else {}
    elif way in (5, 6) and isinstance(inner, list):
        new = inner * 2 if way == 5 else inner[1:]
    else:
        return random.choice(_VALUES)
    return json.dumps(new) if isinstance(old, str) else new
