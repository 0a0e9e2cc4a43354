"""Simulated traffic with a known truth, as counts that the product would have stored."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from monitor.domain.traffic import PERIODS_A_DAY, UNSORTED, period_of
from monitor.traffic.expected import SORTED_A_PERIOD, Counts

FIRST_PERIOD = period_of(datetime(2026, 1, 5, tzinfo=UTC))  # a Monday
SIGNALS = {"not_declined": 0.90, "found_passages": 0.98, "no_thumbs_down": 0.97, "citations_valid": 0.95}
JUDGED = {"faithfulness": 0.85, "context_relevance": 0.80, "answer_relevance": 0.90}
MEANS = SIGNALS | JUDGED
TOPICS, GROUPS = 12, np.array([0.6, 0.3, 0.1])
_BY_PERIOD = np.array([0.1, 0.3, 0.4, 0.2])
# As with the real sorting, some questions fit no topic, and some of a new topic's are taken for one older topic's.
_MISCELLANY, _MISTAKEN, _MISTAKEN_FOR = 0.12, 0.1, 2
_NEW_TOPICS, _NEW_FOR_DAYS = 4, 14  # a new topic takes the number of one that nobody has asked about for 100 days


@dataclass(frozen=True)
class TrafficWorld:
    """Effects are standard deviations or shifts on the logit scale."""

    records: int = 1000  # a day, on average
    day_noise: float = 0.1
    days_alike: float = 0.0  # the correlation of one day's noise with the next day's
    topic_noise: float = 0.1  # each topic's own, each day
    weekend_traffic: float = 0.5
    weekend_shift: float = -0.3
    night_shift: float = -0.2
    topic_spread: float = 0.6
    group_spread: float = 0.3
    mix_swing: float = 0.5  # of the logarithm of each topic's and group's share, which wanders over about a week
    new_topic_every: int = 40  # days. For two weeks it is a fifth of the traffic, and every metric is 2 lower there.


MAIN = TrafficWorld()
WORLDS = {
    "Main": MAIN,
    "No noise, weekends or change of mix": TrafficWorld(1000, 0, 0, 0, 1, 0, 0, 0.6, 0.3, 0, 0),
    "Day noise of 0.3": replace(MAIN, day_noise=0.3),
    "Day noise of 0.2 that lingers": replace(MAIN, day_noise=0.2, days_alike=0.5),
    "Weekends far worse, a fifth of the traffic": replace(MAIN, weekend_traffic=0.2, weekend_shift=-1),
    "A wild mix of unlike topics": replace(MAIN, topic_spread=1.2, mix_swing=1.0),
    "100 records a day": replace(MAIN, records=100),
    "20,000 records a day": replace(MAIN, records=20_000),
}


@dataclass(frozen=True)
class TrafficFault:
    metric: str
    points: float
    topic: int | None = None


class Traffic:
    """Arrays are by period, user group and topic."""

    def __init__(self, world: TrafficWorld, days: int, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        day, part = np.divmod(np.arange(days * PERIODS_A_DAY), PERIODS_A_DAY)
        self.weekend = (day % 7 >= 5).astype(np.int64)
        topics = np.zeros((days, TOPICS + _NEW_TOPICS))
        topics[:, :TOPICS] = np.exp(self._wandering(days, TOPICS, 0.85) * world.mix_swing) / np.r_[1, 1:TOPICS]
        topics[:, 0] = 0
        topics *= (1 - _MISCELLANY) / topics.sum(axis=1, keepdims=True)
        topics[:, 0] = _MISCELLANY
        every = world.new_topic_every
        for number, start in enumerate(range(int(random.integers(every)), days, every) if every else ()):
            topics[start : start + _NEW_FOR_DAYS, TOPICS + number % _NEW_TOPICS] = 0.25
        groups = GROUPS * np.exp(self._wandering(days, len(GROUPS), 0.85) * world.mix_swing)
        mix = groups[day, :, None] * topics[day, None, :]
        volume = _BY_PERIOD[part] * np.where(self.weekend, world.weekend_traffic, 1)
        volume *= world.records / PERIODS_A_DAY / volume.mean()
        self.records = random.poisson(mix / mix.sum(axis=(1, 2), keepdims=True) * volume[:, None, None])
        self.chances = {}
        for metric, mean in MEANS.items():
            by_topic = np.r_[random.normal(0, world.topic_spread, TOPICS), [-2] * _NEW_TOPICS]
            by_day = self._wandering(days, 1, world.days_alike) * world.day_noise
            by_day = by_day + random.normal(0, world.topic_noise, topics.shape)
            by_time = world.weekend_shift * self.weekend + world.night_shift * (part == 0)
            shift = (by_topic + by_day[day] + by_time[:, None])[:, None]
            shift = shift + random.normal(0, world.group_spread, (len(GROUPS), 1))
            level = logit(mean)
            for _ in range(3):  # until the usual topics' mean is as stated
                level += logit(mean) - logit(np.average(expit(level + shift)[..., :TOPICS], weights=mix[..., :TOPICS]))
            self.chances[metric] = expit(level + shift)
        self._mistake_new_topics()
        share = np.minimum(SORTED_A_PERIOD / np.maximum(self.records.sum(axis=(1, 2), keepdims=True), 1), 1)
        self.sorted = random.binomial(self.records, share)
        self.graded = np.zeros_like(self.records)
        self._passed = {metric: np.zeros_like(self.records) for metric in JUDGED}
        self._signals: dict[str, Counts] = {}

    def _mistake_new_topics(self) -> None:
        moved = self.random.binomial(self.records[..., TOPICS:], _MISTAKEN)
        where = np.s_[..., _MISTAKEN_FOR : _MISTAKEN_FOR + _NEW_TOPICS]
        share = moved / np.maximum(self.records[where] + moved, 1)
        for chances in self.chances.values():
            chances[where] += share * (chances[..., TOPICS:] - chances[where])
        self.records[where] += moved
        self.records[..., TOPICS:] -= moved

    def _wandering(self, days: int, width: int, memory: float) -> NDArray[np.float64]:
        steps = self.random.normal(size=(days, width))
        for day in range(1, days):
            steps[day] = memory * steps[day - 1] + np.sqrt(1 - memory**2) * steps[day]
        return steps

    def spoil(self, fault: TrafficFault, start: int, end: int | None = None) -> None:
        where = slice(start, end), slice(None), slice(None) if fault.topic is None else fault.topic
        chances = self.chances[fault.metric][where]
        chances *= 1 - fault.points / 100 / np.average(chances, weights=self.records[where])

    def grade(self, start: int, end: int, size: int) -> int:
        """Score answers of these periods as the product draws them, by lowest key: those with fewest scores first."""
        span = slice(max(start, 0), end)
        records, graded = self.sorted[span], self.graded[span]
        have, whole = graded.sum(axis=(1, 2)), self.records[span].sum(axis=(1, 2))
        levels = np.geomspace(1e-4, 1, 200)[:, None]
        wanted = np.maximum(levels * whole - have, 0)
        wanted = wanted[min(np.searchsorted(wanted.sum(axis=1), size), len(levels) - 1)]
        left = records - graded
        weights = left * (wanted / np.maximum(left.sum(axis=(1, 2)), 1))[:, None, None]
        if not weights.any():
            return 0
        drawn = self.random.multinomial(size, weights.ravel() / weights.sum()).reshape(left.shape)
        drawn = np.minimum(drawn, left)
        graded += drawn
        for metric, passed in self._passed.items():
            passed[span] += self.random.binomial(drawn, self.chances[metric][span])
        return int(drawn.sum())

    def counts(self, metric: str, start: int, end: int) -> Counts:
        if metric in JUDGED:
            span = slice(max(start, 0), end)
            return self._as_counts(self.graded[span], self._passed[metric][span], span.start, first_topic=1)
        if metric not in self._signals:
            chances, rest = self.chances[metric], self.records - self.sorted
            records = np.concatenate([rest.sum(axis=2, keepdims=True), self.sorted], axis=2)
            passed = self.random.binomial(rest, chances).sum(axis=2, keepdims=True)
            passed = np.concatenate([passed, self.random.binomial(self.sorted, chances)], axis=2)
            self._signals[metric] = self._as_counts(records, passed, 0, first_topic=UNSORTED)
        every = self._signals[metric]
        span = slice(*np.searchsorted(every.period, [FIRST_PERIOD + start, FIRST_PERIOD + end]))
        return Counts(**{name: values[span] for name, values in vars(every).items()})

    def _as_counts(self, records: NDArray[np.int64], passed: NDArray[np.int64], start: int, first_topic: int) -> Counts:
        period, group, topic = at = np.nonzero(records)
        return Counts(
            period=FIRST_PERIOD + start + period,
            weekend=self.weekend[start + period],
            user_group=group + 1,
            version=(start + period) // (10 * PERIODS_A_DAY) % 12 + 1,  # a release every ten days
            topic=topic + first_topic,
            records=records[at].astype(float),
            total=passed[at].astype(float),
            squares=passed[at].astype(float),
        )
