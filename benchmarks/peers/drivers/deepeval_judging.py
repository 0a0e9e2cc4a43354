"""DeepEval's `evaluate`, with reasons as by default. Correctness is a G-Eval, given its steps to spare it a call."""

import os

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig
from deepeval.metrics import ContextualRelevancyMetric, FaithfulnessMetric, GEval
from deepeval.test_case import LLMTestCase
from deepeval.test_case import SingleTurnParams as Part
from files import CASES, CONCURRENCY, MODEL, write_scores

os.environ["DEEPEVAL_DISABLE_TIMEOUTS"] = "1"  # on a busy machine they end the whole run

correctness = GEval(
    name="correctness",
    evaluation_steps=["Score highly if the actual output states the facts of the expected output."],
    evaluation_params=[Part.INPUT, Part.EXPECTED_OUTPUT, Part.ACTUAL_OUTPUT],
    model=MODEL,
)
fields = {
    "input": "question",
    "expected_output": "reference_answer",
    "actual_output": "generated_answer",
    "retrieval_context": "contexts",
}
outcome = evaluate(
    [LLMTestCase(**{field: case[column] for field, column in fields.items()}) for case in CASES],
    [correctness, FaithfulnessMetric(model=MODEL), ContextualRelevancyMetric(model=MODEL)],
    async_config=AsyncConfig(max_concurrent=CONCURRENCY),
)
write_scores({each.name: each.score for each in result.metrics_data} for result in outcome.test_results)
