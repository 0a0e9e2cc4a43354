"""Which cases a run asks: a stable panel, and the part of it whose turn it is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from monitor.domain.cases import Case, Slice

Indexes = NDArray[np.intp]

PANEL_FACTOR = 3
WHOLE_SET_FACTOR = 3.5  # a set only a little larger than a panel is not worth leaving cases out of
PANEL_DAYS = 180  # how long a case keeps its draw for a place on the panel


class CaseIndex(tuple[Case, ...]):
    """The cases, with what sampling needs to know of them. Whoever makes many runs of one list builds it once."""

    def __init__(self, cases: Sequence[Case]) -> None:
        # A turn cannot be asked without those before it, so a conversation is drawn as one, under its first type.
        names = (ascii(case.conversation or case.id).encode() for case in self)
        self.keys = np.frombuffer(b"".join(blake2b(name, digest_size=8).digest() for name in names), "<u8")
        first_types = {case.conversation: case.query_type for case in reversed(self) if case.conversation}
        named = (first_types[case.conversation] if case.conversation else case.query_type for case in self)
        types: dict[str | None, int] = {}
        self.types = np.array([types.setdefault(name, len(types)) for name in named], dtype=np.intp)
        self.ids = np.array([case.id for case in self], dtype=object)
        self.conversations = conversation_numbers(self) if first_types else None
        slices: dict[Slice, int] = {}
        pairs = [(row, slices.setdefault(part, len(slices))) for row, case in enumerate(self) for part in case.slices]
        self.slices = list(slices)
        self._members = np.array(pairs, dtype=np.intp).reshape(-1, 2)

    def under_ids(self, former_ids: Mapping[int, str]) -> "CaseIndex":
        """A place on the panel is drawn by id, and a case that was renamed keeps its draw."""
        if not former_ids:
            return self
        return CaseIndex([replace(case, id=former_ids.get(index, case.id)) for index, case in enumerate(self)])

    def panel_indexes(self, chosen: Indexes) -> Indexes:
        """Each case's position in `chosen`, or -1."""
        panel_indexes = np.full(len(self), -1)
        panel_indexes[chosen] = np.arange(len(chosen))
        return panel_indexes

    def groups(self, chosen: Indexes, smallest: int) -> tuple[list[Slice | None], NDArray[np.float64]]:
        """The whole (None) and each slice with enough chosen cases, and a chosen-by-group matrix of who is in which."""
        panel_indexes, parts = self.panel_indexes(chosen)[self._members[:, 0]], self._members[:, 1]
        kept = np.bincount(parts[panel_indexes >= 0], minlength=len(self.slices)) >= smallest
        pairs = (panel_indexes >= 0) & kept[parts]
        members = np.zeros((len(chosen), 1 + kept.sum()))
        members[:, 0] = 1
        members[panel_indexes[pairs], kept.cumsum()[parts[pairs]]] = 1
        return [None, *(self.slices[index] for index in np.flatnonzero(kept))], members


def conversation_numbers(cases: Sequence[Case]) -> Indexes:
    """For each case, a number that it shares with the other turns of its conversation, and with no other case."""
    first: dict[str | int, int] = {}
    return np.array([first.setdefault(case.conversation or at, at) for at, case in enumerate(cases)], dtype=np.intp)


def rotation(case_index: CaseIndex, sample_size: int, cursor: float, now: datetime) -> Indexes:
    """The panel in the order it is due, starting `cursor` of the way round. Any stretch is spread over query types."""
    panel = _panel(case_index, sample_size, now)
    keys = case_index.keys[panel]
    ordered = panel[np.lexsort((keys, _place_in_type(case_index.types[panel], keys, 0.5)))]
    return np.roll(ordered, -round(cursor * len(ordered)))


def _panel(case_index: CaseIndex, sample_size: int, now: datetime) -> Indexes:
    if len(case_index) <= WHOLE_SET_FACTOR * sample_size:
        return np.arange(len(case_index))
    # Each case draws anew on a day of its own, so the panel turns over slowly and an edit unseats next to nobody.
    term = (np.uint64(now.toordinal()) + case_index.keys % np.uint64(PANEL_DAYS)) // np.uint64(PANEL_DAYS)
    draws = case_index.keys * (term * np.uint64(0x9E3779B97F4A7C15) | np.uint64(1))
    return np.lexsort((draws, _place_in_type(case_index.types, draws, 0)))[: PANEL_FACTOR * sample_size]


def _place_in_type(types: Indexes, keys: NDArray[np.uint64], offset: float) -> NDArray[np.float64]:
    """Spread each type's cases evenly over 0 to 1, in the order of their keys."""
    sizes = np.bincount(types)
    ranks = np.empty(len(types))
    ranks[np.lexsort((keys, types))] = np.arange(len(types))
    places: NDArray[np.float64] = (ranks - (sizes.cumsum() - sizes)[types] + offset) / sizes[types]
    return places
