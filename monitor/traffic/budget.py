"""How the false alarms that a year allows are spread over the metrics, parts and windows of real traffic."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from monitor.domain.metrics import FAITHFULNESS
from monitor.domain.traffic import PERIODS_A_DAY, RECENT_DAYS
from monitor.traffic.signals import NOT_DECLINED
from monitor.traffic.topics import Floats

# Missing and invented answers matter most; the rest share alike.
_SHARES, _FEWEST_SHARING = {NOT_DECLINED: 0.45, FAITHFULNESS: 0.3}, 3
PARTS_SHARE = 0.15  # of a metric's share, for its topics, groups and versions together


class _Scan(NamedTuple):
    """The windows that one kind of metric is tested in."""

    weights: Floats  # by length in periods, less one
    looks: float  # how many independent tests of full weight a day's checks amount to, as found by simulation


# Full weight goes to the windows in which a fall of some ten points first shows: a day of every record, or up to three
# days of the judged sample. The period under way may add one. A larger fall needs little of the budget, and a smaller
# one goes on gathering evidence. A daily sample is too thin for part of a day.
_DAYS = np.arange(1, RECENT_DAYS * PERIODS_A_DAY + 1) / PERIODS_A_DAY
_OTHER_WINDOWS = 1 / 8
_SIGNAL = _Scan(np.where(abs(_DAYS - 1) <= 1 / PERIODS_A_DAY, 1, _OTHER_WINDOWS), looks=2)
_JUDGED = _Scan(np.where(_DAYS <= 3 + 1 / PERIODS_A_DAY, 1, _OTHER_WINDOWS) * (_DAYS >= 1), looks=1.5)


def share(metric: str, watched: Collection[str]) -> float:
    others = sum(name not in _SHARES for name in watched)
    return _SHARES.get(metric) or (1 - sum(_SHARES.values())) / max(others, _FEWEST_SHARING)


def levels(metric: str, watched: Collection[str], judged: Collection[str], a_year: float) -> Floats:
    """For each window, the chance under which a shortfall is an alert."""
    scan = _JUDGED if metric in judged else _SIGNAL
    return a_year * share(metric, watched) / 365 / scan.looks * scan.weights
