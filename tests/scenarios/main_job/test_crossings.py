"""People do not wait their turn: what happens when a message crosses work that is under way."""

import asyncio

import pytest

from integrations.standins.model import call
from integrations.standins.model.exchange import OVERLOADED
from integrations.standins.model.script import open_items
from tests.scenarios.team import (
    ADD_TEST,
    ADMIN,
    BACKEND,
    DEV,
    FIX,
    GIVE_UP,
    OPS,
    PROPER_FIX,
    SHOP,
    SUBMIT,
    SUPPORT,
    Pause,
    answer,
    submit,
)


def stopping(request):
    items = [name for kind, name, words in open_items(request) if kind == "REQUEST" and "stop that" in words]
    return call("route", actions=[{"item": items[0], "action": "stop", "tickets": ["t1"]}]) if items else None


@pytest.mark.parametrize("words, closing", [("stop that", "Stopped"), ("is the discount rounded?", "It is not.")])
async def test_a_pull_request_that_landed_unseen_is_reported_whatever_came_meanwhile(team, words, closing):
    team.script.story("discount", *PROPER_FIX, answer("It is not."))
    team.script.overrides["router"] = stopping
    await team.start()
    team.github.fail("POST", "/pulls", "lost_answer")
    mention = await team.mention("fix the discount")
    await team.github.until(lambda: team.repo.pulls)

    await team.mention(words, thread=mention)
    await team.quiet()

    (pull,), texts = team.repo.pulls, [reply.text for reply in team.replies(mention)]
    assert any(f"{pull.url} (1 test" in text for text in texts) and any(text.startswith(closing) for text in texts)
    assert (await team.tickets())[0].pull_url == pull.url and (await team.status())["unanswered"] == 0


@pytest.mark.parametrize("words", ["stop that", "wait, leave the discount"])
async def test_a_stop_or_giving_up_withdraws_an_approval(team, words):
    await team.add_repo("acme/open", SHOP, private=False)
    team.script.story("discount", *PROPER_FIX, GIVE_UP)
    team.script.overrides["router"] = stopping
    await team.start()
    mention = await team.mention("fix the discount")
    question = await team.buttons()
    with_buttons = dict(question.raw)

    await team.mention(words, thread=mention)
    await team.quiet()
    assert "Withdrawn" in question.text and not question.buttons
    question.raw = with_buttons  # As a client that has not caught up still shows it.
    await team.slack.click(SUPPORT, question, "Approve")
    await team.quiet()

    assert "withdrawn" in team.slack.ephemerals[0].text and list(await team.repo.branches()) == ["main"]


async def test_there_are_no_buttons_for_a_diff_that_could_not_be_shown(team):
    await team.add_repo("acme/open", SHOP, private=False)
    team.script.story("discount", *PROPER_FIX)
    await team.start()
    team.slack.fail("files.getUploadURLExternal", "file_uploads_disabled")

    mention = await team.mention("fix the discount")
    await team.quiet()

    (reply,) = team.replies(mention)
    assert "could not show the change" in reply.text and not reply.buttons and team.told(ADMIN)


async def test_an_alert_in_a_private_channel_is_approved_there_by_an_admin(team):
    team.slack.add_bot("B5", "alerts")
    team.slack.add_channel("C4", "incidents", private=True, members=[ADMIN])
    team.script.story("discount", *PROPER_FIX)
    await team.start(bots=["B5"])

    alert = await team.slack.say("B5", "C4", "AssertionError: the discount raised the total")
    question = await team.buttons()
    await team.slack.click(ADMIN, question, "Approve")
    await team.quiet()

    assert question in team.replies(alert) and len(team.repo.pulls) == 1


async def test_an_unproven_follow_up_is_marked_and_is_no_news_for_those_who_only_complained(team):
    working = Pause(ADD_TEST + FIX)
    team.script.story("discount", working, SUBMIT, call("write_file", path="README.md", text="New.\n"), submit())
    await team.start()
    mention = await team.mention("fix the discount")
    await working.reached.wait()
    remark = await team.slack.say(BACKEND, OPS, "my discount costs extra")
    while (await team.decision(remark)).outcome != "attached":
        await asyncio.sleep(0.05)
    working.go_on.set()
    await team.quiet()

    await team.mention("document the discount too", thread=mention)
    await team.quiet()

    (pull,) = team.repo.pulls
    assert pull.title.startswith("Draft: ") and "**Not proven.**" in pull.body
    assert (len(team.replies(mention)), len(team.replies(remark))) == (2, 1)


async def test_a_request_that_has_waited_is_shown_with_what_was_said_since(team):
    team.script.story("discount", answer("Called off."))
    await team.start(mode="off")
    team.model.outage = OVERLOADED
    mention = await team.mention("fix the discount")
    await team.slack.say(SUPPORT, DEV, "never mind, leave it", thread=mention)
    await team.reply_to(mention)

    team.model.outage = None
    await team.quiet()

    for role in ("router", "worker"):
        assert "Since, in its thread:" in team.model.asked(role, "never mind, leave it")[0].text


async def test_anyone_who_asked_can_answer_the_question_and_all_get_the_result(team):
    asks = call("report", outcome="question", text="Subtract it?")
    working = Pause(asks)
    team.script.story("discount", working, asks, answer("Then it is right."))
    await team.start()
    first = await team.mention("fix the discount")
    await working.reached.wait()
    second = await team.mention("the discount, please", sender=BACKEND, channel=OPS)
    await team.slack.until(lambda: second.reactions == {"hammer_and_wrench"})
    working.go_on.set()
    await team.quiet()

    await team.slack.say(BACKEND, OPS, "no", thread=second)
    await team.quiet()

    for request in (first, second):
        assert [reply.text[:8] for reply in team.replies(request)] == ["Subtract", "Then it "]
        assert request.reactions == {"white_check_mark"}


async def test_a_request_during_the_second_opinion_outlives_its_no(team):
    team.script.overrides["review"] = opinion = Pause(call("review", reason="Not worth it.", publish=False))
    team.script.story("discount", *PROPER_FIX, SUBMIT)
    await team.start()
    remark = await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await opinion.reached.wait()

    mention = await team.mention("please fix the discount", thread=remark)
    await team.slack.until(lambda: mention.reactions == {"hammer_and_wrench"})
    opinion.go_on.set()
    await team.quiet()

    assert len(team.repo.pulls) == 1 and mention.reactions == {"white_check_mark"}


async def test_a_report_beside_a_failed_submit_is_not_passed_on(team):
    team.script.story("discount", FIX + SUBMIT + answer("Fixed; the test passes."), ADD_TEST, SUBMIT)
    await team.start()

    reply = await team.reply_to(await team.mention("fix the discount"))

    assert team.repo.pulls[0].url in reply.text and "not reported" in team.model.asked("worker")[1].news


async def test_a_push_that_is_refused_for_good_ends_the_ticket_and_keeps_the_commit(team):
    team.script.story("discount", *PROPER_FIX, SUBMIT)
    await team.start()
    team.github.fail("POST", "/git-receive-pack", 413)
    mention = await team.mention("fix the discount")
    assert "kept, but not published" in (await team.reply_to(mention)).text

    await team.mention("try the discount again", thread=mention)
    await team.quiet()

    assert len(team.repo.pulls) == 1
