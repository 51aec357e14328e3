"""Edits, previews and deletions reach the Intake under the message's first key, and the newest wins."""

import asyncio

from engine.domain.source import Post
from integrations.standins.slack import changes


def held_back_edit(slack, message, text):
    """Edits it, and gives the event for the test to deliver."""
    return changes.edit(slack.workspace, message, message.sender, {"text": text, "blocks": None})


async def test_a_preview_changes_only_the_evidence_and_an_edit_the_text(slack, either_bot):
    message = await slack.say("U1", "C1", "<@UBOT> v2 fails, https://ci.example/1")
    first = either_bot.intake.triggers[0]

    await slack.preview(message, "Run 1")
    await slack.edit(message, "<@UBOT> v3 fails")

    previewed, *edited = either_bot.intake.amended
    assert (previewed.text, previewed.evidence) == (first.text, "Run 1 (https://ci.example/1)")
    assert {(t.key, t.thread, t.sent_at, t.text) for t in edited} == {
        (first.key, first.thread, first.sent_at, "@Hushfix v3 fails")
    }
    assert either_bot.intake.triggers == [first, first]


async def test_an_edit_is_addressed_as_it_stands_now(slack, bot):
    reply = await slack.say("U1", "C1", "look", thread=await slack.say("U2", "C1", "root"))

    await slack.edit(reply, "<@UBOT> look")
    assert bot.intake.amended[-1].addressed
    await slack.edit(reply, "<@U2> look")
    assert not bot.intake.amended[-1].addressed
    assert bot.intake.amended[-1].thread == bot.intake.triggers[0].thread


async def test_an_edit_that_comes_only_as_app_mention_is_taken(slack, bot):
    message = await slack.say("U1", "C1", "look")
    held_back_edit(slack, message, "<@UBOT> look")

    assert await slack.deliver(message, "app_mention")
    assert [(t.key, t.addressed) for t in bot.intake.amended] == [(bot.key_of(message), True)]


async def test_the_bots_own_edits_and_a_roots_reply_count_are_no_edits(slack, bot):
    root = await slack.say("U1", "C1", "root")
    await bot.source.send(bot.key_of(root), Post("Publish?"), "m1")

    assert await slack.emit(held_back_edit(slack, slack.bot_posts()[0], "Approved."))
    assert await slack.emit(changes.change(slack.workspace, root, {"reply_count": 1}))
    assert bot.intake.amended == []


async def test_a_deleted_reply_and_a_deleted_root_are_erased(slack, either_bot):
    root = await slack.say("U1", "C1", "root")
    gone, kept = [await slack.say("U2", "C1", text, thread=root) for text in ("gone", "kept")]

    await slack.delete(gone)
    await slack.delete(root)

    assert either_bot.intake.erased == [either_bot.key_of(gone), either_bot.key_of(root)]
    assert either_bot.intake.amended == []
    assert await either_bot.source.history(either_bot.key_of(root)) == either_bot.triggers_of(kept)


async def test_a_late_edit_undoes_neither_a_newer_one_nor_a_deletion(slack, bot):
    message = await slack.say("U1", "C1", "v1")
    second, third, fourth = (held_back_edit(slack, message, text) for text in ("v2", "v3", "v4"))

    await slack.emit(third)
    await slack.emit(second)
    await slack.delete(message)
    await slack.emit(fourth)

    assert [trigger.text for trigger in bot.intake.amended] == ["v3"]


async def test_a_late_message_arrives_as_edited_or_not_at_all(slack, bot):
    edited, deleted = [await slack.say("U1", "C1", "v1", deliver=False) for _ in range(2)]
    late = [slack.delivery.message_callback(message, "message") for message in (edited, deleted)]
    await slack.edit(edited, "v2")
    await slack.delete(deleted)

    assert [await slack.delivery.publish(body) for body in late] == [True, True]
    assert [(t.key, t.text) for t in bot.intake.triggers] == [(bot.key_of(edited), "v2")]


async def test_a_deletion_during_the_storing_is_applied_again_after_it(slack, bot):
    bot.intake.open.clear()
    saying = asyncio.create_task(slack.say("U1", "C1", "a password"))
    await slack.until(lambda: bot.intake.calls_begun == 1)
    deleting = asyncio.create_task(slack.delete(message := slack.messages[0]))
    await slack.until(lambda: bot.intake.calls_begun == 2)
    bot.intake.open.set()
    await asyncio.gather(saying, deleting)

    assert bot.intake.erased == [bot.key_of(message)] * 2


async def test_an_edit_that_was_not_stored_comes_again(slack, bot):
    message = await slack.say("U1", "C1", "v1")
    bot.intake.errors.append(OSError("disk full"))

    await slack.edit(message, "v2")

    assert [trigger.text for trigger in await slack.until(lambda: bot.intake.amended)] == ["v2"]
