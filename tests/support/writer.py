"""A scripted LLM that writes cases from a passage's first unused sentence, and reads them again."""

import json
import re

from tests.support.judge import completion


def scripted_writing(request, *, written=lambda case: case, answered=lambda question, answer: answer):
    """`written` may alter a case, and `answered` the second reading's answer."""
    content = json.loads(request.json["messages"][1]["content"])
    passages = {int(number): _sentences(text) for number, text in content["passages"].items()}
    if "tasks" in content:
        cases = (_case(task, passages, content["used"]) for task in content["tasks"])
        return completion(json.dumps({"cases": [written(case) for case in cases if case]}))
    known = [sentence for sentences in passages.values() for sentence in sentences]
    answers = [
        {"question": int(number), "answer": answered(text, " ".join(each for each in known if _about(each) in text))}
        for number, text in content["questions"].items()
    ]
    return completion(json.dumps({"answers": answers}))


def _sentences(passage):
    return re.split(r"(?<=\.) ", " ".join(passage.partition("\n")[2].split()))


def _about(sentence):
    words = sentence.split()
    return f'"{" ".join(words[: max(len(words) // 2, 3)])}"'


def _case(task, passages, used):
    quotes = [next((each for each in passages[number] if each not in used), None) for number in task["passages"]]
    if None in quotes:
        return None
    if task["kind"] == "unanswered":
        return task | {"question": f"Is there a discount on {quotes[0][:40]}?", "answer": "", "quotes": []}
    question = f"What about {' and '.join(map(_about, quotes))}?"
    return task | {"question": question, "answer": " ".join(quotes), "quotes": quotes}
