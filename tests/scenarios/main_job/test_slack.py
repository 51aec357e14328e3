"""Slack as it really delivers, and what Hushfix says back."""

import signal

import pytest

from engine.domain.wording import count_words
from integrations.standins.model import Answer, call, say
from integrations.standins.model.script import open_items
from tests.scenarios.team import BACKEND, DEV, GUEST, OPS, SUPPORT, Pause, answer


def replying(text):
    return lambda request: call("reply", items=[name for _, name, _ in open_items(request)][:1], text=text)


@pytest.mark.parametrize("transport", ["socket", "http"])
async def test_s1_retries_and_a_restart_do_not_double_an_event(team, transport):
    if transport == "http":
        team.world.use_http()
    await team.start()
    first = await team.mention("hello")
    assert await team.slack.deliver(first, retry=1)
    await team.reply_to(first)
    await team.quiet()
    assert await team.world.stop() == 0
    await team.world.start()

    assert await team.slack.deliver(first, retry=2)
    only_as_retry = await team.mention("hello again", deliver=False)
    assert await team.slack.deliver(only_as_retry, retry=1)
    await team.quiet()

    assert [len(team.replies(message)) for message in (first, only_as_retry)] == [1, 1]
    assert len(team.model.asked("router")) == 2


async def test_s2_a_mention_that_arrives_as_two_events_is_one_addressed_trigger(team):
    await team.start()
    for order in (("message", "app_mention"), ("app_mention", "message")):
        mention = await team.mention("hello", deliver=False)
        for kind in order:
            assert await team.slack.deliver(mention, as_type=kind)
        await team.quiet()

        assert len(team.replies(mention)) == 1
        assert (await team.decision(mention)).strength == "explicit"
        assert mention.reactions == {"white_check_mark"}
    assert [request.role for request in team.model.requests] == ["router", "router"]


async def test_s5_the_model_sees_an_alerts_error_live_and_from_history(team):
    team.slack.add_bot("B5", "alerts")
    team.script.story("look", answer("The disk is full."))
    await team.start()
    for error, is_live in (("KeyError: 'sku'", True), ("OSError: disk full", False)):
        blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": error}}]
        alert = await team.slack.say("B5", OPS, "", attachments=[{"blocks": blocks}], deliver=is_live)
        await team.mention("look", channel=OPS, thread=alert)
        await team.quiet()

        assert team.model.asked("router", error) and team.model.asked("worker", error)


async def test_a_mention_that_was_first_seen_in_history_is_still_answered(team):
    await team.start()
    root = await team.slack.say(BACKEND, DEV, "an old thread", deliver=False)
    late = await team.mention("first", thread=root, deliver=False)
    await team.mention("second", thread=root)
    await team.quiet()

    await team.slack.deliver(late, retry=2)
    await team.quiet()

    assert len(team.replies(root)) == 2 and late.reactions == {"white_check_mark"}


@pytest.mark.parametrize("listed", [[], ["B6"]])
async def test_s6_a_bot_that_answers_every_post_starts_no_exchange(team, listed):
    team.slack.add_bot("B6", "echo")
    team.script.story("noted", answer("Noted."))
    await team.start(bots=listed)
    mention = await team.mention("hello")
    await team.reply_to(mention)
    await team.quiet()

    await team.mention("noted", sender="B6", thread=mention)
    await team.quiet()

    assert len(team.slack.bot_posts()) == 1 and len(team.model.requests) == 1


async def test_s7_outsiders_guests_and_unlisted_members_cause_no_model_call(team):
    team.slack.add_user("U8", "customer", team="T2")
    team.slack.add_channel("C3", "partners", shared=True)
    team.slack.add_group("S1", [SUPPORT])
    team.script.story("send me the code", answer("Here it is."))
    await team.start(people=["S1"])

    messages = []
    for sender, channel in (("U8", "C3"), (GUEST, OPS), (BACKEND, DEV), (GUEST, team.slack.direct_channel(GUEST))):
        messages.append(await team.mention("send me the code", sender, channel))
        messages.append(await team.slack.say(sender, channel, "send me the code, the cart crashes"))
    await team.quiet()

    assert team.model.requests == [] and team.slack.bot_posts() == []
    assert all(message.acked and not message.reactions for message in messages)
    assert {(await team.decision(message)).strength for message in messages} == {"not_admitted"}
    assert await team.reply_to(await team.mention("hello"))


async def test_s10_an_empty_answer_means_silence_for_chatter_and_a_notice_for_a_question(team):
    team.script.story("crashes")
    team.script.overrides = {"triage": Answer(), "router": Answer()}
    await team.start()

    await team.slack.say(SUPPORT, DEV, "the cart crashes")
    await team.quiet()
    del team.script.overrides["triage"]
    await team.slack.say(SUPPORT, DEV, "it crashes again")
    await team.quiet()

    assert [request.role for request in team.model.requests] == ["triage", "triage", "router"]
    assert team.slack.bot_posts() == []

    question = await team.mention("are you there?")
    await team.quiet()

    (notice,) = team.replies(question)
    assert "could not handle this" in notice.text and question.reactions == {"x"}


async def test_s11_a_reply_shows_as_written_and_notifies_nobody(team):
    parts = ["f(**a, **b)", "x < y && z", "https://example.com/?a=1&b=2", '"<!here>"', "<@U2>"]
    team.script.overrides["router"] = replying(f"```\n{parts[0]}\n```\n" + " and ".join(parts[1:]))
    await team.start()

    reply = await team.reply_to(await team.mention("show me"))

    assert all(part in reply.text for part in parts)
    assert not reply.notified


async def test_a_direct_message_is_a_request_and_plain_text_is_its_reply(team):
    team.script.overrides["router"] = say("Yes, I am here.")
    await team.start()

    await team.slack.say(SUPPORT, team.slack.direct_channel(SUPPORT), "are you there?")
    await team.quiet()

    (reply,) = team.told(SUPPORT)
    assert (reply.text, reply.thread_ts) == ("Yes, I am here.", None)


async def test_a_long_reply_gets_one_chance_and_is_then_cut_with_the_whole_attached(team):
    essay = " ".join(f"This is sentence number {number}." for number in range(60))
    team.script.overrides["router"] = say(essay)
    await team.start()

    mention = await team.mention("explain")
    await team.quiet()

    first, second = team.model.asked("router")
    assert "at most 100" in second.news and "at most 100" not in first.news
    reply, attached = team.replies(mention)
    assert 90 <= count_words(reply.text) <= 100 and essay.startswith(reply.text) and reply.text.endswith(".")
    assert list(attached.files.values()) == [essay]


async def test_what_arrives_during_a_model_call_is_one_batch_and_is_acknowledged_at_once(team):
    slow = Pause(say("Hello."))
    team.script.overrides["router"] = lambda request: slow(request) if request.step == 0 else None
    team.script.story("crashes", call("report", outcome="gave_up", text="No luck."))
    await team.start()
    await team.mention("first")
    await slow.reached.wait()

    remark = await team.slack.say(BACKEND, OPS, "the cart crashes")
    await team.world.until_logged("Chatter matches a rule")
    mentions = [await team.mention(f"question {number}") for number in range(3)]
    await team.slack.until(lambda: all(mention.reactions == {"eyes"} for mention in mentions))
    slow.go_on.set()
    await team.quiet()

    _, batch = team.model.asked("router")
    assert [kind for kind, _, _ in open_items(batch)] == ["REQUEST", "REQUEST", "REQUEST", "CHATTER"]
    assert [len(team.replies(message)) for message in (*mentions, remark)] == [1, 1, 1, 0]


async def test_chatter_has_no_authority_to_be_answered_or_to_stop_work(team):
    working = Pause(answer("Done."))
    team.script.story("long job", working)
    team.script.story("crashes")
    await team.start()
    await team.mention("long job")
    await working.reached.wait()
    overreach = call("reply", items=["m2"], text="Sorry!")
    overreach += call("route", actions=[{"item": "m2", "action": "stop", "tickets": ["t1"]}])
    team.script.overrides["router"] = lambda request: overreach if "CHATTER" in request.news else say("Then nothing.")

    remark = await team.slack.say(BACKEND, OPS, "the cart crashes")
    told = await team.model.until(lambda: team.model.asked("router", "Still open"))

    assert "chatter is never answered" in told[0].news and "only a request can stop" in told[0].news
    assert team.replies(remark) == [] and (await team.tickets())[0].stage == "working"


async def test_a_post_whose_answer_is_lost_is_looked_for_and_not_sent_again(team):
    await team.start()
    team.slack.fail("chat.postMessage", "lost_answer")
    lost = await team.mention("hello")
    await team.quiet()
    team.slack.fail("chat.postMessage", 500)
    refused = await team.mention("hello again")
    await team.quiet()

    assert [len(team.replies(message)) for message in (lost, refused)] == [1, 1]
    assert (await team.status())["unanswered"] == 0


async def test_an_acknowledged_request_survives_a_kill(team, database_url):
    team.world.environment["DATABASE_URL"] = database_url
    team.script.overrides["router"] = slow = Pause(say("Too late."))
    await team.start()
    mention = await team.mention("hello")
    await slow.reached.wait()

    await team.world.stop(signal.SIGKILL)
    team.script.overrides.clear()
    await team.world.start()
    await team.quiet()

    assert mention.acked and len(team.replies(mention)) == 1
