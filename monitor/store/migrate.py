"""Bringing a database up to this program's schema."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Connection, func, inspect, select, text

from monitor.domain.errors import InputError

MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x7261_676D_6F6E

Transaction = Callable[[], AbstractContextManager[Connection]]


def migrate(read: Transaction, write: Transaction) -> bool:
    """Whether an older format was upgraded."""
    # Revisions are read from the file names, which spares the usual start the time it takes to import Alembic.
    known = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
    with read() as connection:
        stored = _revision(connection)
    if stored == known[-1]:
        return False
    if stored is not None and stored not in known:
        raise InputError(
            f"the database has format {stored}, which is newer than this rag-monitor knows (up to {known[-1]}). "
            "Nothing was changed. Upgrade rag-monitor, or restore the backup made before the last upgrade."
        )

    from alembic import command
    from alembic.config import Config

    with write() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
    return stored is not None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
