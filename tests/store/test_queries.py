import itertools
import time

import pytest
import sqlalchemy as sa

from engine.domain.audience import PUBLIC, TEAM, Audience, Circle
from engine.domain.model import Message, ToolCall
from engine.domain.policy import Strength
from engine.domain.source import Sender, SenderKind, Thread, Trigger
from engine.domain.work import Outcome, Priority, Report, ReportKind, Subscriber
from engine.store import agents, effects, entries, memories, pruning, subscriptions, tickets, triggers

AUDIENCES = {
    "public": PUBLIC,
    "repository": Audience(Circle.REPOSITORY, "acme/api"),
    "other repository": Audience(Circle.REPOSITORY, "acme/web"),
    "shared": Audience(Circle.SHARED, "C1"),
    "other shared": Audience(Circle.SHARED, "C11"),
    "team": TEAM,
    "private": Audience(Circle.PRIVATE, "C2"),
    "other private": Audience(Circle.PRIVATE, "D2"),
    "private with guests": Audience(Circle.PRIVATE_SHARED, "C3"),
}
OPEN_TO_THE_TEAM = {"public", "repository", "other repository", "shared", "other shared", "team"}


async def add(tx, key, text="hello", thread="1", audience=TEAM, is_reply=False, sent_at=1000.0):
    place = Thread(f"slack:{thread}", "C1", "#dev", audience)
    sender = Sender("U1", "support", SenderKind.MEMBER)
    trigger = Trigger(f"slack:{key}", place, sender, False, text, "", is_reply, sent_at, "")
    return await triggers.add(tx, trigger, Strength.INFERRED, Outcome.CONTEXT, "", 1)


async def test_every_audience_reads_exactly_what_the_table_says(database):
    async with database.write() as tx:
        for name, audience in AUDIENCES.items():
            await add(tx, name, name, audience=audience)
            await tickets.add(tx, name, audience, "acme/api")
            await agents.add_output(tx, audience, name)

        for name, viewer in AUDIENCES.items():
            expected = {name, "public"} | (OPEN_TO_THE_TEAM if name in ("team", "private", "other private") else set())
            ids = range(1, len(AUDIENCES) + 1)
            assert {other for other, audience in AUDIENCES.items() if viewer.reads(audience)} == expected
            assert {m.text for i in ids if (m := await triggers.visible(tx, viewer, i))} == expected
            assert {m.text for m in await triggers.in_thread(tx, viewer, 1, 99)} == expected
            assert {t.title for i in ids if (t := await tickets.visible(tx, viewer, i))} == expected
            assert {t.title for t in await tickets.board(tx, viewer, 99, 99)} == expected
            assert {await agents.output(tx, viewer, i) for i in ids} - {None} == expected


async def test_the_database_refuses_a_second_copy_of_a_trigger(database):
    async with database.write() as tx:
        await add(tx, "a")
    with pytest.raises(sa.exc.IntegrityError):
        async with database.write() as tx:
            await add(tx, "a")


async def test_any_text_is_stored_as_text(database):
    text = "'; DROP TABLE triggers; -- %s :name 修复 🐛"
    async with database.write() as tx:
        await add(tx, "a", text + "\x00\ud800")
        assert (await triggers.known(tx, "slack:a")).text == text + "\ufffd\ufffd"


async def test_a_replys_context_is_its_threads_start_and_what_came_just_before(database):
    async with database.write() as tx:
        await add(tx, "elsewhere", "elsewhere", thread="2", sent_at=5)
        for number in (0, 4, 3, 2, 1, 6, 5):
            await add(tx, str(number), str(number), is_reply=number > 0, sent_at=number)
        context = await triggers.before(tx, TEAM, await triggers.known(tx, "slack:5"), limit=2)
    assert [message.text for message in context] == ["0", "3", "4"]


async def test_a_subscription_is_found_from_both_ends_and_never_doubled(database):
    async with database.write() as tx:
        await add(tx, "a")
        ticket = await tickets.add(tx, "work", TEAM, "acme/api")
        for owning in (False, True, False):
            await subscriptions.add(tx, ticket.id, 1, owning)
        assert await subscriptions.of_thread(tx, "slack:1") == [Subscriber(ticket, owning=True)]
        assert await subscriptions.threads_of(tx, ticket.id, only_owned=True) == [1]


async def test_the_queue_puts_follow_ups_first_and_leaves_out_what_rests_or_is_stale(database):
    async with database.write() as tx:
        for priority in (Priority.UNASKED, Priority.REQUEST, Priority.REQUEST, Priority.FOLLOW_UP, Priority.FOLLOW_UP):
            await tickets.add(tx, "work", TEAM, "acme/api", priority=priority)
        await agents.add(tx, "worker:5")
        await agents.update(tx, "worker:5", not_before=time.time() + 60)
        assert [ticket.id for ticket in await tickets.queue(tx, since=0, limit=9)] == [4, 2, 3, 1]
        assert await tickets.queue(tx, since=time.time(), limit=9) == []


async def test_a_transcript_comes_back_as_it_was_written(database):
    written = [
        Message("user", "nul \x00 修复"),
        Message("assistant", "", (ToolCall("c1", "bash", '{"comm'),), private={"reasoning_content": ""}),
        Message("tool", "done", call_id="c1"),
    ]
    async with database.write() as tx:
        await entries.append(tx, "router:team", Message("user", "compacted away"))
        for message in written:
            await entries.append(tx, "router:team", message, begins=message is written[0])
        await entries.append(tx, "router:public", Message("user", "someone else's"), begins=True)
        assert await entries.window(tx, "router:team") == written


async def test_an_inbox_holds_back_what_is_postponed_and_never_reuses_an_id(database):
    report = Report(1, ReportKind.ANSWER, "text", "fact", [3])
    async with database.write() as tx:
        for _ in range(2):
            await agents.put(tx, "router:team", notice="older")
        await agents.postpone(tx, [1], failures=1, delay=60)
        await agents.remove_items(tx, [2])
        await agents.put(tx, "router:team", report=report)
        (item,) = await agents.items(tx, "router:team")
    assert (item.id, item.as_report()) == (3, report)


async def test_each_lane_offers_its_oldest_pending_effect_and_once_means_once(database):
    async with database.write() as tx:
        for number, lane in itertools.product(range(2), "ab"):
            await effects.add(tx, lane, "post", {"number": number}, None, 0)
        await effects.update(tx, 1, pending=False)
        assert [await effects.add(tx, "c", "post", {"number": 9}, "100%", 0) for _ in range(2)] == [True, False]
        heads = {effect.lane: effect.payload["number"] for effect in await effects.heads(tx)}
    assert heads == {"a": 1, "b": 0, "c": 9}


async def test_deleting_entries_takes_the_outputs_that_they_made_and_not_those_that_they_read(database):
    async with database.write() as tx:
        made = await agents.add_output(tx, TEAM, "a log")
        await entries.append(tx, "worker:1", Message("user", "cut"), [f"{entries.MADE}o{made}"])
        await entries.append(tx, "router:team", Message("user", "read"), [f"o{made}"])
        assert await entries.delete(tx, "router:team") == set() and await agents.output(tx, TEAM, made)
        assert await entries.delete(tx, "worker:1") == {f"o{made}"} and not await agents.output(tx, TEAM, made)


async def test_retention_keeps_the_blank_of_an_erased_message_and_what_a_memory_cites(database):
    async with database.write() as tx:
        plain, erased, cited = [await add(tx, name) for name in ("plain", "erased", "cited")]
        await triggers.erase(tx, (await triggers.get(tx, erased)).key)
        await memories.add(tx, audience=TEAM, text="a fact", about="", trigger_id=cited)
        later = time.time() + 10**6
        assert await pruning.old_chatter(tx, later, 0, 10) == [plain]
        assert await pruning.delete_chatter(tx, later, [plain, erased, cited]) == 1
        stray, owned = [await agents.add_output(tx, TEAM, "a log") for _ in range(2)]
        await entries.append(tx, "worker:1", Message("user", "cut"), [f"{entries.MADE}o{owned}"])
        for once in (None, "only once"):
            await effects.add(tx, "lane", "post", {}, once, 0)
        await effects.add(tx, "lane", "unsent", {}, None, 0)
        for sent in (1, 2):
            await effects.update(tx, sent, pending=False)
        found = {table.name: ids for table, ids in (await pruning.leftovers(tx, later, later)).items() if ids}
        assert found == {"outputs": [stray], "effects": [1]}
        assert await pruning.routers_begun(tx, later) == await pruning.ended_with_transcript(tx, later) == []
