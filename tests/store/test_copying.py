import asyncio
import gzip
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, func, select

from monitor.domain.errors import InputError
from monitor.store import asks, targets
from monitor.store.copying import copy_database
from monitor.store.database import Database
from monitor.store.tables import markers, metadata, passages, traffic
from tests.store.test_formats import FORMATS
from tests.support.rig import alerts_of, right
from tests.support.services import pgbouncer_server


def rows(database):
    with database.read() as connection:
        ordered = {name: select(table).order_by(*table.primary_key) for name, table in metadata.tables.items()}
        return {name: connection.execute(query).all() for name, query in ordered.items()}


def test_a_released_database_goes_to_postgresql_and_back_row_for_row(tmp_path, postgres):
    with closing(sqlite3.connect(tmp_path / "old.db")) as raw:
        raw.executescript(json.loads(gzip.decompress((FORMATS / "0001-sqlite.json.gz").read_bytes()))["sql"])
    urls = "sqlite:///old.db", postgres.new_database(), "sqlite:///back.db"
    old, new, back = (Database(url, tmp_path) for url in urls)
    with closing(old), closing(new), closing(back):
        with old.write() as connection:
            last = connection.scalar(select(func.max(traffic.c.id)))
            connection.execute(delete(traffic).where(traffic.c.id == last))

        copy_database(old, new)
        copy_database(new, back)

        assert rows(old) == rows(new) == rows(back)
        for database in new, back:
            with database.write() as connection:
                record = {"target": "t", "key": "k", "at": datetime.now(UTC), "question_key": "q", "answered": True}
                assert connection.scalar(traffic.insert().returning(traffic.c.id), record) == last + 1
                targets.add_marker(connection, "support", datetime.now(UTC), "moved")
                assert connection.scalar(select(func.count()).select_from(markers)) == 2
        for destination in new, old:
            with pytest.raises(InputError, match="is not empty"):
                copy_database(old, destination)


async def test_the_copy_carries_on_the_same_incident_for_the_same_configuration(rig, postgres, caplog):
    await rig.run(days=3)
    rig.lose_documents(10)
    (alert,) = (await rig.run()).alerts
    url = postgres.new_database()
    async with rig.monitor() as monitor, monitor.database.lock("target support"):
        assert "under way" in rig.command("database", "copy", url, expect=2).stderr

    assert "test-password" not in rig.command("database", "copy", url).stdout
    rig.config["database"] = url
    rig.configure(remind_after_days=30)  # an edit, which a mere copy of the configuration may not make

    assert alerts_of(await rig.run()) == [("quality_drop", "ongoing")]
    rig.mend()
    assert [(each.incident_id, each.state) for each in (await rig.run()).alerts] == [(alert.incident_id, "resolved")]
    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "resolved")]


async def test_a_passage_is_stored_once_and_goes_with_the_last_run_that_needs_it(rig_on_each_database):
    rig = rig_on_each_database
    first = await rig.run(days=2)
    rig.reply = lambda n: (
        right(n) | {"sources": [{"id": "a", "text": right(0)["answer"]}] * 2} if n else right(n) | {"sources": []}
    )
    second = await rig.run()
    async with rig.monitor() as monitor:
        with monitor.database.write() as connection:
            counts = [connection.scalar(select(func.count()).select_from(passages))]
            for before in first.started_at, second.started_at:
                asks.drop_texts(connection, "support", before)
                counts.append(connection.scalar(select(func.count()).select_from(passages)))
            kept = {each.ask.answer.contexts for each in asks.of_run(connection, second.id)}
            asks.drop_texts(connection, "support", second.started_at + timedelta(days=1))
            counts.append(connection.scalar(select(func.count()).select_from(passages)))
    assert (counts, kept) == ([40, 40, 1, 0], {(), (right(0)["answer"],) * 2})


@pytest.mark.parametrize(
    "settings", [{}, {"default_pool_size": 1}, {"server_round_robin": 1, "min_pool_size": 4}], ids=str
)
def test_a_pooler_in_transaction_mode_is_refused_before_anything_is_stored(postgres, settings):
    with pgbouncer_server(postgres, "transaction", **settings) as pooled:
        url = postgres.new_database()
        for _ in range(3):  # the pool grows
            with pytest.raises(InputError, match="pooler in transaction mode"):
                Database(pooled(url))


async def test_behind_a_pooler_in_session_mode_locks_hold_and_are_freed(postgres):
    with (
        pgbouncer_server(postgres, "session") as pooled,
        closing(Database(pooled(postgres.new_database()))) as database,
    ):
        async with database.lock("run"), database.lock("run", wait=False) as twice:
            assert not twice
        async with asyncio.timeout(30), database.lock("run") as again:
            assert again
