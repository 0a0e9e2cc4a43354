"""Which sentences a small model can ask about, and which of its questions are fit to keep. English only."""

import re

from monitor.generation.scope import ASKING, DEPENDENT, MONTH, standing_alone, topic_of
from monitor.scorers.local.child.text import keywords, name_spans, names, negates, sentences, share, terms
from monitor.scorers.local.jobs import Fact

_DATE = re.compile(rf"(?:\b\d\d? )?{MONTH}(?: \d\d?\b)?(?: ?,? \d{{4}}\b)?(?<=\d)|\b\d\d? {MONTH}")
_QUANTITY = re.compile(
    r"(?<![\w.,/-])[$€£]?\d(?:[\d,.:]*\d)?(?:%|\b)(?![/-]|\.\w)"
    r"(?: (?:working|business|calendar|square|million|billion))?"
    r"(?: (?:percent|[KMGT]B|k[gm]|(?![a-z]?as|is|its)[a-z]+s)\b)?"
)
_LEADS_TO_ANSWER = re.compile(
    r" (?:is|are|was|were|as|by|with|from|in|on|at|to|for|through|using|uses?|called|includes?|requires?|needs?) "
)
_ASIDE = re.compile(r" ?\([^()]*\)|^(?:Additionally|Also|Finally|Furthermore|However|In addition|Moreover|Note) ?[,:] ")
_NOT_PROSE = re.compile(r"[|{}<>=\[\]\\:;?!\"“”]|\b[A-Z]{3,} [A-Z]{3,}|[a-z]\.[A-Z]|http")
# "What plan ..." and "What type of ..." mostly ask for half of a name, or have many answers.
_OPENING = re.compile(
    r"When|Where|Who|(?:(?:After|For) h|H)ow(?! many percent)"
    r"|What (?:is|are|was|were|do|does|did|can|must|will|should|year|percent)"
)
# Words of a sentence that its question may leave out.
_OPTIONAL = frozenset(terms("within every around approximately usually typically up"))
_JOINED_AFTER = re.compile(r" ?(?:,(?: [\w-]+){0,3} ?,?)? (?:and|or)\b")
_JOINED_BEFORE = re.compile(r"\b(?:and|or) (?:the |an? )?$")
_AFTERTHOUGHT = re.compile(r", (?:which|while|including|such as|with|and|an?) ")
_VAGUE = re.compile(r"\b(?:certain|various|variety|some|several|best|many|range|number of|provides?|offers?)\b")
_TIME = re.compile(r"(?:second|minute|hour|day|week|month|year)s$")
_MONEY = re.compile(r"[$€£]|euros|dollars|pounds")
_SUBJECT_AND_VERB = re.compile(
    r"(?!(?:If|When|After|For|In|On|To) )((?:[\w-]+ ){0,4}?[\w-]+) (is|are|can|must|may|should|will) "
)
# A reference that leaves these out says something else.
_QUALIFIED = re.compile(
    r"\b(?:since|until|before|between|from|by|as (?:early as|of)|(?:more|less|fewer) than|over|up to|at least"
    r"|(?:starting|beginning)(?: \w+){1,3}) $",
    re.IGNORECASE,
)
# What the answer to each kind of question must hold.
_ANSWER_KINDS = {
    "When|What year": re.compile(rf"\d|{MONTH}"),
    "How many": re.compile(r"^[^%]*\d(?!.*(?:%|percent))"),
    "How|After|For": re.compile(r"\d"),
    "Who|Where": re.compile(r"[A-Z]"),
}
_COMPOUND = re.compile(
    r"\b(?:but|which|while|whereas|although|because|important|sure|and (?:\w+ ){0,4}(?:is|are|was|were))\b"
)
_SHORTEST, _LONGEST, _LONGEST_PLAIN, _ANSWER_WORDS = 20, 200, 130, 8
_CONDITIONS_KEPT = 0.6


def facts_in(passage: str) -> list[Fact]:
    """Sentences with a phrase to ask for. Each sentence's best comes before any sentence's second."""
    ranked = []
    for sentence in sentences(passage):
        plain = re.sub(r" (?=[,.]|'s\b)", "", _ASIDE.sub("", sentence))
        whole = sentence[0].isupper() and sentence.endswith(".") and _SHORTEST <= len(plain) <= _LONGEST
        if whole and not _NOT_PROSE.search(plain) and not DEPENDENT.match(plain):
            for place, (kind, answer) in enumerate(_answers(plain)):
                rest = keywords(_given(plain, answer), without=_OPTIONAL)
                for retry, opening in enumerate(_openings(plain, answer)):
                    ranked.append(((retry, place, kind, len(plain)), Fact(sentence, plain, answer, rest, opening)))
    return [fact for _, fact in sorted(ranked)]


def facts_worth_asking(passage: str, headings: str) -> list[Fact]:
    """A question is made of what its sentence gives, so that must stand alone too. This spares most model calls."""
    subject = set(terms(headings)) or topic_of(passage)

    def is_worth_asking(fact: Fact) -> bool:
        given = _given(fact.sentence, fact.answer)
        # A phrase about nothing in particular has many right answers.
        has_figure = any(map(str.isdigit, fact.answer))
        is_specific = has_figure or names(f"{given} {fact.answer}") or subject & set(terms(given))
        return bool(is_specific and standing_alone(given, passage, headings))

    return [fact for fact in facts_in(passage) if is_worth_asking(fact)]


def _answers(sentence: str) -> list[tuple[int, str]]:
    """The likeliest to make a good question first: dates, quantities, names, and then how a plain sentence ends."""
    undated = _DATE.sub("", sentence)
    plain = len(sentence) <= _LONGEST_PLAIN and not _COMPOUND.search(sentence) and not _VAGUE.search(sentence)
    tails = [sentence[lead.end() : -1] for lead in _LEADS_TO_ANSWER.finditer(sentence)] if plain else []
    kinds = (
        [found for found in _DATE.findall(sentence) if found[-4:].isdigit() or not _is_history(sentence)],
        [
            found
            for found in _QUANTITY.findall(undated)
            if not re.search(rf"(?:[A-Z]\w*|version) {re.escape(found)}", undated[1:])
        ],
        [
            name
            for name in name_spans(undated)
            if re.search(rf"\b(?:by|called|named|known as) {re.escape(name)}", undated)
        ],
        [tail for tail in tails if len(tail.split()) <= _ANSWER_WORDS and not DEPENDENT.search(tail)][:2],
    )
    found: dict[frozenset[str], tuple[int, str]] = {}
    for kind, answers in enumerate(kinds):
        for answer in answers:
            found.setdefault(frozenset(terms(answer)), (kind, answer))
    return [found[key] for key in found if key][:3]


def _is_history(sentence: str) -> bool:
    """Of the past, a day without its year is no answer."""
    return re.search(r"\b(?:is|are|must|can|will)\b", sentence) is None


def _given(sentence: str, answer: str) -> str:
    """The sentence without the answer, and without any remark that follows it, which is no condition of it."""
    remark = _AFTERTHOUGHT.search(sentence, sentence.find(answer) + len(answer))
    return (sentence[: remark.start()] if remark else sentence).replace(answer, " ", 1)


def _openings(sentence: str, answer: str) -> list[str]:
    """How the question starts on each try. The model chooses first, but for a deadline or an interval.

    A figure in a short sentence is worth more tries, each led further, since a small folder has few other facts.
    """
    fixed = "How soon" if f"within {answer}" in sentence else "How often" if f"every {answer}" in sentence else ""
    unit = answer.partition(" ")[2]
    if not _QUANTITY.fullmatch(answer) or len(sentence) > _LONGEST_PLAIN or not (unit or answer[0] in "$€£"):
        return [fixed]
    asking = fixed or (
        "How long" if _TIME.search(unit) else "How much" if _MONEY.search(answer) else f"How many {unit}"
    )
    lead = re.search(rf"\b(after|for) {re.escape(answer)}", sentence)
    if lead and not _MONEY.search(answer):
        asking = f"{lead[1].title()} how many {unit}"
    if clause := _SUBJECT_AND_VERB.match(sentence[: sentence.index(answer)]):
        is_name = clause[1].split()[0] not in ("A", "An", "The") and not clause[1][1:].islower()
        subject = clause[1] if is_name else clause[1][0].lower() + clause[1][1:]
        asking += f" {clause[2]} {subject}"
    return list(dict.fromkeys([fixed, asking, "What is the"]))


def is_faithful(question: str, fact: Fact) -> bool:
    """Whether it asks about this sentence: with its conditions and any denial, and with nothing made up."""
    said = terms(fact.sentence)
    asked = terms(question)
    # No stemmer links "built" to "build", so one word may be a form of another that starts alike.
    new = [term for term in asked if term not in said and term not in ASKING]
    if len(new) == 1 and " did " in question:
        form = next((term for term in said if term not in asked and term[:2] == new[0][:2]), new[0])
        asked[asked.index(new[0])] = form
    return bool(
        _OPENING.match(question)
        and question.endswith("?")
        and negates(question) == negates(fact.sentence)
        and all(asked.count(term) <= max(said.count(term), term in ASKING) for term in asked)
        and share(set(terms(fact.keywords)), set(asked)) >= _CONDITIONS_KEPT
    )


def agreed_answer(found: str, question: str, fact: Fact) -> str | None:
    """The reference, if a second reading found the phrase that was asked for, and all of it."""
    first, second = set(terms(fact.answer)), set(terms(found))
    if not (first <= second or (second <= first and share(first, second) >= 0.5)):
        return None
    # The reader knows best where a phrase ends, but tends to leave a number's unit out.
    answer = fact.answer if second < first and _QUANTITY.fullmatch(fact.answer) else found.strip(" ,.")
    before, is_there, after = fact.sentence.partition(answer)
    part_of_list = _JOINED_AFTER.match(after) or _JOINED_BEFORE.search(before)
    given_away = share(second, set(terms(question))) > (0.99 if any(map(str.isdigit, answer)) else 0.5)
    qualified = (any(map(str.isdigit, answer)) and _QUALIFIED.search(before)) or "one of the" in fact.sentence.lower()
    kind = next((kind for opening, kind in _ANSWER_KINDS.items() if re.match(opening, question)), None)
    unfit = part_of_list or qualified or given_away or DEPENDENT.search(answer) or (kind and not kind.search(answer))
    return answer if is_there and not unfit else None
