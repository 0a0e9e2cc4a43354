"""The few statements that SQLite and PostgreSQL spell differently, or limit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")

_PARAMETERS_AT_ONCE = 5000


def insert_into(connection: Connection, table: Table) -> "postgresql.Insert | sqlite.Insert":
    """An INSERT that can take an ON CONFLICT clause."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def insert_missing(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows whose key is new. Sort them by key, or two PostgreSQL writers can deadlock."""
    if rows:
        connection.execute(insert_into(connection, table).on_conflict_do_nothing(), rows)


def add_to(connection: Connection, table: Table, key: Mapping[str, Any], amounts: Mapping[str, float]) -> None:
    sums = {name: table.c[name] + amount for name, amount in amounts.items()}
    statement = insert_into(connection, table).values(**key, **amounts)
    connection.execute(statement.on_conflict_do_update(index_elements=list(key), set_=sums))


def in_batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Split the list of an IN clause, which both databases limit."""
    whole = list(values)
    return (whole[start : start + _PARAMETERS_AT_ONCE] for start in range(0, len(whole), _PARAMETERS_AT_ONCE))


def rows_in(
    connection: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[Any], values: Iterable[object]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """The query's rows whose column has one of the values, however many those are."""
    for batch in in_batches(values):
        yield from connection.execute(query.where(column.in_(batch)))
