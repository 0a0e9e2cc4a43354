"""Made-up cases about a maintenance manual: a cited answer of three or four sentences, and four passages.

Every sentence names the case's pump, by which the stand-in judge knows what a prompt is about.
"""

import random
import re
from typing import Any, NamedTuple

_PARTS = ["shaft seal", "impeller", "inlet filter", "drive belt", "check valve", "rear bearing", "pressure gauge"]
_PASSAGE = (
    "Inspect the {part} of pump {pump} after every {hours} hours of running, or sooner in dusty rooms.",
    "Before anyone touches the {part}, pump {pump} has to be isolated and left to cool for {minutes} minutes.",
    "A worn {part} makes pump {pump} louder and lowers the flow that it delivers at full speed.",
    "Spares for the {part} of pump {pump} lie on shelf {shelf} in the basement store.",
    "Tighten the bolts around the {part} crosswise, since the casing of pump {pump} warps under uneven load.",
    "Whoever changed the {part} signs the log card that hangs beside pump {pump} before the shift ends.",
)
_QUESTION = "How often is the {part} of pump {pump} inspected, and what must I do first?"
_REFERENCE = ("Pump {pump} needs it every {hours} hours.", "First isolate {pump} and wait {minutes} minutes.")
_ANSWER = (
    "The manual asks for a look at the {part} on {pump} once per {hours} operating hours [1].",
    "Start by cutting {pump} off from power, then give it {minutes} minutes to cool down [1].",
    "If {pump} stands somewhere dusty, do not wait for the full interval [1].",
    "Should {pump} need a new one, you will find it on shelf {shelf} [1].",
)


class Sentences(NamedTuple):
    question: str
    answer: list[str]
    reference: list[str]
    passages: list[list[str]]  # only the first is relevant


def sentences_of(number: int) -> Sentences:
    chance = random.Random(number)
    facts = [
        {"pump": f"PX{number:04}", "part": part}
        | {"hours": chance.randrange(200, 3000, 50), "minutes": chance.randint(10, 45), "shelf": chance.randint(2, 30)}
        for part in chance.sample(_PARTS, 4)
    ]
    answer, reference = ([line.format(**facts[0]) for line in lines] for lines in (_ANSWER, _REFERENCE))
    passages = [[line.format(**each) for line in _PASSAGE] for each in facts]
    return Sentences(_QUESTION.format(**facts[0]), answer[: chance.randint(3, 4)], reference, passages)


def case_in(prompt: str) -> Sentences | None:
    named = re.search(r"PX(\d+)", prompt)
    return sentences_of(int(named[1])) if named else None


def rows(count: int = 100) -> list[dict[str, Any]]:
    return [
        {
            "id": str(number),
            "question": case.question,
            "reference_answer": " ".join(case.reference),
            "generated_answer": " ".join(case.answer),
            "contexts": [" ".join(passage) for passage in case.passages],
        }
        for number, case in enumerate(map(sentences_of, range(count)))
    ]
