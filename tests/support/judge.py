"""A scripted OpenAI-compatible judge on loopback. It speaks our schema and rules by plain containment.

with judge_server() as judge:
    settings = judge.settings(concurrency=4)          # a dict for the `judge` key
    judge.rule = lambda call: {"correctness": "no"}   # other verdicts; axes left out keep the default
    judge.fault = lambda call: error(503)             # a reply to send instead, or None
    len(judge.calls)
"""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.http import Request, Response, http_server

PROMPT_TOKENS, COMPLETION_TOKENS = 100, 20
NONSENSE = "Purple monkey dishwasher"  # the one answer that does not address its question
_DECLINING = ("i don t know", "i do not know", "cannot answer", "can t answer", "could not find", "couldn t find")


@dataclass
class Call:
    request: Request
    body: dict
    axes: list
    question: str
    answer: str
    references: list
    passages: list

    @classmethod
    def read(cls, request):
        body = request.json
        instructions, evidence = (message["content"] for message in body["messages"])
        case = json.loads(evidence)
        axes = re.findall(r"^(\w+): (?:Does|Do) the ", instructions, re.MULTILINE)
        texts = case["question"], case.get("answer", ""), case.get("references", []), case.get("passages", [])
        return cls(request, body, axes, *texts)


def _words(text):
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])


def by_containment(call):
    """Passages are relevant if they hold a reference or, where the call has none, if there are any."""
    answer, passages = _words(call.answer), _words(" ".join(call.passages))
    references = [_words(reference) for reference in call.references]
    found = {
        "declined": any(phrase in answer for phrase in _DECLINING),
        "correctness": any(reference in answer for reference in references),
        "faithfulness": answer in passages,
        "context_relevance": any(reference in passages for reference in references or [" "]),
        "answer_relevance": NONSENSE not in call.answer,
    }
    return {axis: "yes" if found.get(axis, True) else "no" for axis in call.axes}


def verdict(call, **verdicts):
    """The JSON text of a verdict on the call: by containment, but for the verdicts given."""
    verdicts = by_containment(call) | verdicts
    return json.dumps(
        {axis: {"reason": f"Scripted {axis}: {verdicts[axis]}.", "verdict": verdicts[axis]} for axis in call.axes}
    )


def completion(content, *, finish_reason="stop", refusal=None, usage=(PROMPT_TOKENS, COMPLETION_TOKENS)):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return {
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
        "usage": usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]},
    }


def error(status, message="Scripted fault", *, headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


class ScriptedJudge:
    def __init__(self, rule, fault):
        self.rule = rule or (lambda call: {})
        self.fault = fault or (lambda call: None)
        self.calls = []
        self.url = None
        self.released = threading.Event()

    def settings(self, **more):
        return {"model": "scripted", "base_url": self.url, "api_key": "test-key", "outage_wait_seconds": 0, **more}

    def hang(self, call=None):
        """A fault: say nothing until `released` is set or the server stops."""
        self.released.wait()

    def respond(self, request):
        call = Call.read(request)
        self.calls.append(call)
        return self.fault(call) or completion(verdict(call, **self.rule(call)))


@contextmanager
def judge_server(rule=None, *, fault=None):
    judge = ScriptedJudge(rule, fault)
    with http_server(judge.respond) as server:
        judge.url = f"{server.url}/v1"
        try:
            yield judge
        finally:
            judge.released.set()
