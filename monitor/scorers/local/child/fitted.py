"""The small networks that weigh the judge's signals. `python -m benchmarks.fit_local_judge` writes their weights."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
PASS_MARK = 0.7


def grade(features: NamedTuple) -> float:
    """The chance, moved so that even odds meet the default pass mark."""
    return round(float(expit(_log_odds(features) + logit(PASS_MARK))), 4)


def chance(features: NamedTuple) -> float:
    """How likely the text that has these features is to be good, by the network that is named after their class."""
    return float(expit(_log_odds(features)))


def _log_odds(features: NamedTuple) -> float:
    network = weights()[type(features).__name__]
    inputs = np.array([network["inputs"][name] for name in features._fields])
    hidden = np.tanh(np.array(features, float) @ inputs + network["hidden_bias"])
    return float(hidden @ network["output"] + network["output_bias"])


@cache
def weights() -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))
    return loaded
