"""Haystack has no judged correctness, so it gets a short prompt of ours, and no concurrency, so it gets threads."""

from concurrent.futures import ThreadPoolExecutor

from files import CASES, CONCURRENCY, MODEL, write_scores
from haystack.components.evaluators import ContextRelevanceEvaluator, FaithfulnessEvaluator, LLMEvaluator
from haystack.components.generators.chat import OpenAIChatGenerator

judge = OpenAIChatGenerator(model=MODEL, generation_kwargs={"response_format": {"type": "json_object"}})
judge.warm_up()
shared = {"chat_generator": judge, "progress_bar": False}
example = {"question": "When does the shop open?", "reference": "At nine.", "answer": "It opens at 9 am."}
correctness = LLMEvaluator(
    instructions="Give 1 if the answer agrees with the reference, and otherwise 0.",
    inputs=[(name, list[str]) for name in example],
    outputs=["score"],
    examples=[{"inputs": example, "outputs": {"score": 1}}],
    **shared,
)
faithfulness, relevance = FaithfulnessEvaluator(**shared), ContextRelevanceEvaluator(**shared)


def scores_of(case):
    question, answer = [case["question"]], [case["generated_answer"]]
    retrieved = {"questions": question, "contexts": [case["contexts"]]}
    [verdict] = correctness.run(question=question, reference=[case["reference_answer"]], answer=answer)["results"]
    return {
        "correctness": verdict["score"],
        "faithfulness": faithfulness.run(**retrieved, predicted_answers=answer)["score"],
        "context_relevance": relevance.run(**retrieved)["score"],
    }


with ThreadPoolExecutor(CONCURRENCY) as threads:
    write_scores(threads.map(scores_of, CASES))
