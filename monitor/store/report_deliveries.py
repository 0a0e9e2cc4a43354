"""Which scheduled report each channel has last taken."""

from datetime import datetime

from sqlalchemy import Connection, select

from monitor.store.statements import insert_into
from monitor.store.tables import report_deliveries as deliveries


def sent_for(connection: Connection, owner: str) -> dict[str, datetime]:
    query = select(deliveries.c.channel, deliveries.c.sent_for).where(deliveries.c.owner == owner)
    return dict(connection.execute(query).all())


def record(connection: Connection, owner: str, channel: str, at: datetime) -> None:
    statement = insert_into(connection, deliveries).values(owner=owner, channel=channel, sent_for=at)
    connection.execute(statement.on_conflict_do_update(index_elements=["owner", "channel"], set_={"sent_for": at}))
