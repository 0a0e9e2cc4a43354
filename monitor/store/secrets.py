"""Random bytes that every process on this database shares."""

from secrets import token_bytes

from sqlalchemy import Connection, select

from monitor.store.statements import insert_missing
from monitor.store.tables import secrets


def shared(connection: Connection, name: str) -> bytes:
    insert_missing(connection, secrets, [{"name": name, "value": token_bytes(32)}])
    return bytes(connection.execute(select(secrets.c.value).where(secrets.c.name == name)).scalar_one())
