"""Who can read a Thread now: told when it changes, and right when asked even if no event told of it."""

from collections import Counter

import pytest

from engine.domain.errors import Refused, Unavailable


async def warmed(slack, bot):
    await bot.hears("U1", "C1", "hello")
    await slack.until(lambda: any(call.method == "users.conversations" for call in slack.calls))
    return bot


@pytest.fixture
async def exact(slack, start):
    """A bot for which a few seconds have always passed."""
    return await warmed(slack, await start(fresh_seconds=0))


async def audience(bot, place="C1"):
    return str(await bot.source.audience(bot.source.top_level(place)))


async def test_each_change_of_a_channel_is_told(slack, either_bot):
    await slack.make_private("C1")
    await slack.join("U8", "C1")
    await slack.make_public("C1")
    await slack.leave("U8", "C1")
    await slack.share("C1")
    await slack.unshare("C1")

    expected = ["private:C1", "private_shared:C1", "shared:C1", "team", "shared:C1", "team"]
    assert either_bot.intake.audiences == [("C1", audience) for audience in expected]


async def test_a_member_who_becomes_a_guest_changes_each_of_their_channels(slack, bot):
    await warmed(slack, bot)
    slack.add_channel("C2", "never seen", private=True, members=["U2"])
    slack.add_channel("C3", "without them", members=["U1"])
    slack.direct_channel("U2")

    await slack.change_user("U2", guest=True)
    await slack.change_user("U2", guest=True)
    await slack.change_user("U2", guest=False)

    assert bot.intake.audiences == [
        *[("C1", "shared:C1"), ("C2", "private_shared:C2"), ("D2", "private_shared:D2")],
        *[("C1", "team"), ("C2", "private:C2"), ("D2", "private:D2")],
    ]


async def test_a_change_that_was_not_stored_comes_again(slack, bot):
    bot.intake.errors.append(OSError("disk full"))
    await slack.change_user("U2", guest=True)

    assert await slack.until(lambda: bot.intake.audiences) == [("C1", "shared:C1")]


async def test_a_channel_that_the_bot_has_left_has_no_audience(slack, bot):
    slack.add_channel("C2", "leads", private=True)
    slack.workspace.channels["C2"].members.discard("UBOT")

    assert await slack.emit({"type": "member_left_channel", "user": "UBOT", "channel": "C2"})
    assert bot.intake.audiences == []
    with pytest.raises(Refused):
        await audience(bot, "C2")


async def test_changes_that_no_event_told_of_are_seen(slack, exact):
    channel = slack.workspace.channels["C1"]
    assert await audience(exact) == "team"
    channel.private = True
    assert await audience(exact) == "private:C1"
    channel.members.add("U8")
    assert await audience(exact) == "private_shared:C1"
    channel.members.discard("U8")
    assert await audience(exact) == "private:C1"
    slack.workspace.users["U1"].guest = True
    assert await audience(exact) == "private_shared:C1"


async def test_a_persons_key_has_the_audience_of_the_direct_message(slack, exact):
    assert await audience(exact, "U2") == "private:D2"
    slack.workspace.users["U2"].guest = True
    assert await audience(exact, "U2") == "private_shared:D2"


async def test_no_old_answer_is_given_when_slack_gives_none(slack, exact):
    slack.fail("conversations.info", 500, times=2)

    with pytest.raises(Unavailable):
        await audience(exact)


async def test_a_big_channel_is_listed_again_only_when_its_size_is_a_surprise(slack, start):
    for number in range(100, 600):
        slack.add_user(f"U{number}", "member")
    slack.add_channel("C2", "general", members=[f"U{number}" for number in range(100, 600)])
    bot = await warmed(slack, await start(fresh_seconds=0))
    await audience(bot, "C2")
    slack.calls.clear()

    await slack.join("U2", "C2")
    await slack.join("U8", "C2")
    assert await audience(bot, "C2") == "shared:C2"
    assert {call.method for call in slack.calls if call.args.get("channel") != "C1"} == {"conversations.info"}

    slack.workspace.channels["C2"].members.discard("U8")
    assert await audience(bot, "C2") == "team"


async def test_posts_in_quick_succession_share_one_lookup(slack, start):
    bot = await warmed(slack, await start(fresh_seconds=300))
    slack.add_channel("C2", "busy")

    assert {await audience(bot, "C2") for _ in range(20)} == {"team"}
    calls = Counter(call.method for call in slack.calls if call.args.get("channel") == "C2")
    assert calls == {"conversations.info": 1, "conversations.members": 1}
