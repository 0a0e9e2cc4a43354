"""Real systems' recorded answers, as they were and with faults put in."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Reply = dict
Recording = dict[str, Reply]  # by case id


class System(NamedTuple):
    cases: list[dict]
    prompts: dict[str, list[Recording]]  # each prompt or model, with its runs
    equal: tuple[str, ...]
    bad: tuple[str, ...] = ()
    cites: bool = False


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def reply(text: str, sources: list[dict]) -> Reply:
    """Neither source recorded tokens, so they are estimated from the characters."""
    usage = {"read": sum(len(each["text"]) for each in sources) // 4, "written": len(text) // 4}
    return {"answer": text, "sources": sources, "usage": usage}


def real_runs(data: Path) -> System:
    passages = {each.pop("n"): each for each in rows(data / "real_runs/passages.jsonl")}
    runs = defaultdict(dict)
    for each in rows(data / "real_runs/answers.jsonl"):
        runs[each["run"]][each["case"]] = reply(each["answer"], [passages[n] for n in each["passages"]])
    prompts = defaultdict(list)
    for name, run in runs.items():
        prompts[re.sub(r"_\d$", "", name)].append(run)
    cases = list({each["question"]: each for each in rows(data / "real_runs/cases.jsonl")}.values())
    bad = "weak_prompt", "ignore_sources", "pig_latin"
    return System(cases, prompts, ("baseline", "trimmed", "refined"), bad, cites=True)


def long_answers(data: Path) -> System:
    cases, runs = {}, defaultdict(dict)
    for each in rows(data / "long_answers/mtrag_rated.jsonl"):
        name = f"{each['conversation']}-{each['turn']}"
        cases[name] = {"id": name} | {key: each[key] for key in ("question", "history", "reference_answer")}
        cases[name]["should_decline"] = each["answerability"] == "unanswerable"
        runs[each["system"]][name] = reply(each["generated_answer"], [{"text": text} for text in each["contexts"]])
    models = "gpt-4o", "llama-3.1-405b-instruct"
    return System(list(cases.values()), {model: [runs[model]] for model in models}, models)


class Fault(NamedTuple):
    named_by: str  # a regular expression for a first sentence that names it
    apply: Callable[[Reply, random.Random], Reply]
    needs_citations: bool = False


_MARK = re.compile(r" ?\[[^\]]+\.pdf[^\]]*\]")


def faults(data: Path, healthy: Recording) -> dict[str, Fault]:
    """No model wrote these. The German answers are to other questions, and a lost document's answer is another's."""
    german = [each["generated_answer"] for each in rows(data / "faithfulness/memerag_test.jsonl")]
    german = [text for text in german if re.search(r" (der|die|und) .* (der|die|und) ", text)]
    others = list(healthy.values())
    words = " ".join(_MARK.sub("", each["answer"]) for each in others).split()

    def rewritten(rewrite: Callable[[str, random.Random], str]) -> Callable[[Reply, random.Random], Reply]:
        return lambda sent, draw: reply(rewrite(sent["answer"], draw), sent["sources"])

    def cut(text: str, _: random.Random) -> str:
        return re.match(r"\s*(\S+\s*){0,40}", text)[0].strip()

    def lost(sent: Reply, draw: random.Random) -> Reply:
        if draw.random() > 0.3:
            return sent
        return draw.choice([each for each in others if not any(own in each["sources"] for own in sent["sources"])])

    def dearer(sent: Reply, _: random.Random) -> Reply:
        return sent | {"usage": {name: 10 * count for name, count in sent["usage"].items()}}

    return {
        "cut answers": Fault("cut off", rewritten(cut)),
        "lost citations": Fault("lost their citations", rewritten(lambda text, _: _MARK.sub("", text)), True),
        "invented citations": Fault("invented", rewritten(lambda text, _: _MARK.sub(" [Handbook.pdf]", text)), True),
        "another language": Fault("now in German", rewritten(lambda _, draw: draw.choice(german))),
        "doubled length": Fault("are longer", rewritten(lambda text, _: f"{text}\n\n{text}")),
        "fewer passages": Fault("Fewer passages", lambda sent, _: reply(sent["answer"], sent["sources"][:1])),
        "lost documents": Fault("no longer get|Retrieval has changed", lost),
        "nonsense": Fault("nonsense", rewritten(lambda _, draw: " ".join(draw.choices(words, k=12)) + ".")),
        "ten times the tokens": Fault("Tokens have risen", dearer),
    }
