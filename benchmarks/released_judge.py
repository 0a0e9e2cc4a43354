"""Grades rows with whichever `monitor` is on PYTHONPATH: a JSON line in, a line with its score (or null) out."""

import asyncio
import json
import sys

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case, Turn
from monitor.domain.grades import Failed, Tally
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.settings import LocalJudgeSettings
from monitor.scorers.local.worker import ModelWorker


async def main() -> None:
    async with ModelWorker(idle_seconds=3600) as worker:
        while line := sys.stdin.readline():
            metric, question, history, references, answer, passages = json.loads(line)
            case = Case(
                id="case",
                question=question,
                history=tuple(Turn(*turn) for turn in history),
                acceptable_answer_variants=tuple(references),
            )
            item = Item(case, Answer(text=answer, contexts=None if passages is None else tuple(passages)))
            [grades] = await LocalJudge(LocalJudgeSettings(), worker, [metric]).score([item], Tally())
            if isinstance(grades[metric], Failed):
                sys.exit(grades[metric].reason)
            print(json.dumps(getattr(grades[metric], "value", None)), flush=True)


asyncio.run(main())
