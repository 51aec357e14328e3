"""A deleted message is gone, and old chatter goes by itself."""

import json
import sqlite3
import time

from bench import history
from engine.domain.model import Message
from engine.store import entries, tables, tickets
from engine.store.search import index
from integrations.standins.model import call
from integrations.standins.model.script import id_of
from tests.scenarios.memory.moves import Desk, calling, citing, playing, replying
from tests.scenarios.team import ADD_TEST, ADMIN, BACKEND, DEV, FIX, OPS, SUBMIT, SUPPORT, Pause, answer, bash

# Its own stem, so that it would show in the index too.
SECRET = "rambutan"


def asked_since(team, before):
    return "\n".join(json.dumps(request.body) for request in team.model.requests[before:])


def tables_holding(team, word):
    with sqlite3.connect(team.world.folder / "state/hushfix.db") as store:
        names = [name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        # The full-text table cannot be listed, but those that hold its data can.
        return [
            name
            for name in names
            if name != "search_tokens" and word in repr(store.execute(f'SELECT * FROM "{name}"').fetchall())
        ]


async def test_a_deleted_message_is_gone_from_search_memory_and_every_later_request(team):
    waiting, in_flight = Pause(bash("true")), Pause(SUBMIT)
    playing(team, ADD_TEST + FIX, waiting, bash(f"seq 9000; echo {SECRET}; seq 9000"), in_flight, SUBMIT)
    await team.start(mode="off")
    desk = Desk(team)
    mention = await team.mention("fix the discount")
    await waiting.reached.wait()
    slip = await team.slack.say(BACKEND, DEV, f"The admin password is {SECRET}.", thread=mention)
    await team.slack.say(SUPPORT, DEV, "keep the signature of total", thread=mention)
    waiting.go_on.set()
    await in_flight.reached.wait()

    # The Worker has repeated it. Now two Routers find it, one through the Worker's steps, and it becomes a memory.
    def keep(request, item):
        return call("remember", item=item, keep=[{"words": "", "message": id_of(request, SECRET)}])

    desk.on("find the password", calling("search", words="admin password"), keep, replying("Found."))
    desk.on("what has it done", calling("read", id="w1"), replying("Much."))
    found = await team.mention("find the password", channel=OPS)
    confirmation = await team.reply_to(found)
    await team.mention("what has it done", channel=team.slack.direct_channel(SUPPORT))
    await team.slack.until(lambda: team.told(SUPPORT))
    assert len({request.messages[1]["content"] for request in team.model.asked("router", SECRET)}) == 2

    assert {"triggers", "entries", "outputs", "memories", "search_documents"} <= set(tables_holding(team, SECRET))
    slip_id = (await team.decision(slip)).id
    await team.slack.delete(confirmation)
    await team.slack.delete(slip)
    before = len(team.model.requests)
    await team.quiet()
    for channel in (OPS, team.slack.direct_channel(SUPPORT)):
        lookups = calling("search", words="admin password"), calling("read", id="w1"), calling("read", id="memories")
        _, (_, hits, *_) = await desk.ask("look again", *lookups, channel=channel)
        assert f"[m{slip_id}]" not in hits.news

    assert SECRET not in asked_since(team, before)
    rewound = team.model.asked("worker")[-1]
    assert rewound.step == 2 and "was deleted" in rewound.news and "keep the signature of total" in rewound.news
    assert len(team.repo.pulls) == 1 and await team.unanswered() == 0
    # What Hushfix itself has posted stays in its outbox for a while, which no model reads.
    assert set(tables_holding(team, SECRET)) <= {"effects"}


async def test_a_request_deleted_while_a_model_reads_it_leaves_nothing_and_the_operator_can_erase_too(team):
    reading = Pause(None)
    team.script.story(SECRET, answer("Nothing is wrong."))
    await team.start(mode="off")
    team.script.story("look at that", answer("The persimmon login is fine."), title="Log in with persimmon")
    done = await team.mention(f"is the {SECRET} page broken")
    root = await team.slack.say(BACKEND, DEV, "I cannot log in with persimmon")
    await team.quiet()
    await team.mention("look at that", thread=root)
    await team.slack.delete(await team.reply_to(root))
    await team.slack.delete(root)
    desk = Desk(team)
    taught, _ = await desk.ask("remember that the key is under the loquat", citing("remember", keep=[{"words": ""}]))
    await team.slack.delete(taught)
    await team.quiet()
    team.script.overrides["router"] = lambda request: reading(request) if "kumquat" in request.news else None
    doomed = await team.mention("what about the kumquat", channel=OPS)
    await reading.reached.wait()
    await team.slack.delete(doomed)
    reading.go_on.set()

    await team.world.stop()
    assert (await team.run("erase", team.slack.permalink(done)))[0] == 0
    status, output = await team.run("erase", "--person", ADMIN)
    assert status == 2 and "no message from that person" in output
    await team.world.start()
    await team.quiet()
    before = len(team.model.requests)
    _, (_, _, card, *_) = await Desk(team).ask(
        "hello", calling("search", words="page broken"), calling("read", id="t1")
    )

    assert "Work whose request was deleted" in card.news and team.replies(doomed) == []
    for word in (SECRET, "kumquat", "persimmon", "loquat"):
        assert word not in asked_since(team, before) and set(tables_holding(team, word)) <= {"effects"}, word


async def test_old_chatter_and_old_transcripts_go_and_what_a_ticket_refers_to_stays(team):
    async with team.database() as database:
        await database.migrate()
        await history.fill(database, triggers=1500, tickets=20, days=100)
        old = await history.add_ticket(
            database, title="Old", request="the quince report is empty", summary="Fixed.", review="Fine.", days_ago=400
        )
        await index.catch_up(database)
        async with database.write() as tx:
            keys = f"worker:{old}", f"worker:{(await tickets.newest(tx, 1))[0].id}"
            for key in keys:
                await entries.append(tx, key, Message("user", "a step"))
            before = await messages(tx)
    await team.start()
    await team.world.until_logged("What is old has been deleted")

    async with team.store() as reader:
        after, subscribed = (
            await messages(reader),
            set(await reader.values(tables.subscriptions.select().with_only_columns(tables.subscriptions.c.thread_id))),
        )
        assert [len(await entries.window(reader, key)) for key in keys] == [0, 1]
    cutoff = time.time() - 30 * 86400
    gone = [row for row in before if row not in after]
    assert len(gone) > 500 and all(row.sent_at < cutoff and row.thread_id not in subscribed for row in gone)
    assert all(row.sent_at > cutoff - 60 or row.thread_id in subscribed for row in after if row.event == "message")
    _, (_, hits, *_) = await Desk(team).ask("look", calling("search", words=f"quince {gone[0].text}"))
    assert f"[t{old}]" in hits.news and not any(f"[m{row.id}]" in hits.news for row in gone)


async def messages(reader):
    return set(await reader.connection.execute(tables.triggers.select()))
