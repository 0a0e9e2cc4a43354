"""Users' words in the names of topics, and retention."""

from datetime import timedelta

import numpy as np
from sqlalchemy import select

from monitor.store import tables
from monitor.traffic.embeddings import Embeddings
from tests.support.traffic import everything_stored
from tests.traffic.test_drop_alerts import check, days


async def test_a_topic_loses_the_words_of_deleted_records_and_keeps_its_incident(rig_on_each_database, monkeypatch):
    async def by_subject(_self, questions):
        return np.array([[1, 0] if "locker" in text else [0, 1] for text, _ in questions], np.float32).reshape(-1, 2)

    def asking(question):
        return lambda number: {"question": question} if number % 4 < 2 else {}

    def broken(fields):
        return 0.1 if "locker" in fields["question"] else 0.9

    async def names_after_retention():
        async with rig.monitor() as monitor:
            await monitor.forget_old_traffic(rig.day)
            with monitor.database.read() as connection:
                return set(connection.scalars(select(tables.traffic_topics.c.name)))

    rig = rig_on_each_database
    monkeypatch.setattr(Embeddings, "of", by_subject)
    rig.configure(traffic={"sample_size": 0, "retention_days": 9})
    days(rig, 1, more=asking("Rumpelstiltskin?"))
    await check(rig)
    days(rig, 7, more=asking("Vaccines?"))
    days(rig, 1, broken, more=asking("Vaccines?"))
    assert 'on the topic "rumpelstiltskin"' in (incident := await check(rig)).finding.summary
    assert "rumpelstiltskin" in await names_after_retention()

    days(rig, 2, broken, more=asking("Vaccines?"))
    assert "vaccines" in await names_after_retention()
    assert "rumpel" not in everything_stored(rig).lower()
    assert (await check(rig)).id == incident.id
    days(rig, 2, more=asking("Vaccines?"))
    assert await check(rig) is None
    assert rig.messages[-1] == ("traffic_drop", "resolved")

    rig.day += timedelta(days=10)
    assert await names_after_retention() == set()
    assert "vaccine" not in everything_stored(rig).lower()
