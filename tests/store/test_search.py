import asyncio
import itertools
import random
import time

import sqlalchemy as sa

from bench import history
from engine.domain.audience import PUBLIC, TEAM, Audience, Circle
from engine.domain.policy import Strength
from engine.domain.search import Hit, Kind, Query
from engine.domain.source import Sender, SenderKind, Thread, Trigger
from engine.domain.work import Outcome
from engine.store import subscriptions, tables, tickets, triggers
from engine.store.database import Database
from engine.store.search import index
from engine.store.search.finding import find
from engine.store.search.tables import counts, documents

DAY, NOW = history.DAY, time.time()
PRIVATE = Audience(Circle.PRIVATE, "C9")
ONLY_THREADS = frozenset({Kind.THREAD})
KEYS = itertools.count()


async def add(tx, text, thread=None, audience=TEAM, is_reply=False, days_ago=0, evidence=""):
    key = f"chat:{next(KEYS)}"
    place, sender = Thread(thread or key, "C1", "#dev", audience), Sender("U1", "support", SenderKind.MEMBER)
    trigger = Trigger(key, place, sender, False, text, evidence, is_reply, NOW - days_ago * DAY, "")
    return await triggers.get(tx, await triggers.add(tx, trigger, Strength.INFERRED, Outcome.CONTEXT, "", 1))


async def say(database, text, **options):
    async with database.write() as tx:
        return await add(tx, text, **options)


async def search(database, words, viewer=TEAM, limit=10, offset=0, **options):
    await index.catch_up(database)
    async with database.read() as reader:
        return await find(reader, viewer, Query(words, **options), limit, offset)


async def best_messages(database, words, **options):
    return [hit.messages[0] for hit in await search(database, words, **options)]


async def plant(database, title, request="please", summary="done", review="fine", days_ago=200, **options):
    texts = {"title": title, "request": request, "summary": summary, "review": review}
    return await history.add_ticket(database, days_ago=days_ago, **texts, **options)


async def test_rare_words_whole_errors_and_phrases_come_first_and_the_newer_wins_a_tie(database):
    texts = (
        "Connection reset by peer",
        "a peer will reset that connection",
        "reset",
        "reset",
        "the zebra",
        "发票API超时",
    )
    whole, scattered, older, newer, rare, chinese = [
        (await say(database, text, days_ago=9 - place)).id for place, text in enumerate(texts)
    ]
    assert await best_messages(database, "connection reset by peer") == [whole, scattered, newer, older]
    assert (await best_messages(database, "zebra reset"))[0] == rare
    assert (await best_messages(database, 'zebra peer "reset that connection"'))[0] == scattered
    assert await best_messages(database, "之前那个超时的问题") == [chinese]
    assert await best_messages(database, "reset", limit=2, offset=1) == [older, scattered]
    assert await best_messages(database, "reset", since=NOW - 8.5 * DAY, until=NOW - 6.5 * DAY) == [older, scattered]
    assert await best_messages(database, "zebra", without=frozenset({rare})) == []
    assert await search(database, "the ?!") == await search(database, "") == []


async def test_a_threads_messages_add_up_but_not_those_of_a_stream_on_different_days(database):
    async with database.write() as tx:
        first = await add(tx, "the export is slow", thread="chat:a", days_ago=9)
        second = await add(tx, "only in Safari", thread="chat:a", is_reply=True, days_ago=8)
        await add(tx, "the export is done", thread="chat:direct", days_ago=5)
        await add(tx, "I use Safari", thread="chat:direct", days_ago=1)
    best, _ = await search(database, "safari export")
    assert best == Hit(Kind.THREAD, first.thread_id, (second.id, first.id))


async def test_a_ticket_is_found_by_all_that_belongs_to_it(database):
    texts = "Totals are off", "a cent is missing", "Use Decimal", "mind the yen"
    ticket_id = await plant(database, *texts, paths=["billing/rounding.py"])
    for words in (*texts, "rounding.py", "acme/shop#1000"):
        assert [(hit.kind, hit.id) for hit in await search(database, words)] == [(Kind.TICKET, ticket_id)]
    (review,) = await search(database, "yen", kinds=ONLY_THREADS)
    assert review.kind is Kind.THREAD and review.messages == (await search(database, "yen"))[0].messages
    async with database.read() as reader:
        assert (await tickets.get(reader, ticket_id)).updated_at < NOW - 199 * DAY


async def test_in_a_stream_only_what_went_to_a_ticket_counts_towards_it(database):
    ticket_id = await plant(database, "Some work")
    async with database.write() as tx:
        unrelated, request = [await add(tx, text, thread="chat:direct") for text in ("lunch?", "mend the footer")]
        await subscriptions.add(tx, ticket_id, request.thread_id)
        await triggers.decide(tx, request.id, Outcome.ATTACHED, "", 1, ticket_id=ticket_id)
    assert await search(database, "footer") == [Hit(Kind.TICKET, ticket_id, (request.id,))]
    assert await search(database, "lunch") == [Hit(Kind.THREAD, unrelated.thread_id, (unrelated.id,))]


async def test_a_ticket_shows_nothing_of_a_request_from_outside_its_audience(database):
    hidden, ticket_id = await plant(database, "Salaries", audience=PRIVATE), await plant(database, "Footer")
    async with database.write() as tx:
        secret, open_remark = await add(tx, "takeover", audience=PRIVATE), await add(tx, "payroll")
        asked = tables.mandates.update().where(tables.mandates.c.ticket_id == ticket_id)
        await tx.execute(asked.values(trigger_id=secret.id, words=secret.text))
        await subscriptions.add(tx, ticket_id, secret.thread_id)
        await subscriptions.add(tx, hidden, open_remark.thread_id)
    assert await search(database, "takeover salaries") == []
    assert await search(database, "takeover footer") == [Hit(Kind.TICKET, ticket_id)]
    assert await search(database, "payroll") == [Hit(Kind.THREAD, open_remark.thread_id, (open_remark.id,))]
    assert await search(database, "takeover", PRIVATE) == [Hit(Kind.TICKET, ticket_id, (secret.id,))]


async def test_edits_erasures_and_removals_hold_from_their_commit_and_leave_nothing(database):
    ticket_id = await plant(database, "walrus")
    async with database.write() as tx:
        edited, erased = await add(tx, "otter"), await add(tx, "look", evidence="badger")
        memory = {"audience": TEAM, "text": "we deploy like a heron", "about": "", "created_at": NOW}
        memory_id = await tx.insert(tables.memories, trigger_id=edited.id, **memory)
    assert (
        Hit(Kind.MEMORY, memory_id) in (hits := await search(database, "walrus otter badger heron")) and len(hits) == 4
    )

    async with database.write() as tx:
        await tx.execute(tables.triggers.update().where(tables.triggers.c.id == edited.id).values(text="beaver"))
        await triggers.erase(tx, erased.key)
        await index.refresh(tx, [edited.id, erased.id])
        await index.remove(tx, memory_ids=[memory_id], ticket_ids=[ticket_id])
        assert await find(tx, TEAM, Query("walrus otter badger heron deleted"), 10) == []
    assert await best_messages(database, "beaver") == [edited.id]

    async with database.write() as tx:
        await tickets.update(tx, ticket_id, title="seal")
    assert await search(database, "seal") == [Hit(Kind.TICKET, ticket_id)]

    await history.fill(database, triggers=100, tickets=0)
    await index.catch_up(database)
    async with database.write() as tx:
        assert await tx.values(sa.select(counts))
        await index.remove(tx, await tx.values(sa.select(tables.triggers.c.id)), ticket_ids=[ticket_id])
        assert await tx.values(sa.select(documents)) == await tx.values(sa.select(counts)) == []
        if database.url.drivername == "sqlite":
            await tx.execute(sa.text("CREATE VIRTUAL TABLE temp.left_over USING fts5vocab(main, search_tokens, row)"))
            assert await tx.values(sa.text("SELECT * FROM left_over")) == []


async def test_a_text_with_more_terms_than_a_document_holds_is_found_by_its_end(database):
    noise = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9FFF), k=50_000)))
    huge = await say(database, "", evidence=f"{noise} segfault", audience=history.SHARED)
    assert await best_messages(database, "segfault") == [huge.id]


async def test_what_is_erased_while_it_is_being_indexed_never_gets_in(database, database_url):
    erased, kept = await say(database, "hunter2"), await say(database, "harmless")
    other = Database(database_url)
    async with database.write() as tx:
        # Both read the old text, and then wait to write.
        both = asyncio.gather(index.catch_up(database), index.catch_up(other))
        await asyncio.sleep(0.2)
        await triggers.erase(tx, erased.key)
        await index.refresh(tx, [erased.id])
    await both
    await other.close()
    assert await best_messages(database, "hunter2 harmless") == [kept.id]


async def test_old_things_are_found_under_newer_chatter_with_the_same_words(database):
    ticket_id = await plant(database, "Vouchers are applied twice", review="what about the kiosk?", days_ago=300)
    both = await say(database, "the kiosk printer takes no vouchers", days_ago=290)
    own = await say(database, "vouchers", audience=history.SHARED, days_ago=280)
    await history.fill(database, triggers=3000, tickets=0, days=200)
    talk = dict(
        enumerate(["vouchers applied twice", "vouchers again", "a printer", "printer vouchers"] * 3 + ["kiosk"])
    )
    async with database.write() as tx:
        chatter = tables.triggers.update().where(tables.triggers.c.id > own.id)
        await tx.execute(chatter.values(text=sa.case(talk, value=tables.triggers.c.id % len(talk))))

    for words in ("vouchers applied twice", "that voucher thing a while ago", "kiosk"):
        assert ticket_id in [hit.id for hit in await search(database, words, limit=5) if hit.kind is Kind.TICKET]
    assert both.id in await best_messages(database, '"printer takes no vouchers"', limit=1)
    assert (await best_messages(database, "vouchers", viewer=history.SHARED, until=NOW - 250 * DAY)) == [own.id]
    async with database.read() as reader:
        newest = await triggers.by_ids(reader, await best_messages(database, "printer", limit=1))
    assert all(trigger.sent_at > NOW - 3 * DAY for trigger in newest.values()) and newest


async def test_no_query_raises_and_each_viewer_finds_only_what_it_reads(database):
    chance = random.Random(0)
    await history.fill(database, triggers=400, tickets=30)
    repository, granted = Audience(Circle.REPOSITORY, "acme/shop"), Audience(Circle.REPOSITORY, "acme/api")
    guests = Audience(Circle.PRIVATE_SHARED, "C8", granted=frozenset({"acme/api"}))
    viewers = [PUBLIC, TEAM, history.PRIVATE, history.SHARED, history.DIRECT, repository, guests]
    async with database.write() as tx:
        # As when channels change their Audience in the middle of a Thread.
        for trigger_id in chance.sample(range(1, 401), 60):
            moved = tables.triggers.update().where(tables.triggers.c.id == trigger_id)
            await tx.execute(moved.values(audience=chance.choice(viewers)))
            memory = {"audience": chance.choice(viewers), "text": "test deploy", "about": "", "created_at": NOW}
            await tx.insert(tables.memories, trigger_id=trigger_id, **memory)
        audiences = {
            kind: dict((await tx.connection.execute(sa.select(table.c.id, table.c.audience))).all())
            for kind, table in zip(Kind, (tables.triggers, tables.tickets, tables.memories), strict=True)
        }
    odd = [*"\"'`()*^:&|!<->{}\\%_\0\ud800\u0301\ufdfa税", " NEAR(", " OR ", " NOT ", "'; --", "x" * 5000, " test "]
    found = set()
    for question in history.questions(50):
        viewer, words = (
            chance.choice(viewers),
            "".join([*chance.choices(odd, k=4), f" {question} ", chance.choice(odd)]),
        )
        for hit in await search(database, words, viewer, limit=100):
            named = [audiences[Kind.THREAD][trigger_id] for trigger_id in hit.messages]
            named += [] if hit.kind is Kind.THREAD else [audiences[hit.kind][hit.id]]
            assert named and all(map(viewer.reads, named))
            found.add(hit.kind)
    assert found == set(Kind)
    async with database.write() as tx:
        said = {audience: (await add(tx, "aardvark", audience=audience)).id for audience in [*viewers, granted]}
    for viewer in viewers:
        readable = {trigger_id for audience, trigger_id in said.items() if viewer.reads(audience)}
        assert set(await best_messages(database, "aardvark", viewer=viewer)) == readable
