"""Changing a frozen dataclass where there is usually nothing to change."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


def updated(value: T, /, **changes: Any) -> T:
    """Like `replace`, but gives the same object if no field differs. A copy costs more than most metrics do."""
    for name, new in changes.items():
        if getattr(value, name) != new:
            return replace(value, **changes)
    return value
