"""Which of users' answers to score, and what the scores say by group and against users' own signals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from monitor.domain.grades import Score
from monitor.domain.metrics import DEFAULT_PASS_MARK
from monitor.domain.summaries import mean_with_interval
from monitor.domain.traffic import ALL_USERS, Drawn, Graded, GroupScore, Prediction, Signal, TrafficRow
from monitor.review.calibration import Verdicts, calibrate

MAX_GROUPS = 20
FEWEST_IN_GROUP = 5


def choose(shuffled: Sequence[TrafficRow], size: int) -> dict[int, Drawn]:
    """`size` records at random, then up to half as many from small groups and from the few that users reacted to."""
    drawn, rest = shuffled[:size], shuffled[size:]
    chosen = dict.fromkeys((each.id for each in drawn), Drawn.RANDOM)
    have = Counter(each.user_group for each in drawn)
    waiting: dict[str, list[TrafficRow]] = {group: [] for group in _largest_groups(shuffled)}
    for each in rest:
        waiting.get(each.user_group or "", []).append(each)
    # Whichever group has fewest goes next.
    turns = [(have[group] + place, each) for group, own in waiting.items() for place, each in enumerate(own[:size])]
    by_group = [each for turn, each in sorted(turns, key=lambda turn: turn[0]) if turn < size / len(waiting)]
    queues = [
        [(each.id, Drawn.USER_GROUP) for each in by_group],
        [(each.id, Drawn.THUMBS_DOWN) for each in rest if each.thumbs_down],
        [(each.id, Drawn.ASKED_AGAIN) for each in rest if each.asked_again],
        [(each.id, Drawn.THUMBS_DOWN) for each in rest if each.thumbs_down is False],
    ]
    return chosen | dict(islice(filter(None, chain.from_iterable(zip_longest(*queues))), size // 2))


def group_scores(graded: Sequence[Graded]) -> Iterator[GroupScore]:
    """Everyone first. Records drawn for their feedback are left out: they would pull the means down."""
    fair = [each for each in graded if each.drawn in (Drawn.RANDOM, Drawn.USER_GROUP)]
    groups = {ALL_USERS: [each for each in fair if each.drawn is Drawn.RANDOM]}
    for group in _largest_groups([each.record for each in fair]):
        groups[group] = [each for each in fair if each.record.user_group == group]
    for group, members in groups.items():
        values: defaultdict[str, list[float]] = defaultdict(list)
        for each in members:
            for metric, score in each.scores.items():
                values[metric].append(score)
        for metric, scores in sorted(values.items()):
            if group == ALL_USERS or len(scores) >= FEWEST_IN_GROUP:
                yield GroupScore(metric=metric, user_group=group, mean=mean_with_interval(scores), scored=len(scores))


def predictions(graded: Sequence[Graded]) -> Iterator[Prediction]:
    """AUROC does not depend on how common a signal is, so drawing extra records that have it does not bias it."""
    signals: tuple[Signal, ...] = ("thumbs_down", "asked_again")
    for signal in signals:
        pool = [each for each in graded if each.drawn in (Drawn.RANDOM, signal)]
        # Some logs mark only the trouble, and then the unmarked records are the comparison.
        if any(getattr(each.record, signal) is False for each in pool):
            pool = [each for each in pool if getattr(each.record, signal) is not None]
        for metric in sorted({metric for each in pool for metric in each.scores}):
            scored = {str(each.record.id): each for each in pool if metric in each.scores}
            content = {key: float(not getattr(each.record, signal)) for key, each in scored.items()}
            grades = {key: Score(each.scores[metric]) for key, each in scored.items()}
            without = int(sum(content.values()))
            if 0 < without < len(scored) and (
                auroc := calibrate(content, Verdicts(grades, DEFAULT_PASS_MARK)).figures.auroc
            ):
                yield Prediction(
                    metric=metric, signal=signal, with_signal=len(scored) - without, without_signal=without, auroc=auroc
                )


def _largest_groups(records: Sequence[TrafficRow]) -> list[str]:
    sizes = Counter(each.user_group for each in records if each.user_group and each.user_group != ALL_USERS)
    return [group for group, _ in sizes.most_common(MAX_GROUPS)]
