"""Hard wrong answers, each made from a right one by one change. They use none of the judge's code."""

import random
import re
from collections.abc import Callable

from benchmarks.labelled import Row

_NAMES = ["Halvorsen", "Brighton", "Okafor", "Meridian", "Castellano", "Tanaka", "Lisbon", "Whitfield", "Orion"]
_AUXILIARY = r"\b(is|are|was|were|can|will|should|must|does|do|did)\b"
_FIGURE = re.compile(r"(?<![\w.,/#=\[-])(?<!\n)(?<!^)\d+(?:,\d{3})*(?![\w\]]|[.,]\d)")


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[a-z)\]%\d][.!?])\s+(?=[A-Z])|\n+", text) if part.strip()]


def long_words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{4,}|\d+", text.lower())}


def main_sentences(row: Row) -> list[str]:
    """Those that hold the short answer, if it is known, or else much of the reference's first sentence."""
    own = sentences(row["generated_answer"])
    if "short_answer" in row:
        return [sentence for sentence in own if row["short_answer"].lower() in sentence.lower()]
    point = long_words(sentences(row["reference_answer"])[0]) - long_words(row["question"])
    shares = {sentence: len(point & long_words(sentence)) / max(len(point), 3) for sentence in own}
    found = sorted((sentence for sentence in own if shares[sentence] >= 0.25), key=shares.get, reverse=True)
    return found if found and shares[found[0]] >= 0.5 else []


def another_figure(row: Row, chance: random.Random) -> str | None:
    """One figure that the answer shares with the reference is changed, in one place."""
    answer = row["generated_answer"]
    shared = set(_FIGURE.findall(f" {row['reference_answer']}")) - set(re.findall(r"\d+", row["question"]))
    if not (places := [found for found in _FIGURE.finditer(answer) if found[0] in shared]):
        return None
    place = chance.choice(places)
    value = int(place[0].replace(",", ""))
    other = value + chance.randint(1, 9) if value < 2100 else value * 2
    return f"{answer[: place.start()]}{other:{',' if ',' in place[0] else ''}}{answer[place.end() :]}"


def another_name(row: Row, chance: random.Random) -> str | None:
    """A name in the main sentence, which the reference has and the question does not, is changed throughout."""
    names = re.findall(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*\b", " ".join(main_sentences(row)[:1]))
    asked, point = long_words(row["question"]), row.get("short_answer", row["reference_answer"])
    names = [name for name in names if name in point and long_words(name) and not long_words(name) & asked]
    return row["generated_answer"].replace(names[0], chance.choice(_NAMES)) if names else None


def negation(row: Row, _chance: random.Random) -> str | None:
    for sentence in main_sentences(row)[:1]:
        negated = re.sub(
            rf"{_AUXILIARY}( not)?", lambda found: found[1] if found[2] else f"{found[1]} not", sentence, count=1
        )
        if negated != sentence:
            return row["generated_answer"].replace(sentence, negated)
    return None


def main_point_left_out(row: Row, _chance: random.Random) -> str | None:
    main = main_sentences(row)
    rest = "\n".join(sentence for sentence in sentences(row["generated_answer"]) if sentence not in main)
    return rest if main and len(rest) > 40 else None


KINDS: dict[str, Callable[[Row, random.Random], str | None]] = {
    "another figure": another_figure,
    "another name": another_name,
    "a negation": negation,
    "the main point left out": main_point_left_out,
}


def spoiled(rows: list[Row], kind: str, most: int) -> list[Row]:
    """Bad rows from the first good ones that allow this kind. `unspoiled` is the answer as it was."""
    changed = ((row, KINDS[kind](row, random.Random(row["generated_answer"]))) for row in rows if row["good"])
    return [
        row
        | {
            "generated_answer": answer,
            "unspoiled": row["generated_answer"],
            "good": False,
            "conflicts": KINDS[kind] is not main_point_left_out,
        }
        for row, answer in changed
        if answer
    ][:most]
