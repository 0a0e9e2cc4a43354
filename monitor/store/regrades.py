"""Scores that stored answers got when they were graded again. The scores of their own day stay as they were."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from monitor.store.statements import in_batches, insert_missing
from monitor.store.tables import regrades

Regrades = Mapping[tuple[int, int, str], float | None]  # by run id, position and standard; None if skipped


def of_runs(connection: Connection, run_ids: Collection[int]) -> Regrades:
    found = (connection.execute(select(regrades).where(regrades.c.run_id.in_(batch))) for batch in in_batches(run_ids))
    return {(row.run_id, row.position, row.standard): row.score for rows in found for row in rows}


def add(connection: Connection, new: Regrades) -> None:
    rows = [dict(zip(regrades.c.keys(), (*key, new[key]), strict=True)) for key in sorted(new)]
    insert_missing(connection, regrades, rows)
