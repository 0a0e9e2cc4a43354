"""How much text the local models take for one case."""

from monitor.domain.answers import Item
from monitor.domain.grades import Failed
from monitor.domain.metrics import Needs, metric_named

MAX_TEXT_CHARACTERS = 50_000
MAX_PASSAGE_CHARACTERS = 400_000


def too_long(metric: str, item: Item) -> Failed | None:
    """Refuse what would keep a model busy for many minutes. Cutting it short would score a different answer."""
    (case, answer), needs = item, metric_named(metric).needs
    parts = [("answer", len(answer.text), MAX_TEXT_CHARACTERS)] if Needs.ANSWER in needs else []
    if Needs.REFERENCES in needs:
        parts.append(("references", sum(map(len, case.references)), MAX_TEXT_CHARACTERS))
    if Needs.PASSAGES in needs:
        parts.append(("passages", sum(map(len, answer.contexts or ())), MAX_PASSAGE_CHARACTERS))
    for name, size, limit in parts:
        if size > limit:
            return Failed(f"Too long for the local models: {size:,} characters of {name}, and the limit is {limit:,}.")
    return None
