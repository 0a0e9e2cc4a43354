"""What the LLM judge costs one process that scores many targets at once.

python -m benchmarks.judge_calls [--targets 200] [--concurrency 64] [--seconds 0.5]
"""

import argparse
import asyncio
import time

from benchmarks.standin_judge import standin_judge
from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Score, Tally
from monitor.domain.metrics import JUDGED_METRICS
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import JudgeSettings

CASES = 100
PASSAGE = "A refund reaches the card that paid within thirty days of the request. " * 9


async def measure(settings: JudgeSettings, targets: int, seconds: float) -> None:
    answer = Answer(text="It takes thirty days.", contexts=(PASSAGE,) * 4)
    items = [
        Item(Case(id=str(n), question=f"When is refund {n} paid?", reference_answer="30 days"), answer)
        for n in range(CASES)
    ]
    tally, wall, cpu = Tally(), time.monotonic(), time.process_time()
    async with LlmClient(settings) as client:
        batches = await asyncio.gather(*(LlmJudge(client, JUDGED_METRICS).score(items, tally) for _ in range(targets)))
    wall, cpu, calls = time.monotonic() - wall, time.process_time() - cpu, tally.usage.calls
    scored = sum(isinstance(grades["correctness"], Score) for batch in batches for grades in batch)
    print(f"{scored:,} of {targets * CASES:,} cases scored in {calls:,} calls")
    print(f"{wall:.1f} s, where the limits allow {calls * seconds / settings.concurrency:.1f} s")
    print(f"{cpu:.1f} CPU s: {1000 * cpu / calls:.2f} ms a call, {cpu / wall:.0%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long the judge takes over a call")
    options = parser.parse_args()
    with standin_judge(options.seconds) as url:
        settings = JudgeSettings(model="stand-in", base_url=url, concurrency=options.concurrency)
        asyncio.run(measure(settings, options.targets, options.seconds))


if __name__ == "__main__":
    main()
