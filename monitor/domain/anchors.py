"""An answer kept unchanged, so that a change in its grades can only come from the judge."""

from collections.abc import Mapping
from dataclasses import dataclass

from monitor.domain.answers import Item


@dataclass(frozen=True, slots=True, kw_only=True)
class Anchor:
    item: Item
    gradings: Mapping[str, tuple[float, ...]]  # by metric, from while the judge was steady
    versions: Mapping[str, str]  # of the judge that gave them
