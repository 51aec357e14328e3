"""Posts, files and reactions: sent once, found again, and failing in one of two ways."""

import time

import pytest

from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Attachment, Mark, Post


@pytest.fixture
async def asked(bot):
    return await bot.hears("U1", "C1", "<@UBOT> help")


async def test_a_reply_shows_as_written_and_notifies_nobody(slack, bot, asked):
    prose = r"x < y && z, __init__, C:\dir\_x, &amp;, <@U2>, @channel, https://ci.example/run?a=1&b=2"
    text = f"```python\nf(**a, **b)\n```\n{prose}\n> <!here> it broke"

    reference = await bot.source.send(asked.thread.key, Post(text), "m1")

    [reply] = slack.bot_posts(thread=slack.messages[0])
    assert reply.text == f"f(**a, **b)\n{prose}\n<!here> it broke"
    assert (reply.ts, reply.notified, reply.buttons) == (reference, set(), [])
    [sent] = [call.args for call in slack.calls if call.method == "chat.postMessage"]
    assert (sent["unfurl_links"], sent["unfurl_media"]) == (False, False)


@pytest.mark.parametrize("key", ["slack:T1:U1", "slack:T1:D1"])
async def test_a_direct_message_is_unthreaded_and_can_be_revised(slack, bot, key):
    slack.direct_channel("U1")
    assert bot.source.top_level("U1") == "slack:T1:U1"

    reference = await bot.source.send(key, Post("Publish?", approval_id=7), "m1")
    [post] = slack.bot_posts("D1")
    assert (post.thread_ts, post.buttons) == (None, ["Approve", "Reject"])

    text = "Approved by <@U2>. " + "<é>" * 2000
    await bot.source.revise(key, reference, text)
    assert (post.text, post.buttons, post.notified) == (text, [], set())
    assert await bot.source.find(key, "m1", since=0) == reference


@pytest.mark.parametrize("keeps_metadata", [True, False])
@pytest.mark.parametrize("direct", [True, False])
async def test_a_post_whose_answer_was_lost_is_sent_once_and_found(slack, bot, asked, keeps_metadata, direct):
    slack.writes.keeps_metadata = keeps_metadata
    slack.reads.page_size = 2
    key, since = bot.source.top_level("U1") if direct else asked.thread.key, time.time()
    for marker in "abc":
        await bot.source.send(key, Post("earlier"), marker)
    assert await bot.source.find(key, "m1", since) is None

    slack.fail("chat.postMessage", "lost_answer")
    with pytest.raises(Unavailable):
        await bot.source.send(key, Post("the one"), "m1")
    for marker in "def":
        await bot.source.send(key, Post("later"), marker)

    [post] = [post for post in slack.bot_posts() if post.text == "the one"]
    # Our clock may run ahead of Slack's.
    assert await bot.source.find(key, "m1", since + 20) == post.ts
    assert await bot.source.find(key, "m1", since + 3600) is None


async def test_a_copied_marker_is_not_trusted(slack, bot, asked):
    await bot.source.send(bot.source.top_level("U1"), Post("original"), "m1")
    copied = {key: slack.bot_posts()[0].raw[key] for key in ("metadata", "blocks")}
    await slack.say("B1", "C1", "copy", thread=slack.messages[0], **copied)

    assert await bot.source.find(asked.thread.key, "m1", since=0) is None


async def test_an_attachment_is_shared_in_the_thread_and_found(slack, bot, asked):
    slack.fail("files.completeUploadExternal", "lost_answer")
    with pytest.raises(Unavailable):
        await bot.source.send(asked.thread.key, Attachment("answer.md", "naïve <!here>".encode()), "m1")
    reference = await bot.source.send(asked.thread.key, Attachment("empty.txt", b""), "m2")

    first, second = slack.bot_posts(thread=slack.messages[0])
    assert (first.files, second.files) == ({"answer.md": "naïve <!here>"}, {"empty.txt": "\n"})
    assert await bot.source.find(asked.thread.key, "m1", since=0) == first.raw["files"][0]["id"]
    assert await bot.source.find(asked.thread.key, "m2", since=0) == reference


async def test_an_image_is_shared_byte_for_byte(slack, bot, asked):
    await bot.source.send(asked.thread.key, Attachment("screen.png", bytes(range(256))), "m1")

    assert slack.bot_posts()[0].file_bytes == {"screen.png": bytes(range(256))}


async def test_a_post_at_a_channels_top_level_starts_a_thread(slack, bot):
    top = bot.source.top_level("C1")
    under = bot.source.thread_under(top, await bot.source.send(top, Post("A report"), "m1"))
    await bot.source.send(under, Post("Details"), "m2")

    root, reply = slack.bot_posts("C1")
    assert (root.thread_ts, reply.thread_ts) == (None, root.ts)
    assert (await bot.hears("U1", "C1", "thanks", thread=root)).thread.key == under


async def test_a_failed_upload_shares_nothing(slack, bot, asked):
    slack.fail("upload", 500)
    with pytest.raises(Unavailable):
        await bot.source.send(asked.thread.key, Attachment("answer.md", b"text"), "m1")
    assert slack.bot_posts() == []


async def test_marks_replace_each_other_and_can_be_repeated(slack, bot, asked):
    shown = []
    for mark in Mark:
        for _ in range(2):
            await bot.source.mark(asked.key, mark, replacing=list(Mark))
        shown += slack.messages[0].reactions

    assert shown == ["eyes", "hammer_and_wrench", "white_check_mark", "question", "double_vertical_bar", "x"]


async def test_a_mark_on_a_deleted_message_is_no_failure(slack, bot, asked):
    message = slack.messages[0]
    await slack.delete(message)

    await bot.source.mark(asked.key, Mark.DONE, [Mark.SEEN])

    assert message.reactions == set()


async def test_the_old_mark_stays_until_the_new_one_is_there(slack, bot, asked):
    await bot.source.mark(asked.key, Mark.SEEN, [])
    slack.fail("reactions.add", 500)

    with pytest.raises(Unavailable):
        await bot.source.mark(asked.key, Mark.DONE, [Mark.SEEN])
    assert slack.messages[0].reactions == {"eyes"}


@pytest.mark.parametrize(
    ("how", "failure", "says"),
    [
        (500, Unavailable, "HTTP 500"),
        (503, Unavailable, "HTTP 503"),
        (200, Unavailable, "HTTP 200"),
        ("fatal_error", Unavailable, "fatal_error"),
        ("service_unavailable", Unavailable, "service_unavailable"),
        ("token_revoked", Unavailable, "token"),
        ("invalid_auth", Unavailable, "token"),
        (404, Refused, "HTTP 404"),
        ("is_archived", Refused, "is_archived"),
        ("not_in_channel", Refused, "Invite Hushfix"),
    ],
)
async def test_failures(slack, bot, asked, how, failure, says):
    slack.fail("chat.postMessage", how)

    with pytest.raises(failure, match=says):
        await bot.source.send(asked.thread.key, Post("hello"), "m1")
    assert slack.bot_posts() == []


async def test_throttling_says_how_long_to_wait(slack, bot, asked):
    slack.api.retry_after = 17
    slack.fail("chat.postMessage", 429)

    with pytest.raises(Unavailable) as failure:
        await bot.source.send(asked.thread.key, Post("hello"), "m1")
    assert failure.value.retry_after == 17


async def test_a_scope_lost_while_running_is_named(slack, bot, asked):
    slack.api.scopes.remove("reactions:write")

    with pytest.raises(Refused, match="Add the scope reactions:write"):
        await bot.source.mark(asked.key, Mark.SEEN, [])
