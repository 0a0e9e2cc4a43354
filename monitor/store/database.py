"""Connections, transactions and locks, on SQLite or PostgreSQL."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import uuid4

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, insert, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from tenacity import retry, retry_if_exception, stop_after_delay, wait_exponential

from monitor.domain.digest import digest
from monitor.domain.errors import InputError, MeasurementError
from monitor.store.migrate import migrate
from monitor.store.poolers import shares_sessions
from monitor.store.tables import cache

P = ParamSpec("P")
T = TypeVar("T")

_LOCK_POLL_SECONDS = 0.5
_ROOM_FOR_A_RUN = 2**20  # bytes


class StoreError(MeasurementError):
    def __init__(self, message: str, *, passing: bool) -> None:
        super().__init__(message)
        self.passing = passing


# Long enough for a PostgreSQL restart or failover, so that the answers already paid for are saved.
_outlast_restart = retry(
    retry=retry_if_exception(lambda error: isinstance(error, StoreError) and error.passing),
    wait=wait_exponential(multiplier=0.2, max=3),
    stop=stop_after_delay(60),
    reraise=True,
)


class Database:
    """Opens the database at `url` and brings its schema up to date. A relative SQLite path starts at `folder`."""

    def __init__(self, url: str, folder: Path = Path()) -> None:
        address = _address(url, folder)
        self._file = Path(address.database or "") if address.drivername == "sqlite" else None
        self._engine = _sqlite_engine(address) if self._file else _postgresql_engine(address)
        self.name = str(self._file or f"postgresql://{address.host or ''}:{address.port or 5432}/{address.database}")
        self._proven_writable = False
        try:
            self._refuse_shared_sessions()
            if migrate(self.read, self.write) and self._file:
                self._give_back_space()
        except BaseException:
            self.close()
            raise

    @property
    def folder(self) -> Path | None:
        """On SQLite."""
        return self._file and self._file.parent

    def close(self) -> None:
        self._engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        try:
            # SQLite cannot wait for the write lock once a transaction has read, so it is taken first.
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        except StoreError:
            self._proven_writable = False
            raise

    def write_error(self) -> StoreError | None:
        """Why a run could not be saved now. Cheap, except at first and after a write has failed."""
        try:
            with self._translating_errors(OSError):
                if self._file and shutil.disk_usage(self._file.parent).free < _ROOM_FOR_A_RUN:
                    return StoreError(f"the disk of the database {self.name} is full", passing=False)
            if not self._proven_writable:
                # A small write can fit where a run would not. This one is too large for SQLite to hold in memory.
                with self.write() as connection:
                    row = {"key": uuid4().hex, "stored_at": datetime.now(UTC), "value": os.urandom(_ROOM_FOR_A_RUN)}
                    connection.execute(insert(cache), row)
                    connection.rollback()
                self._proven_writable = True
        except StoreError as error:
            return error
        return None

    async def fetch(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query off the event loop, waiting out a short outage."""
        return await _patiently(self.read, lambda connection: query(connection, *args, **kwargs))

    async def commit(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make a change in one transaction off the event loop, waiting out a short outage."""
        return await _patiently(self.write, lambda connection: change(connection, *args, **kwargs))

    @asynccontextmanager
    async def lock(self, name: str, *, wait: bool = True) -> AsyncIterator[bool]:
        """Hold a lock across every process on this database. It is freed the moment its holder dies.

        Yields whether the lock was taken, which is always so with `wait`.
        """
        take = self._take_file_lock if self._file else self._take_advisory_lock
        with ExitStack() as release:
            while not (taken := await asyncio.to_thread(take, digest(name)[:15], release)) and wait:  # noqa: ASYNC110
                await asyncio.sleep(_LOCK_POLL_SECONDS)
            yield taken

    def _refuse_shared_sessions(self) -> None:
        with self._translating_errors(OSError):
            if not self._file and shares_sessions(self._engine):
                raise InputError(
                    f"database: {self.name} is a pooler in transaction mode, behind which the locks that keep runs "
                    "apart do not hold. Connect to PostgreSQL directly, or give this database `pool_mode = session`."
                )

    def _give_back_space(self) -> None:
        """What a migration has freed. If there is no room or no turn for that, SQLite reuses it instead."""
        with suppress(DBAPIError), self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def _take_file_lock(self, key: str, release: ExitStack) -> bool:
        lock = FileLock(Path(f"{self._file}-locks") / key, blocking=False, thread_local=False)
        with self._translating_errors(OSError), suppress(Timeout):
            release.enter_context(lock)
        return lock.is_locked

    def _take_advisory_lock(self, key: str, release: ExitStack) -> bool:
        with self._translating_errors(), ExitStack() as attempt:
            connection = attempt.enter_context(closing(self._engine.connect()))
            taken = bool(connection.scalar(select(func.pg_try_advisory_lock(int(key, 16)))))
            connection.commit()
            if taken:
                # Out of the pool, so that closing the connection ends the session, and the lock with it.
                connection.detach()
                release.push(attempt.pop_all())
        return taken

    @contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Connection]:
        with self._translating_errors(OSError):
            connection = self._engine.connect()
        with self._translating_errors(), connection, connection.begin():
            if self._file:
                connection.exec_driver_sql(sqlite_begin)
            yield connection

    @contextmanager
    def _translating_errors(self, *also: type[Exception]) -> Iterator[None]:
        expected: tuple[type[Exception], ...] = (DBAPIError, PoolTimeoutError, *also)
        try:
            yield
        except expected as error:
            # The driver's own message: SQLAlchemy's adds the statement.
            detail = str(getattr(error, "orig", error)).partition("\n")[0]
            if self._file and not os.access(self._file.parent, os.W_OK):
                detail += ". Its folder must exist and be writable; `database` can name another"
            passing = isinstance(error, OperationalError | InterfaceError | PoolTimeoutError)
            raise StoreError(f"the database {self.name} failed: {detail}", passing=passing) from None


@_outlast_restart
async def _patiently(
    transaction: Callable[[], AbstractContextManager[Connection]], work: Callable[[Connection], T]
) -> T:
    def attempt() -> T:
        with transaction() as connection:
            return work(connection)

    return await asyncio.to_thread(attempt)


def _address(url: str, folder: Path) -> URL:
    with suppress(ArgumentError, ValueError):
        address = make_url(url)
        backend = address.get_backend_name()
        if backend == "sqlite" and address.database not in (None, "", ":memory:"):
            return URL.create("sqlite", database=str(folder / str(address.database)))
        # A bare @ in a password would put the rest of it in the host or database name, which errors show.
        if backend in ("postgresql", "postgres") and "@" not in f"{address.host}{address.database}":
            return address.set(drivername="postgresql+psycopg")
    raise InputError(
        "database: expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME, "
        "with characters such as @ in the password percent-encoded"
    )


def _sqlite_engine(address: URL) -> Engine:
    engine = create_engine(address, connect_args={"timeout": 30, "isolation_level": None}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # Two processes that turn a new file to WAL at once fail without waiting for each other.
        with FileLock(f"{address.database}-locks/connect"):
            connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA cache_size = -512")  # KiB for each pooled connection; the system caches the rest

    return engine


def _postgresql_engine(address: URL) -> Engine:
    defaults = {"connect_timeout": "10", "keepalives_idle": "30", "application_name": "rag-monitor"}
    address = address.update_query_dict({key: value for key, value in defaults.items() if key not in address.query})
    engine = create_engine(address, pool_pre_ping=True, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # A node that vanishes closes no socket. By default the server would hold its locks for two hours.
        connection.execute("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10")
        connection.commit()

    return engine
