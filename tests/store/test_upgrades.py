"""What a released Hushfix stored opens whole. The rows are from a service that was killed in mid-work."""

import json
import time
from pathlib import Path

import sqlalchemy as sa

from engine.domain.audience import TEAM
from engine.domain.machine import LOCAL
from engine.domain.search import Query
from engine.domain.source import NO_DETAILS, Event
from engine.store import agents, bookmarks, debts, effects, entries, results, subscriptions, tickets, triggers
from engine.store.database import Database
from engine.store.search import finding, index


def as_written(column, value):
    if isinstance(value, dict):
        return bytes.fromhex(value["hex"])
    if value is not None and isinstance(column.type, sa.JSON):
        return json.loads(value)
    return bool(value) if isinstance(column.type, sa.Boolean) else value


async def fill(database, revision):
    lines = Path(__file__).with_name(f"revision_{revision}.jsonl").read_text("utf-8").splitlines()
    rows, old = [*map(json.loads, lines)], sa.MetaData()
    await database.migrate(revision)
    async with database.write() as tx:
        await tx.connection.run_sync(old.reflect)
        for name, row in rows:
            table = old.tables[name]
            await tx.execute(
                table.insert().values(
                    {key: as_written(table.c[key], value) for key, value in row.items() if value is not None}
                )
            )
        if database.url.drivername == "postgresql":
            await tx.execute(sa.text("SELECT setval('threads_id_seq', (SELECT max(id) FROM threads))"))
    return [old.tables[name] for name in dict(rows)]


async def contents(database, tables):
    async with database.read() as reader:
        kept = {table.name: [column for column in table.c if column.name != "forgotten_up_to"] for table in tables}
        return {name: [*await reader.connection.execute(sa.select(*columns))] for name, columns in kept.items()}


async def upgrade(database, revision):
    """No row may be lost or changed. Returns the rows before and after."""
    tables = await fill(database, revision)
    before = await contents(database, tables)
    await database.migrate()
    after = await contents(database, tables)
    assert all(row in after[name] for name, rows in before.items() for row in rows)
    return before, after


async def test_a_store_of_revision_0001_opens_whole_and_its_pull_request_is_looked_after(database_url):
    database = Database(database_url)
    try:
        before, after = await upgrade(database, "0001")

        assert {name for name in before if len(after[name]) != len(before[name])} == {"threads", "subscriptions"}
        async with database.read() as reader:
            (owner,) = await subscriptions.of_thread(reader, "github:acme/shop:1")
            assert owner.owning and owner.ticket.id == 1 and await tickets.open_pulls(reader, "acme/shop") == [1]
            assert [t.id for t in await tickets.board(reader, TEAM, 9, 9) if t.has_asked] == [2]
            request = await triggers.get(reader, 1)
            assert (request.event, request.details) == (Event.MESSAGE, NO_DETAILS)
            assert (await debts.get(reader, 2)).mark == "asked"
            (approval,) = await results.open_approvals(reader, 3)
            assert (
                approval.kind == "publish" and (await results.submission(reader, approval.submission_id)).replies == {}
            )
            assert {effect.kind for effect in await effects.heads(reader)} >= {"post", "expire"}
            assert "fix the discount" in (await entries.window(reader, "worker:1"))[0].text
            assert [item.wakes for item in await agents.items(reader, "worker:7")] == [True]
    finally:
        await database.close()


async def test_a_store_of_revision_0002_opens_whole_and_can_be_searched_and_erased_from(database_url):
    database = Database(database_url)
    try:
        await upgrade(database, "0002")
        await index.catch_up(database)

        async with database.read() as reader:
            shown = "".join(message.text for message in await entries.window(reader, "worker:2"))
            assert "late" in shown and "early" not in shown
            said = {trigger.text: trigger for trigger in (await triggers.by_ids(reader, range(20))).values()}
            assert not said["hello from outside"].is_listed and said["@Hushfix check the labels"].is_by_listed_person
            assert await entries.first_showing(reader, [f"m{said['the password is tangerine'].id}"])
            (best, *_) = await finding.find(reader, TEAM, Query("discounts"), 5)
            assert (best.kind, best.id) == ("ticket", 1)
            assert float(await bookmarks.get(reader, "retention since")) > time.time() - 3600
    finally:
        await database.close()


async def test_a_store_of_revision_0004_opens_whole_and_its_work_is_on_the_local_machine(database_url):
    database = Database(database_url)
    try:
        await upgrade(database, "0004")

        async with database.read() as reader:
            in_review, at_work = await tickets.get(reader, 1), await tickets.get(reader, 2)
            for ticket in (in_review, at_work):
                assert (ticket.machine, ticket.folder, ticket.owner) == (LOCAL, None, None)
                assert not ticket.awaits_machine and ticket.awaits_ci is None
            assert at_work.stage == "working" and await tickets.with_workspace_on(reader, LOCAL) == [at_work]
            published = await results.published(reader, in_review)
            assert published.proven_tests and not published.needs_ci
            save = await results.save(reader, at_work.id, with_interim=False)
            assert "+plural" in save.diff and save.pack.startswith(b"PACK")
    finally:
        await database.close()
