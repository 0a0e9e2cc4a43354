"""Fitting a network of one hidden layer in which a signal can only ever push the way that it is known to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

_HIDDEN = 4
_STARTS = 3  # fitted from so many random starts, and averaged


def fit(features: Sequence[Any], good: np.ndarray, weight: np.ndarray, signs: Sequence[int], penalty: float) -> dict:
    """In the form that `fitted.py` reads. A sign of 1 can only raise the score, -1 only lower it, and 0 either."""
    raw = np.array(features, float)
    mean, spread = raw.mean(axis=0), np.maximum(raw.std(axis=0), 0.25)
    inputs, weight, count = (raw - mean) / spread, weight / weight.sum(), raw.shape[1]

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        first, hidden_bias, output = np.split(flat[:-1], [count * _HIDDEN, (count + 1) * _HIDDEN])
        return first.reshape(count, _HIDDEN), hidden_bias, output, flat[-1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        first, hidden_bias, output, bias = unpack(flat)
        hidden = np.tanh(inputs @ first + hidden_bias)
        odds = hidden @ output + bias
        error = weight * (expit(odds) - good)
        back = np.outer(error, output) * (1 - hidden**2)
        gradient = [
            (inputs.T @ back + 10 * penalty * first).ravel(),
            back.sum(axis=0),
            hidden.T @ error + penalty * output,
        ]
        size = 5 * penalty * (first**2).sum() + penalty * (output**2).sum() / 2
        return size - weight @ log_expit(np.where(good, odds, -odds)), np.concatenate([*gradient, [error.sum()]])

    limits = {1: (0, None), -1: (None, 0), 0: (None, None)}
    bounds = [limits[sign] for sign in (*np.repeat(signs, _HIDDEN), *[0] * _HIDDEN, *[1] * _HIDDEN, 0)]
    chance, fits = np.random.default_rng(0), []
    for _ in range(_STARTS):
        first = np.repeat(signs, _HIDDEN) * chance.exponential(0.2, count * _HIDDEN)
        start = np.concatenate([first, chance.normal(size=_HIDDEN), np.ones(_HIDDEN), [0]])
        fits.append(unpack(minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 300}).x))
    first, hidden_bias, output, bias = (np.hstack(part) for part in zip(*fits, strict=True))
    first = first / spread[:, None]
    return {
        "inputs": dict(zip(features[0]._fields, first.round(4).tolist(), strict=True)),
        "hidden_bias": (hidden_bias - mean @ first).round(4).tolist(),
        "output": (output / _STARTS).round(4).tolist(),
        "output_bias": round(bias.mean(), 4),
    }
