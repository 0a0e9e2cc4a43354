"""Copying every table to another database, of either kind."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, text

from monitor.domain.errors import InputError
from monitor.store import configurations
from monitor.store.database import Database
from monitor.store.tables import cache, judge_spending, metadata, secrets

_ROWS_READ, _ROWS_WRITTEN, _BYTES_WRITTEN = 50, 2000, 4_000_000
_LEFT_BY_A_TRIAL = (cache, judge_spending, secrets)  # such as `check`, which does not make a database one in use


def copy_database(
    source: Database, destination: Database, progress: Callable[[int], None] = lambda _: None
) -> dict[str, int]:
    """All or nothing, while nothing can write to either. Gives the number of rows in each table."""
    with destination.read() as new:
        _require_empty(new, destination.name)  # first, as it may be the source under another name
    with source.write() as old, destination.write() as new:
        _keep_writers_out(old)
        _keep_writers_out(new)
        _require_empty(new, destination.name)
        counts = {}
        for table in metadata.sorted_tables:
            new.execute(delete(table))
            for rows in _batches(old, table, without_nul=new.dialect.name == "postgresql"):
                new.execute(insert(table), rows)
            counts[table.name] = new.scalar(select(func.count()).select_from(table)) or 0
            _continue_ids(old, new, table)
            progress(1)
        _relocate_configurations(new, source.folder, destination.folder)
        new.execute(text("ANALYZE"))
    return counts


def _require_empty(connection: Connection, name: str) -> None:
    for table in metadata.sorted_tables:
        if table not in _LEFT_BY_A_TRIAL and connection.scalar(select(1).select_from(table).limit(1)):
            raise InputError(f"The database {name} is not empty: it has {table.name}. Nothing was copied.")


def _keep_writers_out(connection: Connection) -> None:
    """On SQLite a write transaction does that by itself."""
    if connection.dialect.name == "postgresql":
        names = map(connection.dialect.identifier_preparer.format_table, metadata.sorted_tables)
        connection.execute(text(f"LOCK TABLE {', '.join(names)} IN EXCLUSIVE MODE"))


def _batches(connection: Connection, table: Table, *, without_nul: bool) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    size, keys = 0, table.c.keys()
    for row in connection.execute(select(table).order_by(*table.primary_key).execution_options(yield_per=_ROWS_READ)):
        values = [each.replace("\0", "") if without_nul and isinstance(each, str) else each for each in row]
        rows.append(dict(zip(keys, values, strict=True)))
        size += sum(len(each) for each in values if isinstance(each, str | bytes))
        if len(rows) >= _ROWS_WRITTEN or size >= _BYTES_WRITTEN:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _continue_ids(old: Connection, new: Connection, table: Table) -> None:
    """From the last id given out, not the largest left: other rows, and links, still name those that were deleted."""
    if (column := table.autoincrement_column) is None:
        return
    names = {"table": table.name, "column": column.name}
    given = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :column))"
    if old.dialect.name == "sqlite":
        given = "SELECT seq FROM sqlite_sequence WHERE name = :table"
    if last := max(old.scalar(text(given), names) or 0, old.scalar(select(func.max(column))) or 0):
        if new.dialect.name == "postgresql":
            new.execute(text("SELECT setval(pg_get_serial_sequence(:table, :column), :last)"), names | {"last": last})
        else:
            new.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), names)
            new.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), names | {"last": last})


def _relocate_configurations(connection: Connection, old_folder: Path | None, new_folder: Path | None) -> None:
    """SQLite knows a configuration by its path from the database's folder, and PostgreSQL by its whole path."""
    for owner, profile in configurations.profiles(connection).items():
        if profile.file:
            file = os.path.normpath(Path(old_folder or "", profile.file).absolute())
            moved = replace(profile, file=os.path.relpath(file, new_folder) if new_folder else file)
            configurations.save(connection, owner, moved)
