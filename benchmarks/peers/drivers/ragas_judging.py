"""Ragas's standard metrics. Correctness is spared its embedding term, which no other tool here computes."""

import asyncio

from files import CASES, CONCURRENCY, MODEL, write_scores
from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics.collections import AnswerCorrectness, ContextRelevance, Faithfulness

judge, room = llm_factory(MODEL, client=AsyncOpenAI()), asyncio.Semaphore(CONCURRENCY)
correctness = AnswerCorrectness(llm=judge, weights=[1.0, 0.0])
faithfulness, relevance = Faithfulness(llm=judge), ContextRelevance(llm=judge)


async def scores_of(case):
    asked = {"user_input": case["question"]}
    answered, retrieved = {"response": case["generated_answer"]}, {"retrieved_contexts": case["contexts"]}
    async with room:
        results = {
            "correctness": await correctness.ascore(**asked, **answered, reference=case["reference_answer"]),
            "faithfulness": await faithfulness.ascore(**asked, **answered, **retrieved),
            "context_relevance": await relevance.ascore(**asked, **retrieved),
        }
    return {name: result.value for name, result in results.items()}


async def main():
    write_scores(await asyncio.gather(*map(scores_of, CASES)))


asyncio.run(main())
