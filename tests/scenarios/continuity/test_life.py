"""Stop, hold, release, plans, slots and expiry."""

import asyncio
import signal

from integrations.standins.model import call
from integrations.standins.model.exchange import OVERLOADED
from integrations.standins.model.script import open_items
from tests.scenarios.continuity.moves import routing
from tests.scenarios.team import (
    ADD_TEST,
    BACKEND,
    DEV,
    FIX,
    OPS,
    PROPER_FIX,
    SHOP,
    SUBMIT,
    SUPPORT,
    Pause,
    answer,
)


async def test_t2_stop_everything_ends_running_starting_and_queued_work_without_a_model(team):
    team.limits["workers"] = 2
    slow = await team.add_repo("acme/slow", SHOP, setup="sleep 600")
    await team.add_repo("acme/shop", SHOP)
    running = Pause(SUBMIT)
    team.script.story("running", ADD_TEST + FIX, running, repo="acme/shop")
    team.script.story("starting", *PROPER_FIX, repo="acme/slow")
    team.script.story("queued", *PROPER_FIX, repo="acme/shop")
    team.script.story("next", answer("Here."), repo="acme/shop")
    await team.start()
    requests = [await team.mention("running")]
    await running.reached.wait()
    requests.append(await team.mention("starting"))
    await team.world.until_logged("Running setup", times=2)
    requests.append(await team.mention("queued"))
    await team.until_stages("working", "working", "queued")

    team.model.outage = OVERLOADED
    stop = await team.mention("stop everything", sender=BACKEND, channel=OPS)
    assert (await team.reply_to(stop)).text.startswith("Stopped “running”, “starting”, “queued”.")
    team.model.outage = None
    running.go_on.set()
    assert (await team.reply_to(await team.mention("next"))).text.startswith("Here.")
    await team.quiet()

    assert [ticket.stage for ticket in await team.tickets()] == ["stopped"] * 3 + ["completed"]
    assert [[reply.text.split("”")[0] for reply in team.replies(request)] for request in requests] == [
        ["Stopped “running"],
        ["Stopped “starting"],
        ["Stopped “queued"],
    ]
    assert list(await team.repo.branches()) == list(await slow.branches()) == ["main"]


async def test_a_bare_stop_also_takes_back_what_the_ticket_was_about_to_say(team):
    asks = call("report", outcome="question", text="Subtract it?")
    team.script.story("discount", asks)
    passing_on = Pause(lambda request: call("reply", items=[open_items(request)[0][1]], text="Subtract it?"))
    team.script.overrides["router"] = lambda request: passing_on(request) if "REPORT" in request.news else None
    await team.start()
    mention = await team.mention("fix the discount")
    await passing_on.reached.wait()

    await team.slack.say(BACKEND, DEV, "Stop!", thread=mention)
    await team.reply_to(mention)
    passing_on.go_on.set()
    await team.mention("hello")
    await team.quiet()

    assert [reply.text[:7] for reply in team.replies(mention)] == ["Stopped"]
    assert await team.unanswered() == 0


async def test_a_stop_reaches_a_request_that_the_router_has_not_handed_out_yet(team):
    team.script.story("discount", *PROPER_FIX)
    team.script.overrides["router"] = slow = Pause(None)
    await team.start()
    mention = await team.mention("fix the discount")
    await slow.reached.wait()

    await team.slack.say(SUPPORT, DEV, "stop", thread=mention)
    await team.reply_to(mention)
    slow.go_on.set()
    assert await team.reply_to(await team.mention("hello"))

    assert await team.tickets() == [] and [reply.text for reply in team.replies(mention)] == ["Stopped my work here."]


async def test_held_work_frees_its_slot_keeps_what_is_said_and_goes_on_when_released(team):
    team.limits["workers"] = 1
    busy = Pause(FIX)
    team.script.story("discount", ADD_TEST, busy, SUBMIT)
    team.script.story("other", answer("Done."))
    team.script.overrides["router"] = routing(freeze={"action": "hold", "tickets": ["t1"]})
    await team.start()
    mention = await team.mention("fix the discount")
    await busy.reached.wait()
    other = await team.mention("the other thing")

    await team.mention("freeze that fix until the release is out", sender=BACKEND, channel=OPS)
    await team.reply_to(other)
    await team.slack.say(SUPPORT, DEV, "mind the rounding", thread=mention)
    await team.quiet()
    assert mention.reactions == {"double_vertical_bar"} and not team.model.asked("worker", "mind the rounding")
    busy.go_on.set()
    await team.slack.say(SUPPORT, team.slack.direct_channel(SUPPORT), "resume")
    await team.quiet()

    assert team.model.asked("worker", "mind the rounding") and team.repo.pulls[0].url in team.replies(mention)[-1].text
    assert mention.reactions == {"white_check_mark"}


async def test_a_plan_waits_for_its_approval_through_questions_and_a_hold(team):
    plan = call("report", outcome="plan", text="First a test. " + "Then the sign. " * 40)
    team.script.story("discount", plan, ADD_TEST + FIX + SUBMIT, answer("To be safe."), SUBMIT, plan, SUBMIT)
    team.script.story("rewrite", call("report", outcome="plan", text="Rewrite it all."))
    await team.start()
    mention = await team.mention("fix the discount, but show me a plan first")
    question = await team.buttons()
    await team.mention("why a test first?", sender=BACKEND, thread=mention)
    await team.quiet()
    assert "has not been approved" in team.model.asked("worker")[2].news and question.buttons
    assert mention.reactions == {"question"} and team.replies(mention)[0].files["plan.md"].count("sign") == 40

    for words in ("hold", "release"):
        await team.mention(words, thread=mention)
        await team.quiet()
    assert "never approved" in team.model.asked("worker")[4].news and team.repo.pulls == []
    await team.slack.say(SUPPORT, DEV, "Yes, go ahead!", thread=mention)
    await team.quiet()
    await team.mention("rewrite the cart")
    await team.slack.click(SUPPORT, await team.buttons(), "Reject")
    await team.quiet()

    assert [ticket.stage for ticket in await team.tickets()] == ["needs_review", "stopped"]


async def test_a_follow_up_has_a_slot_of_its_own_and_requests_go_before_chatter(team):
    team.limits["workers"] = 1
    hog = Pause(answer("Done."))
    team.script.story("asks", call("report", outcome="question", text="Which one?"), answer("That one, then."))
    team.script.story("hog", hog)
    team.script.story("overheard", answer("Nothing."))
    team.script.story("requested", answer("Done."))
    await team.start()
    asking = await team.mention("asks")
    await team.quiet()
    await team.mention("hog")
    await hog.reached.wait()
    await team.slack.say(SUPPORT, OPS, "overheard")
    await team.until_stages("needs_answer", "working", "queued")
    await team.mention("requested")
    await team.until_stages("needs_answer", "working", "queued", "queued")

    await team.slack.say(SUPPORT, DEV, "the red one", thread=asking)
    await team.until_stages("completed", "working", "queued", "queued")
    hog.go_on.set()
    await team.quiet()

    assert ["t4: requested" in request.text for request in team.model.asked("worker")[-2:]] == [True, False]


async def test_idle_work_expires_instead_of_running_but_an_open_pull_request_waits(team):
    busy = Pause(answer("Late."))
    team.script.story("discount", *PROPER_FIX)
    team.script.story("asks", call("report", outcome="question", text="Which one?"), answer("That one, then."))
    team.script.story("interrupted", busy)
    await team.start()
    await team.pull_for("fix the discount")
    asking = await team.mention("asks")
    await team.quiet()
    interrupted = await team.mention("interrupted")
    await busy.reached.wait()
    await team.world.stop(signal.SIGKILL)
    busy.go_on.set()

    team.limits["idle_hours"] = 3 / 3600
    await asyncio.sleep(3)
    await team.world.start()
    await team.until_stages("needs_review", "expired", "expired")

    assert "waited too long" in (await team.reply_to(interrupted)).text
    assert len(team.model.asked("worker", "t3: interrupted")) == 1 and len(team.replies(asking)) == 1
