"""Two functions of `scipy.special`, whose import would take 18 MB of the idle daemon's 150. A test holds them to it."""

from math import lgamma, sqrt
from statistics import NormalDist

import numpy as np

from monitor.analysis.grid import Floats

normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])
_log_gamma = np.vectorize(lgamma, otypes=[float])


def poisson_tail(count: Floats, rate: Floats) -> Floats:
    """The chance of at least `count` events, which need not be whole, for `count >= rate > 0`: `gammainc`."""
    steps = np.arange(1, 12 + int(7 * sqrt(rate.max(initial=0))))  # later terms are under 1e-9 of the first
    series = 1 + np.cumprod(rate[..., None] / (count[..., None] + steps), axis=-1).sum(-1)
    chance: Floats = series * np.exp(count * np.log(rate) - rate - _log_gamma(count + 1))
    return chance
