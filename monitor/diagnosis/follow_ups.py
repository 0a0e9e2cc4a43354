"""Whether follow-ups broke while first questions did not, which is how a system that loses its history looks."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from monitor.domain.cases import Case

_SURE, _WORTH_SAYING = 0.05, 0.3  # chances of so few first turns breaking, were they as likely to as follow-ups
_FEWEST_CONVERSATIONS = 3  # fewer may share a subject, and a document that was lost
_FIRST_TURNS_HELD = 1 / 3  # of the rate at which follow-ups broke


class FollowUpsFell(NamedTuple):
    sentence: str
    is_cause: bool  # False if chance could explain it, as with few first turns


def follow_ups_fell(fell: Sequence[Case], held: Sequence[Case]) -> FollowUpsFell | None:
    """Of the cases that used to do well. A question outside any conversation counts as a first turn."""
    later_fell, later_held = ([case for case in cases if _opening(case)] for cases in (fell, held))
    later, first_fell = len(later_fell) + len(later_held), len(fell) - len(later_fell)
    first = len(fell) + len(held) - later
    if not first or len(set(map(_opening, later_fell))) < _FEWEST_CONVERSATIONS:
        return None
    # Fisher's exact test, one-sided.
    ways = sum(comb(first, count) * comb(later, len(fell) - count) for count in range(first_fell + 1))
    chance = ways / comb(first + later, len(fell))
    if chance > _WORTH_SAYING or first_fell / first > _FIRST_TURNS_HELD * len(later_fell) / later:
        return None
    figures = f"{len(later_fell)} of {later} follow-up questions broke, against {first_fell} of {first} first ones"
    if chance > _SURE:
        doubt = "That may be chance, or the system may be losing the earlier turns"
        return FollowUpsFell(f"{figures}. {doubt}.", is_cause=False)
    return _as_cause(figures)


def follow_ups_lost_sources(lost: Sequence[Case], kept: Sequence[Case]) -> FollowUpsFell | None:
    """Of the turns of live conversations, whatever they scored.

    There are few first turns, and scores are noisy, so scores often cannot tell. Sources are steady, and a fault of
    retrieval that takes them from most of a conversation would seldom spare just its first turn.
    """
    lost_in, kept_in = (Counter(case.conversation for case in cases) for cases in (lost, kept))
    first_lost, first_kept = ({case.conversation for case in cases if case.turn == 1} for cases in (lost, kept))
    first, later_lost = len(first_lost) + len(first_kept), len(lost) - len(first_lost)
    later = len(lost) + len(kept) - first
    if len(first_kept.intersection(lost_in)) < _FEWEST_CONVERSATIONS:
        return None
    # The chance of each number of first turns among the lost, were any turn of a conversation as likely as another.
    chances = [1.0]
    for name in first_lost | first_kept:
        share = lost_in[name] / (lost_in[name] + kept_in[name])
        chances = [same * (1 - share) + fewer * share for same, fewer in zip([*chances, 0], [0, *chances], strict=True)]
        del chances[len(first_lost) + 1 :]
    if sum(chances) > _SURE or len(first_lost) / first > _FIRST_TURNS_HELD * later_lost / later:
        return None
    what = f"{later_lost} of {later} follow-up questions lost their sources"
    return _as_cause(f"{what}, against {len(first_lost)} of {first} first ones")


def _as_cause(figures: str) -> FollowUpsFell:
    return FollowUpsFell(f"Conversations: {figures}, so the system may be losing the earlier turns.", is_cause=True)


def _opening(case: Case) -> str | None:
    """What tells a follow-up's conversation from others."""
    first_question = next((turn.content for turn in case.history if turn.role == "user"), None)
    return first_question and (case.conversation or first_question)
