"""Haystack's side of `benchmarks.sas`: reads a line of texts, answers with a line of scores and times."""

import json
import sys
import time

from haystack.components.evaluators import SASEvaluator

evaluator = SASEvaluator(model=sys.argv[1])
for line in sys.stdin:
    references, answers = json.loads(line)
    wall, cpu = time.perf_counter(), time.process_time()
    scores = evaluator.run(ground_truth_answers=references, predicted_answers=answers)["individual_scores"]
    print(json.dumps([scores, time.perf_counter() - wall, time.process_time() - cpu]), flush=True)
