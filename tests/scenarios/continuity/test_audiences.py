"""The two crossings, `reply_in`, and channels that change under a Ticket."""

from integrations.standins.model import call
from integrations.standins.model.script import open_items
from tests.scenarios.continuity.moves import answering, both, resubmit, routing, write
from tests.scenarios.team import (
    ADMIN,
    BACKEND,
    DEV,
    GUEST,
    NOTHING,
    OPS,
    PROPER_FIX,
    REVIEWER,
    SHOP,
    SUPPORT,
    Pause,
    answer,
    bash,
)

ATTACH = {"action": "attach", "tickets": ["t1"]}


async def test_t5_a_direct_message_finds_the_ticket_and_reaches_it_only_with_its_authors_consent(team):
    def route(request):
        for kind, name, words in open_items(request):
            if kind == "REQUEST" and "how is" in words:
                return call("reply", items=[name], text=request.news.splitlines()[1])
        return routing(PASSWORD=ATTACH, document=ATTACH)(request)

    team.script.story("discount", *PROPER_FIX, write("README.md", "More.\n") + resubmit(summary="Documented."))
    team.script.overrides["router"] = route
    await team.start()
    mention, pull = await team.pull_for("fix the discount")
    direct = team.slack.direct_channel(SUPPORT)

    await team.slack.say(SUPPORT, direct, "how is my fix going?")
    await team.quiet()
    assert pull.url in team.told(SUPPORT)[0].text and "needs review" in team.told(SUPPORT)[0].text
    await team.slack.say(SUPPORT, direct, "tell it my PASSWORD")
    await team.slack.click(SUPPORT, await team.buttons(), "Reject")
    await team.quiet()
    request = await team.slack.say(SUPPORT, direct, "have it document that")
    question = await team.buttons()
    await team.slack.click(ADMIN, question, "Approve")
    assert "the whole team" in question.text and len(team.model.asked("worker")) == 2
    await team.slack.click(SUPPORT, question, "Approve")
    await team.quiet()

    last = team.model.asked("worker")[-1].text
    assert "have it document that" in last and "PASSWORD" not in last and "how is" not in last
    assert team.told(SUPPORT)[-1].text.startswith("Documented.") and request.reactions == {"white_check_mark"}
    assert len(await team.tickets()) == len(team.replies(mention)) == 1


async def test_a_channel_that_gains_a_guest_gets_nothing_more_of_the_teams_and_the_admins_are_told(team):
    busy = Pause(call("report", outcome="answer", text="The MARGIN is thin.", files=["cart.py"]))
    team.script.story("margin", busy)
    await team.start()
    mention = await team.mention("what is our margin?")
    await busy.reached.wait()

    await team.slack.join(GUEST, DEV)
    busy.go_on.set()
    await team.quiet()

    (notice,), (result, file) = team.replies(mention), team.told(SUPPORT)
    assert "answered by direct message" in notice.text and "MARGIN" in result.text and "cart.py" in file.files
    assert "dev now has guests" in team.told(ADMIN)[0].text and mention.reactions == {"white_check_mark"}


async def test_what_is_said_after_a_channel_turns_private_does_not_reach_the_teams_ticket(team):
    busy = Pause(bash("true"))
    team.script.story("margin", busy, call("read", id="th1"), answer("It is thin."))
    await team.start()
    mention = await team.mention("what is our margin?")
    await busy.reached.wait()

    await team.slack.make_private(DEV)
    await team.slack.say(BACKEND, DEV, "because of the LAYOFFS", thread=mention)
    await team.slack.edit(mention, "<@UBOT> what is our margin after the LAYOFFS?")
    busy.go_on.set()
    await team.quiet()

    assert not team.model.asked("worker", "LAYOFFS") and team.replies(mention)[0].text.startswith("It is thin.")
    assert "is now private" in team.told(ADMIN)[0].text


async def test_with_reply_in_it_listens_in_the_shared_channel_and_speaks_only_in_the_teams(team):
    team.slack.add_channel("C5", "customers", private=True, members=[SUPPORT, GUEST])
    team.script.story("discount", *PROPER_FIX, both(answering("rounded?", "It is not."), NOTHING))
    await team.start(channels={"C5": {"reply_in": OPS}})
    complaint = await team.slack.say(GUEST, "C5", "my total went up with a coupon")

    mention = await team.mention("fix that discount", channel="C5", thread=complaint)
    await team.quiet()
    introduction, result = team.slack.bot_posts()
    await team.slack.say(BACKEND, OPS, "is it rounded?", thread=introduction)
    await team.quiet()

    assert "my total went up" in team.model.asked("worker")[0].text and team.repo.pulls[0].url in result.text
    assert introduction.channel == OPS and "fix that discount" in introduction.text
    assert [reply.text[:10] for reply in team.replies(introduction)][1:] == ["It is not."]
    assert team.slack.bot_posts(channel="C5") == [] and mention.reactions == set()


async def test_a_shared_channels_ticket_hears_the_reviews_of_a_repository_that_it_was_granted(team):
    team.slack.add_channel("C5", "agency", members=[SUPPORT, GUEST])
    team.script.story("discount", *PROPER_FIX, answer("It is money off."))
    await team.start(SHOP, channels={"C5": {"repos": ["acme/shop"]}})
    _, pull = await team.pull_for("fix the discount", channel="C5")

    await team.repo.review(pull, REVIEWER, "CHANGES_REQUESTED", "Why minus?")
    await team.quiet()

    assert pull.comments[-1].body.startswith("It is money off.")


async def test_of_work_overheard_in_private_a_direct_message_says_nothing_but_in_a_file(team):
    team.slack.add_channel("C4", "finance", private=True, members=[SUPPORT])
    team.script.story("discount", *PROPER_FIX, call("report", outcome="plan", text="Hide the LOSSES."))
    await team.start()
    await team.slack.say(SUPPORT, "C4", "a discount raises the total")
    await team.slack.click(SUPPORT, await team.buttons(), "Approve")
    await team.quiet()

    await team.repo.comment(team.repo.pulls[0], REVIEWER, "@hushfix what next?")
    await team.quiet()

    *_, plan, question = team.told(SUPPORT)
    assert plan.files == {"plan.md": "Hide the LOSSES."} and question.buttons
    assert not [
        post
        for post in team.slack.bot_posts()
        if "LOSSES" in post.text or ("discount" in post.text.lower() and post.channel != "C4")
    ]
