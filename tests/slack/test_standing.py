"""Who a sender is, who can read a channel, and what it costs to find out."""

import asyncio
from collections import Counter

import pytest

from engine.domain.errors import Unavailable
from engine.domain.source import Sender, SenderKind
from integrations.standins.slack import SlackStandin


async def audience(bot, channel):
    return str((await bot.hears("U1", channel, "hello")).thread.audience)


async def test_senders(slack, bot):
    slack.add_channel("C2", "partners", shared=True)
    slack.add_group("S1", ["U2", "U8"])
    slack.add_user("USLACKBOT", "Slackbot")
    expected = [
        Sender("U1", "support", SenderKind.MEMBER),
        Sender("U2", "backend", SenderKind.MEMBER, frozenset({"S1"})),
        Sender("U8", "contractor", SenderKind.OUTSIDER),
        Sender("U9", "customer", SenderKind.OUTSIDER),
        Sender("B1", "alerts", SenderKind.BOT, frozenset({"AB1", "UB1"})),
        Sender("USLACKBOT", "Slackbot", SenderKind.BOT, frozenset({"USLACKBOT"})),
    ]
    assert [(await bot.hears(sender.id, "C2", "<@UBOT> code, please")).sender for sender in expected] == expected
    assert [await bot.source.sender(sender.id, "C1") for sender in expected] == expected


async def test_either_the_event_or_the_directory_makes_an_outsider(slack, bot):
    slack.add_channel("C2", "partners", shared=True)

    unmarked = await bot.hears("U9", "C2", "hello", team=None, user_team=None)
    marked = await bot.hears("U1", "C2", "hello", user_team="E2")
    unknown = await bot.hears("U1", "C2", "hello", user="U404")

    assert {trigger.sender.kind for trigger in (unmarked, marked, unknown)} == {SenderKind.OUTSIDER}


async def test_a_sibling_workspace_is_the_same_organisation(start):
    async with SlackStandin(retry_delays=(), enterprise="E1") as slack:
        slack.add_user("U1", "sibling", team="T3", enterprise="E1")
        slack.add_user("U2", "partner", team="T4", enterprise="E2")
        slack.add_channel("C1", "partners", shared=True)
        bot = await start(slack=slack)

        assert (await bot.hears("U1", "C1", "hello")).sender.kind is SenderKind.MEMBER
        assert (await bot.hears("U2", "C1", "hello")).sender.kind is SenderKind.OUTSIDER


async def test_an_app_and_a_person_lend_each_other_no_standing(slack, bot):
    slack.add_channel("C2", "partners", shared=True)

    through_app = await bot.hears("U2", "C1", "<@UBOT> go", bot_id="B7", app_id="A7")
    guest_through_app = await bot.hears("U8", "C2", "<@UBOT> go", bot_id="B7", app_id="A7")
    installed_elsewhere = await bot.hears("B1", "C2", "<@UBOT> go", bot_id="B8", user=None, team="T2")

    assert through_app.sender == Sender("B7", "B7", SenderKind.BOT, frozenset({"A7"}))
    assert guest_through_app.sender.aliases == installed_elsewhere.sender.aliases == frozenset()


async def test_sender_is_fresh_though_no_event_told_of_the_change(slack, bot):
    await bot.hears("U2", "C1", "hello")

    slack.add_group("S1", [])
    assert (await bot.source.sender("U2", "C1")).aliases == frozenset()
    slack.workspace.users["U2"].deleted = True
    assert (await bot.source.sender("U2", "C1")).kind is SenderKind.OUTSIDER
    slack.fail("users.info", 500)
    with pytest.raises(Unavailable):
        await bot.source.sender("U2", "C1")


async def test_a_changed_group_applies_to_the_next_message(slack, bot):
    await bot.hears("U1", "C1", "hello")
    slack.add_group("S1", ["U1"])
    await slack.emit({"type": "subteam_members_changed", "subteam_id": "S1"})

    assert (await bot.hears("U1", "C1", "hello")).sender.aliases == {"S1"}


async def test_a_mistyped_group_stops_nothing(start):
    bot = await start(user_groups=["S404", "S1"])
    assert (await bot.hears("U2", "C1", "hello")).sender.aliases == {"S1"}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ({}, "team"),
        ({"members": ["U1", "UB1"]}, "team"),
        ({"private": True}, "private:C2"),
        ({"group_dm": True}, "private:C2"),
        ({"shared": True}, "shared:C2"),
        ({"members": ["U1", "U2", "U8"]}, "shared:C2"),
        ({"private": True, "shared": True}, "private_shared:C2"),
        ({"private": True, "members": ["U1", "U2", "U8"]}, "private_shared:C2"),
    ],
)
async def test_audiences(slack, start, kind, expected):
    slack.reads.page_size = 2
    slack.add_channel("C2", "place", **kind)
    bot = await start()

    await slack.say("U1", "C2", "<@UBOT> hello")

    assert [str(trigger.thread.audience) for trigger in bot.intake.triggers] == [expected] * 2


async def test_direct_and_soon_to_be_shared_audiences(slack, bot):
    slack.add_channel("C2", "partners")
    slack.workspace.channels["C2"].pending_shared = True

    assert await audience(bot, "C2") == "shared:C2"
    assert await audience(bot, slack.direct_channel("U1")) == "private:D1"
    assert str((await bot.hears("U8", slack.direct_channel("U8"), "hi")).thread.audience) == "private_shared:D8"


async def test_the_audience_follows_each_change(slack, bot):
    assert await audience(bot, "C1") == "team"
    slack.add_user("U7", "intern", guest=True)
    await slack.join("U7", "C1")
    assert await audience(bot, "C1") == "shared:C1"
    await slack.leave("U7", "C1")
    assert await audience(bot, "C1") == "team"
    await slack.change_user("U2", guest=True)
    assert await audience(bot, "C1") == "shared:C1"
    await slack.change_user("U2", guest=True, deleted=True)
    assert await audience(bot, "C1") == "team"
    await slack.share("C1")
    assert str((await bot.source.history(bot.intake.triggers[0].thread.key))[0].thread.audience) == "shared:C1"


@pytest.mark.parametrize(("change", "expected"), [("shared", "shared:C1"), ("private", "private:C1")])
async def test_a_message_reveals_a_change_that_was_missed(slack, bot, change, expected):
    await audience(bot, "C1")
    setattr(slack.workspace.channels["C1"], change, True)

    assert await audience(bot, "C1") == expected


async def test_a_guests_message_reveals_that_they_joined(slack, bot):
    await audience(bot, "C1")
    slack.workspace.channels["C1"].members.add("U8")

    assert str((await bot.hears("U8", "C1", "hello")).thread.audience) == "shared:C1"
    assert await audience(bot, "C1") == "shared:C1"


async def test_lookups_expire(slack, start):
    bot = await start(cache_seconds=0.05)
    await audience(bot, "C1")
    slack.workspace.channels["C1"].members.add("U8")
    await asyncio.sleep(0.1)

    assert await audience(bot, "C1") == "shared:C1"


@pytest.mark.parametrize("method", ["conversations.info", "conversations.members", "users.list"])
async def test_when_the_audience_is_unknown_nothing_is_stored(slack, start, method):
    slack.fail(method, 500, times=100)
    bot = await start()
    message = await slack.say("U1", "C1", "hello", deliver=False)

    assert not await slack.deliver(message)
    assert bot.intake.triggers == []
    slack.api.failures.clear()
    assert await slack.deliver(message, retry=1)


async def test_a_burst_shares_its_lookups_and_the_next_event_needs_none(slack, start):
    for number in range(100, 400):
        slack.add_user(f"U{number}", "member")
    bot = await start(user_groups=["S1"])
    await bot.hears("U1", "C1", "start-up is over")
    await slack.until(lambda: any(call.method == "users.conversations" for call in slack.calls))
    slack.add_channel("C2", "busy")
    slack.calls.clear()

    await asyncio.gather(*(slack.say(f"U{number}", "C2", "<@UBOT> ask <@U2>") for number in range(100, 120)))
    calls = Counter(call.method for call in slack.calls if call.args.get("channel") != "C1")
    assert calls == {"conversations.info": 1, "conversations.members": 2}

    slack.calls.clear()
    await slack.change_user("U399")
    await bot.hears("U399", "C2", "<@UBOT> ask <@U398>")
    assert [call for call in slack.calls if call.args.get("channel") != "C1"] == []


async def test_a_throttled_member_list_holds_up_neither_the_start_nor_direct_messages(slack, start):
    slack.api.retry_after = 1
    slack.fail("users.list", 429)
    bot = await start()

    assert await audience(bot, slack.direct_channel("U1")) == "private:D1"
    assert await audience(bot, "C1") == "team"
    assert [call.method for call in slack.calls if call.method in ("users.list", "users.info")][-1] == "users.list"
