"""Long answers as a chat model writes them, made without one: reworded, in Markdown, and cited."""

import random
import re
from collections.abc import Callable, Mapping, Sequence

from monitor.demo.corpus import Passage

_MOST_EXTRAS = 2
_REWORDINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^((?:If|To|For|After|On) [^,]+), (.+)\.$", lambda found: f"{_capital(found[2])} {_lower(found[1])}."),
    (r"^Customers can", "You can"),
    (r"\bmust be\b", "will need to be"),
    (r"\bcannot\b", "can't"),
    (r"\bcosts (?=\d)", "is priced at "),
    (r"\bhas a warranty of\b", "comes with a warranty of"),
    (r"\bworking days\b", "business days"),
    (r"\bmore than\b", "over"),
    (r"(?<!covered )\bup to\b", "a maximum of"),
    (r"\ba (month|year)\b", r"per \1"),
    (r" percent\b", "%"),
    (r"\bis kept\b", "is retained"),
    (r"\bis free\b", "is free of charge"),
    (r"\bneeds\b", "requires"),
]
_FIGURE = re.compile(r"(?<![\w.,-])\d+(?: (?:business|working))? (?:days|hours|weeks|months|years|euros|kilometres)\b")


def write_up(
    points: Sequence[str], extras: Sequence[str], sources: Mapping[str, tuple[int, Passage]], seed: str
) -> str:
    """`points` answer the question. `sources` gives each sentence's passage, and its place among those retrieved."""
    chance = random.Random(seed)
    extras = extras[:_MOST_EXTRAS]
    cited = dict(sorted((sources[each] for each in (*points, *extras)), key=lambda source: source[0]))
    title = sources[points[0]][1].title or sources[points[0]][1].id

    def written(sentence: str) -> str:
        text = sentence
        for pattern, replacement in _REWORDINGS:
            if chance.random() < 0.6:
                text = re.sub(pattern, replacement, text)
        return f"{text.removesuffix('.')} [{sources[sentence][0]}]."

    lead = _FIGURE.sub(r"**\g<0>**", " ".join(map(written, points)))
    more = [written(each) for each in extras]
    listed = ", ".join(f"[{number}] {passage.title or passage.id}" for number, passage in cited.items())
    layouts = [
        [lead, "**Good to know:**" if more else "", "\n".join(f"- {each}" for each in more), f"**Sources:** {listed}"],
        [f"### {title}", lead, " ".join(more), "Let me know if you need anything else!"],
        [
            f"Based on the provided documents, {_lower(lead)}",
            "A few related points:" if more else "",
            "\n".join(f"{number}. {each}" for number, each in enumerate(more, 1)),
            f"Sources: {listed}",
        ],
    ]
    return "\n\n".join(block for block in chance.choice(layouts) if block)


def _lower(text: str) -> str:
    return text[:1].lower() + text[1:]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
