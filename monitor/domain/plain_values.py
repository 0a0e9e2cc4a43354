"""Python objects as the JSON values that a file or a reply would hold."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_MAX_DEPTH = 40  # a little over that of a file, whose reader then gives its own message


def plain_value(value: Any, within: tuple[int, ...] = ()) -> Any:
    """NaN and pandas' NaT are missing values. So are a cycle and what has no JSON form."""
    if value is None or isinstance(value, str | int):
        return value
    if len(within) > _MAX_DEPTH or id(value) in within or (isinstance(value, float | date) and value != value):
        return None
    if isinstance(value, float):
        return float(value)
    if isinstance(value, date):
        return value.isoformat()
    within = (*within, id(value))
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain_value(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [plain_value(item, within) for item in items]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain_value(value.tolist(), within)
    return str(value) if isinstance(value, Decimal | UUID | PurePath) else None
