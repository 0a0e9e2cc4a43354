"""What the LLM judge's tests share."""

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Score, Tally
from monitor.domain.metrics import JUDGED_METRICS
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import JudgeSettings


def item(question="q0", answer="Refunds take 30 days.", contexts=("Refunds take 30 days. Ask us.",), **case):
    case = Case(id=question, question=question, **{"reference_answer": "30 days", **case})
    return Item(case, Answer(text=answer, contexts=contexts))


def items(count):
    return [item(f"q{index}") for index in range(count)]


async def judged(settings, batch, metrics=JUDGED_METRICS, *, tally=None, ledger=None):
    async with LlmClient(JudgeSettings(**settings), ledger) as client:
        return await LlmJudge(client, metrics).score(batch, tally or Tally())


def values(grades):
    return {metric: grade.value for metric, grade in grades.items() if isinstance(grade, Score)}


def correctness(batch):
    return [values(grades).get("correctness") for grades in batch]


def reasons(batch):
    assert all(isinstance(grades["correctness"], Failed) for grades in batch)
    return {grades["correctness"].reason for grades in batch}


def in_turn(*replies):
    """A fault that gives these replies, and then lets the judge work."""
    left = iter(replies)
    return lambda call: next(left, None)
