"""Answers kept unchanged, so that a change in their grades can only come from the judge."""

from collections.abc import Mapping
from dataclasses import dataclass

from monitor.domain.answers import Item


@dataclass(frozen=True, slots=True, kw_only=True)
class Anchor:
    item: Item
    gradings: Mapping[str, tuple[float, ...]]  # by metric, from while the judge was steady
    versions: Mapping[str, str]  # of the judge that gave them
    made_up: bool = False  # wrong beyond doubt, so any grade will do but a pass


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeState:
    """A judge that has moved is another judge, so each move adds a revision to its version."""

    anchors: tuple[Anchor, ...] = ()
    settled_revision: str = ""  # in force while the anchors get their usual grades
    revision: str = ""
    moved_anchors: tuple[Anchor, ...] = ()  # with their grades under `revision`, while that is not the settled one

    @property
    def has_drifted(self) -> bool:
        return self.revision != self.settled_revision
