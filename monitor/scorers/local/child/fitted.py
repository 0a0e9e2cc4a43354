"""The judge's fitted parameters, as `python -m benchmarks.fit_local_judge` prints them."""

from collections.abc import Sequence
from typing import NamedTuple


class LogisticModel(NamedTuple):
    """A logistic regression."""

    weights: tuple[float, ...]
    bias: float

    def log_odds(self, features: Sequence[float]) -> float:
        return self.bias + sum(weight * feature for weight, feature in zip(self.weights, features, strict=True))


AGREEMENT = LogisticModel((0.33, 3.46), -0.87)
SUPPORT = LogisticModel((0.22, -3.82, -2.89), 3.17)
