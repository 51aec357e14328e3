import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from engine.domain.errors import Refused
from engine.runtime import Fenced, Run
from engine.store import agents
from engine.store.database import Database
from engine.store.search.tables import is_declared
from engine.store.tables import metadata


async def test_the_migrations_build_the_declared_schema(database):
    await database.migrate()
    async with database.read() as reader:
        differences = await reader.connection.run_sync(
            lambda connection: compare_metadata(
                MigrationContext.configure(connection, opts={"include_name": is_declared}), metadata
            )
        )
    assert differences == []


async def test_a_store_from_a_newer_release_is_refused(database):
    async with database.write() as tx:
        await tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Refused, match="newer Hushfix"):
        await database.migrate()


async def test_a_failed_or_cancelled_transaction_leaves_nothing_and_calls_nothing(database):
    called, inside = [], asyncio.Event()

    async def write(notice, ending):
        async with database.write() as tx:
            await agents.put(tx, "worker:1", notice=notice)
            tx.after_commit.append(lambda: called.append(notice))
            await ending()

    async def fail():
        raise ValueError

    async def hang():
        inside.set()
        await asyncio.Future()

    with pytest.raises(ValueError):
        await write("failed", fail)
    task = asyncio.create_task(write("cancelled", hang))
    await inside.wait()
    task.cancel()
    await write("kept", lambda: asyncio.sleep(0))

    async with database.read() as reader:
        assert [item.notice for item in await agents.items(reader, "worker:1")] == called == ["kept"]


async def test_cancellation_at_any_moment_leaves_the_store_usable(database):
    async def write():
        async with database.write() as tx:
            await agents.put(tx, "a", notice="first")
            await agents.put(tx, "a", notice="second")

    for step in range(60):
        task = asyncio.create_task(write())
        await asyncio.sleep(step / 10_000)
        task.cancel()
        await asyncio.wait([task])
    await write()

    async with database.read() as reader:
        notices = [item.notice for item in await agents.items(reader, "a")]
    assert notices and notices == ["first", "second"] * (len(notices) // 2)


async def test_writers_in_different_processes_never_overlap(database, database_url):
    other = Database(database_url)

    async def queue(connection):
        async with connection.write() as tx:
            return await agents.mark_queued(tx, "router:team")

    first = await asyncio.gather(*(queue(connection) for connection in [database, other] * 10))
    await other.close()
    assert first.count(True) == 1


async def test_a_run_cannot_write_once_a_newer_one_has_begun(database):
    async with database.write() as tx:
        await agents.mark_queued(tx, "worker:1")
        old, new = [Run("worker:1", await agents.next_epoch(tx, "worker:1"), database) for _ in range(2)]

    with pytest.raises(Fenced):
        async with old.write():
            pass
    async with new.write() as tx:
        assert await agents.count_failure(tx, "worker:1") == 1
