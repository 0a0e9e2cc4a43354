"""Whether falls outweigh rises.

A new model or prompt of equal quality breaks some cases and mends others, so that falls alone prove nothing. If the
change is neither for the better nor for the worse, each case's move is as likely to be up as down: a sign-flip test.
"""

import numpy as np
from scipy.special import ndtr

from monitor.detection.evidence import DropEvidence
from monitor.detection.score_matrix import Floats, ratio

NET_CHANCE = 0.025  # of taking a change that leaves quality as it was for a net drop, over all metrics and slices
SURE = 1.645  # standard errors, for a one-sided bound of 95%


def rise_chance(evidence: DropEvidence) -> Floats:
    """By metric, as a column: the chance that an unchanged system shows such rises."""
    mirror = evidence.mirrored
    chance: Floats = 2 * np.minimum(mirror.shift_chance, mirror.break_chance)[:, :1]
    return chance


def net_error(evidence: DropEvidence) -> Floats:
    """The standard error of the drop, if cases may have moved both ways for good."""
    wobble = evidence.baseline.noise.wobble * (evidence.recent.day_share + evidence.baseline.matrix.day_share)
    return np.sqrt(ratio(evidence.mean(evidence.losses**2), evidence.cases) + wobble)


def net_chance(evidence: DropEvidence) -> Floats:
    """The chance of so large a net drop: among all cases, or among those that repeats showed to have changed."""
    changed = evidence.losses * (evidence.broken | evidence.mirrored.broken)
    among_changed = ratio(changed @ evidence.members, np.sqrt(changed**2 @ evidence.members))
    chance: Floats = 2 * ndtr(-np.maximum(ratio(evidence.drop, net_error(evidence)), among_changed))
    return chance


def ruled_out(evidence: DropEvidence) -> Floats:
    """By metric: a net drop larger than this is ruled out, with 95% confidence. NaN where no case compares.

    As in Agresti and Min (2005), half a made-up case is added each way, so that no change is not certainty.
    """
    cases = evidence.cases[:, 0]
    error = np.sqrt(net_error(evidence)[:, 0] ** 2 + 1 / (cases + 2) ** 2)
    return np.where(cases > 0, np.clip(evidence.drop[:, 0] + SURE * error, 0, 1), np.nan)
