"""Dicts and data frames -> numbered rows, which are then read like those of a file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from monitor.datasets.rows import TOO_DEEP, BadRow, Row, too_deep
from monitor.domain.errors import InputError
from monitor.domain.plain_values import plain_value


def rows_in_memory(data: Any) -> Iterator[Row | BadRow]:
    """Rows count from 0, as Python does."""
    records, is_table = _records(data)
    for index, record in enumerate(records):
        place, values = f"row {index}", plain_value({"question": record} if isinstance(record, str) else record)
        if not isinstance(values, dict):
            yield BadRow(place, f"it is of type {type(record).__name__}, and not a dict of columns")
        elif too_deep(values):
            yield BadRow(place, TOO_DEEP)
        else:
            yield Row(place, values, from_table=is_table)


def _records(data: Any) -> tuple[Iterable[Any], bool]:
    if hasattr(data, "convert_dtypes") and hasattr(data, "columns"):  # pandas
        frame = data.reset_index() if any(name and name not in data.columns for name in data.index.names) else data
        if frame.columns.has_duplicates:
            raise InputError(f"The data frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
        # One missing value makes floats of a column of whole numbers, and document 7 must not become 7.0.
        return frame.convert_dtypes().to_dict("records"), True
    if as_dicts := getattr(data, "to_dicts", None) or getattr(data, "to_pylist", None):  # Polars, Arrow
        return as_dicts(), True
    if isinstance(data, Mapping):
        columns = plain_value(data)
        lengths = {len(each) if isinstance(each, list) else None for each in columns.values()}
        if None in lengths or len(lengths) > 1:
            raise InputError("A dict must hold columns, as lists of one length. For a single row, give [row].")
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)), False
    if not isinstance(data, Iterable):
        raise InputError(f"Expected a path, dicts or a data frame, and not {type(data).__name__}.")
    return data, False
