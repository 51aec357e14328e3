"""Connections and transactions, alike on SQLite and PostgreSQL.

Write transactions run one at a time on both. They are short and never wait for an outside system,
and in return no check inside one can be overtaken by another writer.
"""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

import migrations
from engine.domain.errors import Refused, StoreDown

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

_WRITE_LOCK = 0x68757368
_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+asyncpg"}


_insert_into = cache(sa.insert)


class Reader:
    """Building a query costs more than running it, so the busiest are built once and take `parameters`."""

    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection

    async def records(self, kind: type[Record], query: sa.Executable, **parameters: Any) -> list[Record]:
        names = [field.name for field in fields(kind)]
        rows = (await self.connection.execute(query, parameters)).mappings()
        return [kind(*(row[name] for name in names)) for row in rows]

    async def record(self, kind: type[Record], query: sa.Executable, **parameters: Any) -> Record | None:
        return next(iter(await self.records(kind, query, **parameters)), None)

    async def values(self, query: sa.Executable) -> list[Any]:
        return list(await self.connection.scalars(query))

    async def value(self, query: sa.Executable, **parameters: Any) -> Any:
        return await self.connection.scalar(query, parameters)


class Transaction(Reader):
    def __init__(self, connection: AsyncConnection) -> None:
        super().__init__(connection)
        self.before_commit: dict[str, Callable[[], Awaitable[None]]] = {}
        """Each name runs once, when all else is written."""
        self.after_commit: list[Callable[[], object]] = []

    async def execute(self, statement: sa.Executable) -> None:
        await self.connection.execute(statement)

    async def insert(self, table: sa.Table, **values: Any) -> Any:
        """Returns the new row's primary key."""
        result = await self.connection.execute(_insert_into(table), values)
        assert result.inserted_primary_key is not None
        return result.inserted_primary_key[0]

    def upsert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.connection.dialect.name == "sqlite" else postgresql.insert(table)


class Database:
    def __init__(self, url: str) -> None:
        self.url = sa.make_url(url)
        self._is_sqlite = self.url.drivername == "sqlite"
        address = self.url.set(drivername=_DRIVERS[self.url.drivername])
        if self._is_sqlite:
            self._engine = create_async_engine(address, isolation_level="AUTOCOMMIT", pool_reset_on_return=None)
            sa.event.listen(self._engine.sync_engine, "connect", _configure_sqlite)
        else:
            # As a DSN, libpq's options such as sslmode mean the same here as they do to DBOS.
            self._engine = create_async_engine(
                sa.URL.create(address.drivername),
                connect_args={"dsn": url, "server_settings": {"idle_in_transaction_session_timeout": "30s"}},
                isolation_level="AUTOCOMMIT",
                pool_reset_on_return=None,
            )
        self._writer = asyncio.Lock()

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Reader]:
        async with self._connect() as connection:
            yield Reader(connection)

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Transaction]:
        async with self._writer, self._connect() as connection:
            transaction = Transaction(connection)
            try:
                await connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else "BEGIN")
                if not self._is_sqlite:
                    await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
                yield transaction
                for step in transaction.before_commit.values():
                    await step()
                await connection.exec_driver_sql("COMMIT")
            except BaseException:
                # Closing rolls back, also when a cancellation left the connection in mid-statement.
                await connection.invalidate()
                raise
            for callback in transaction.after_commit:
                callback()

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[AsyncConnection]:
        try:
            connection = await self._engine.connect()
        except Exception as error:
            raise self._down(error) from error
        try:
            with self._translating_errors():
                yield connection
        finally:
            await asyncio.shield(connection.close())

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated or isinstance(error, sa.exc.OperationalError):
                raise self._down(error) from error
            raise

    def _down(self, error: Exception) -> StoreDown:
        return StoreDown(f"The database at {self.url} cannot be used: {getattr(error, 'orig', error)}")

    async def migrate(self, revision: str = "head") -> None:
        from alembic import command, config, util

        def upgrade(connection: sa.Connection) -> None:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
            try:
                command.upgrade(settings, revision)
            except util.CommandError as error:
                raise Refused(
                    f"The store at {self.url} is from a newer Hushfix; upgrade this one. ({error})"
                ) from error

        async with self.write() as transaction:
            await transaction.connection.run_sync(upgrade)

    async def require_current(self) -> None:
        """For a command that only reads, and so must not migrate under a service that is running."""
        from alembic.runtime.migration import MigrationContext
        from alembic.script import ScriptDirectory

        async with self.read() as reader:
            found = await reader.connection.run_sync(
                lambda sync: MigrationContext.configure(sync).get_current_revision()
            )
        if found != ScriptDirectory(str(Path(migrations.__file__).parent)).get_current_head():
            raise Refused(
                f"The store at {self.url} is from another version of Hushfix. `hushfix up` upgrades an older one."
            )

    @asynccontextmanager
    async def claim(self) -> AsyncIterator[None]:
        """Be the only service on this database. A second one would send every message twice."""
        taken = Refused(f"Another Hushfix is running on {self.url}. Stop it first.")
        async with self.read() as reader:
            if not self._is_sqlite:
                if not await reader.value(sa.select(sa.func.pg_try_advisory_lock(_WRITE_LOCK + 1))):
                    raise taken
                yield
                return
        with Path(f"{self.url.database}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise taken from None
            yield

    async def close(self) -> None:
        await self._engine.dispose()


def _configure_sqlite(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    # FULL: what has been acknowledged must survive a power cut.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()
