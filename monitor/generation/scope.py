"""Whether someone who has not seen a question's passage can tell what it is about. English only."""

import re
from collections import Counter

from monitor.scorers.local.child.text import names, terms

MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
# Words that lean on something said elsewhere.
DEPENDENT = re.compile(
    r"\b(?:it|its|they|them|their|he|she|him|his|her|we|our|(?-i:us)|this|these|those|such|here|then|also|other|another"
    r"|same|former|latter|following|preceding|previous|later|earlier|example|passage|text|article|author|step|section"
    r"|remaining|corresponding|resulting|respective(?:ly)?|alone|compared|no longer"
    r"|both|again|instead|still|(?:of|in|at|for|to|by|on|after|before) that|(?:above|below)(?! \d))\b",
    re.IGNORECASE,
)
# Words that a question may bring of its own.
ASKING = frozenset(
    terms("long soon many much often year date time name type kind percentage get called cost charge take last")
)
# "The river", but not "the mouth of", "the first" or "the rival Football League".
_BARE_THE = re.compile(
    r"\b[Tt]he (?!first|last|most|[a-z]+est )(?!(?:[a-z-]+ ){1,2}of |[a-z-]+ (?:for |on |in |[A-Z]))"
    r"([a-z]+(?: [a-z]+)?)"
)
_PAST = re.compile(r"\b(?:did|was|were|had)\b|^Who \w+ed\b")
_FULL_NAME = re.compile(r" [A-Z]\w+ (?:of )?[A-Z]")
_NAMES_IN_RULES, _LONGEST_TITLE, _MENTIONS_OF_TOPIC = 2, 60, 3


def standing_alone(question: str, passage: str, headings: str) -> str | None:
    """The question, under its document's title where it needs that; None if its subject would still be in doubt."""
    asked = set(terms(question)) - (ASKING - set(terms(passage)))
    if DEPENDENT.search(question) or len(asked) < 2:
        return None
    title = re.split(r" [>|] ", headings)[0]
    subject = set(terms(title)) if len(title) <= _LONGEST_TITLE and not title.endswith("?") else set()
    named = names(re.sub(MONTH, "", passage))
    own_names = asked & (named | names(re.sub(MONTH, "", question)))
    is_past = _PAST.search(question)
    # Rules and prices speak of things in general. Elsewhere "the river" is one of many, and so is any event.
    if len(named) <= _NAMES_IN_RULES and not is_past:
        if subject:
            return question if subject & asked else f"{title}: {question}"
        enough = 3 if own_names or " the " not in question else 4
        topic = topic_of(passage)
        return question if len(asked) >= enough and (not topic or topic & asked) else None
    if any(subject.isdisjoint(terms(found[1])) for found in _BARE_THE.finditer(question)):
        return None
    # A title tells which history is meant, but not which of its events, and a count belongs to one of them.
    if is_past and question.startswith("How") and not _FULL_NAME.search(question):
        return None
    if subject and (not is_past or len(own_names | subject & asked) >= 2 or subject <= asked):
        return question if subject <= asked else f"{title}: {question}"
    return question if not subject and len(own_names) >= 2 else None


def topic_of(passage: str) -> set[str]:
    """Without a title, the words that a passage repeats most say what it is about. Empty if it repeats none."""
    counts = Counter(terms(passage))
    most = max([*counts.values(), _MENTIONS_OF_TOPIC])
    return {term for term, count in counts.items() if count == most}
