"""The turns of a conversation go right or wrong together, so they are worth fewer cases than they number.

This is Kish's design effect. Without conversations it is 1, and changes nothing.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.detection.sampling import Indexes
from monitor.detection.score_matrix import Floats, ratio

TURN_CORRELATION = 0.25  # assumed: a new target has no history to learn it from. At 0.5, real faults went unpaged


def design_effect(conversations: Indexes, members: Floats) -> Floats:
    """By group, from a case-by-group matrix of who is in which."""
    sizes = np.zeros((conversations.max(initial=0) + 1, members.shape[1]))
    np.add.at(sizes, conversations, members)
    return 1 + TURN_CORRELATION * np.maximum(ratio((sizes**2).sum(0), sizes.sum(0)) - 1, 0)


def discounted(chance: Floats, effect: Floats | float) -> Floats:
    """The chance of a result if its variance is `effect` times what independent cases would give."""
    if np.all(effect == 1):
        return chance
    return np.maximum(chance, ndtr(ndtri(chance) / np.sqrt(effect)))
