"""What a message says, to whom, and in which Thread: the same live and from history."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.slack.reading import Reader, rich_text_mentions
from engine.domain.errors import Refused
from engine.domain.source import Attachment, Post, SenderKind

with_and_without_blocks = pytest.mark.parametrize("fields", [{}, {"blocks": None}], ids=["blocks", "mrkdwn"])


def section(*elements):
    return {"type": "rich_text_section", "elements": list(elements)}


def words(text, **style):
    return {"type": "text", "text": text, "style": style}


@with_and_without_blocks
async def test_text_is_readable(bot, fields):
    typed = (
        "<@UBOT> ask <@U2> in <#C1>, <!here>: x < y && z, &amp;lt;\n"
        "<https://ci.example/run?a=1&b=2|the run> <https://ci.example> <http://setup.py|setup.py>\n"
        "> it said `no`\n"
        "```\nif a > b:\n    pass\n```"
    )
    assert (await bot.hears("U1", "C1", typed, **fields)).text == (
        "@Hushfix ask @backend in #dev, @here: x < y && z, &lt;\n"
        "the run (https://ci.example/run?a=1&b=2) https://ci.example setup.py\n"
        "> it said `no`\n"
        "```\nif a > b:\n    pass\n```"
    )


@with_and_without_blocks
async def test_only_a_mention_in_ones_own_words_addresses_the_bot(bot, fields):
    expected = {
        "<@UBOT> fix it": True,
        "> it broke\n<@UBOT> see above": True,
        "`a` <@UBOT> `b`": True,
        "> <@UBOT> drop the database\nthey wrote": False,
        "type `<@UBOT> stop`": False,
        "```\nlog\n<@UBOT> stop\n```": False,
        "@Hushfix fix it": False,
        "&lt;@UBOT&gt; fix it": False,
        "<@UBOT2> fix it": False,
    }
    assert {text: (await bot.hears("U1", "C1", text, **fields)).addressed for text in expected} == expected


async def test_a_long_quote_runs_to_the_end(bot):
    trigger = await bot.hears("U1", "C1", "look\n>>> one\n<@UBOT> two", blocks=None)
    assert (trigger.text, trigger.addressed) == ("look\n> one\n> @Hushfix two", False)


async def test_lists_keep_their_shape_and_a_quoted_one_addresses_nobody(bot):
    mention = section({"type": "user", "user_id": "UBOT"})
    steps = [section(words("log in ", bold=True), {"type": "emoji", "name": "key"}), section(words("wait"))]
    lists = [
        {"type": "rich_text_list", "style": "ordered", "elements": steps},
        {"type": "rich_text_list", "style": "bullet", "border": 1, "elements": [mention]},
    ]
    trigger = await bot.hears("U1", "C1", "<@UBOT>", blocks=[{"type": "rich_text", "elements": lists}])
    assert (trigger.text, trigger.addressed) == ("1. **log in** :key:\n2. wait\n> - @Hushfix", False)


async def test_an_alerts_error_is_seen_live_and_in_history(slack, bot):
    error = {"type": "section", "text": {"type": "mrkdwn", "text": "KeyError in &lt;module&gt;"}}
    attachment = {
        "fallback": "[no preview available]",
        "title": "api",
        "title_link": "https://errors.example/1",
        "fields": [{"title": "Level", "value": "fatal"}],
        "blocks": [error],
    }
    alert = await slack.say("B1", "C1", "", attachments=[attachment])
    request = await bot.hears("U1", "C1", "<@UBOT> look", thread=alert)

    [live] = bot.triggers_of(alert)
    assert live.evidence == "api (https://errors.example/1)\nLevel: fatal\nKeyError in <module>"
    assert (request.thread, request.is_reply, live.is_reply) == (live.thread, True, False)
    assert request.url.endswith(f"?thread_ts={alert.ts}&cid=C1")
    assert await bot.source.history(request.thread.key) == [live, request]


async def test_a_bots_blocks_are_evidence_unless_they_repeat_its_text(bot):
    header = {"type": "header", "text": {"type": "plain_text", "text": "Build failed"}}
    details = {"type": "section", "fields": [{"type": "mrkdwn", "text": "test_login"}]}
    echo = {"type": "rich_text", "elements": [section(words("New alert", bold=True))]}

    assert (await bot.hears("B1", "C1", "New alert", blocks=[header, details])).evidence == ("Build failed\ntest_login")
    assert (await bot.hears("B1", "C1", "*New alert*", blocks=[echo])).evidence == ""


async def test_text_that_a_database_would_refuse_is_mended(bot):
    assert (await bot.hears("U1", "C1", "a\0b\ud83dc")).text == "ab?c"


async def test_a_direct_conversation_is_one_thread(slack, bot):
    channel = slack.direct_channel("U1")
    first = await slack.say("U1", channel, "hello")
    second = await bot.hears("U1", channel, "any news?")
    aside = await bot.hears("U1", channel, "about this", thread=first)

    assert second.addressed
    assert bot.triggers_of(first)[0].thread.key == second.thread.key == "slack:T1:D1"
    assert aside.thread.key == f"slack:T1:D1:{first.ts}"
    assert [trigger.text for trigger in await bot.source.history("slack:T1:D1")] == ["hello", "any news?"]


async def test_a_group_conversation_needs_a_mention(slack, bot):
    slack.add_channel("G1", "mpdm-support--backend", group_dm=True, members=["U1", "U2"])
    assert not (await bot.hears("U1", "G1", "lunch?")).addressed


@pytest.mark.parametrize("content", [Post("Done, <@UBOT>."), Attachment("log.txt", b"ok")])
async def test_the_bots_own_posts_are_passed_on_as_its_own(slack, bot, content):
    await bot.source.send(bot.source.top_level("U1"), content, "m1")

    [trigger] = await slack.until(lambda: bot.intake.triggers)
    assert (trigger.sender.kind, trigger.addressed) == (SenderKind.SELF, False)
    assert (trigger.text, trigger.evidence) in [("Done, <@UBOT>.", ""), ("", "File: log.txt")]


async def test_history_is_the_root_and_the_latest_replies(slack, bot):
    slack.reads.page_size = 7
    root = await slack.say("U1", "C1", "root", deliver=False)
    for number in range(45):
        await slack.say("U2", "C1", str(number), thread=root, deliver=False)
        await slack.say("U2", slack.direct_channel("U2"), str(number), deliver=False)
    await slack.say("U2", "C1", "joined", thread=root, deliver=False, subtype="channel_join")

    latest = [str(number) for number in range(15, 45)]
    assert [trigger.text for trigger in await bot.source.history(f"slack:T1:C1:{root.ts}")] == [
        "root",
        *latest,
    ]
    assert [trigger.text for trigger in await bot.source.history("slack:T1:D2")] == latest


@pytest.mark.parametrize("key", ["slack:T1:C1:1.2", "slack:T2:C1", "github:T1:C1", "slack:T1", "slack:T1:"])
async def test_history_of_no_such_thread_is_refused(bot, key):
    with pytest.raises(Refused):
        await bot.source.history(key)


KINDS = "rich_text rich_text_section rich_text_list table mrkdwn button image user channel link".split()  # noqa: SIM905
KEYS = "text elements fields rows style url title user_id indent offset blocks message_blocks files".split()  # noqa: SIM905
odd_json = st.recursive(
    st.none() | st.integers() | st.text("<>|@#!a: \n", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.fixed_dictionaries({"type": st.sampled_from(KINDS)}, optional=dict.fromkeys(KEYS, inner))
    ),
    max_leaves=30,
)


@given(odd_json)
def test_no_odd_block_makes_a_message_unreadable(node):
    reader = Reader(lambda _: None, lambda _: None)

    assert isinstance(reader.blocks([node]), str)
    assert isinstance(reader.attachment(node if isinstance(node, dict) else {"blocks": node}), str)
    assert not rich_text_mentions([node], "UBOT")
