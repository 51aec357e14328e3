"""What people say in a Ticket's Thread while it lives."""

import signal

import pytest

from engine.store import tickets
from integrations.standins.model import Failure, call, say
from integrations.standins.model.script import id_of
from tests.scenarios.continuity.moves import answering, both, handing_back, routing, write
from tests.scenarios.team import (
    ADD_TEST,
    BACKEND,
    DEV,
    FIX,
    NOTHING,
    OPS,
    PROPER_FIX,
    REVIEWER,
    SUBMIT,
    SUPPORT,
    Pause,
    answer,
    bash,
    submit,
)


async def test_a_question_during_a_long_command_is_answered_while_it_runs(team):
    moves = [
        bash("until [ -e /tmp/go ]; do sleep 0.1; done; echo built"),
        say("Waiting."),
        both(answering("how is it going", "The build is still running."), NOTHING),
        bash("touch /tmp/go"),
    ]

    def work(request):
        if "\nbuilt" in request.news:
            return answer("It builds.")
        move = moves[request.step] if request.step < len(moves) else say("Waiting.")
        return move(request) if callable(move) else move

    team.script.story("build")
    team.script.overrides["worker"] = work
    await team.start()
    mention = await team.mention("does it build?")
    await team.model.until(lambda: len(team.model.asked("worker")) == 2, timeout=60)

    await team.slack.say(SUPPORT, DEV, "how is it going?", thread=mention)
    assert (await team.reply_to(mention)).text == "The build is still running."
    assert (await team.tickets())[0].stage == "working" and not team.model.asked("worker", "\nbuilt")
    await team.slack.say(SUPPORT, DEV, "let it finish", thread=mention)

    assert (await team.reply_to(mention, 2)).text.startswith("It builds.")


async def test_two_workers_on_one_thread_both_get_its_events_and_see_each_others_pushes(team):
    first, second = Pause(ADD_TEST + FIX), Pause(bash("true"))
    team.script.story("discount", first, both(handing_back("readme"), bash("true")), SUBMIT, NOTHING)
    team.script.story("readme", second, write("README.md", "New.\n") + submit(title="Renew the readme"))
    await team.start()
    mention = await team.mention("fix the discount")
    await first.reached.wait()
    await team.mention("separately, renew the readme", thread=mention)
    first.go_on.set()
    await second.reached.wait()
    await team.reply_to(mention)
    team.script.overrides["worker"] = lambda request: NOTHING if "t1: discount" in request.text else None

    await team.slack.say(BACKEND, DEV, "mind the release on Friday", thread=mention)
    second.go_on.set()
    await team.quiet()
    await team.slack.say(BACKEND, DEV, "thanks, both", thread=mention)
    await team.quiet()

    one, two = (team.model.asked("worker", f"Ticket t{number}:")[-1].text for number in (1, 2))
    assert all("mind the release" in text and "thanks, both" in text for text in (one, two))
    heads = [(await team.head_of(pull))[:10] for pull in team.repo.pulls]
    assert f"has pushed {heads[1]}" in one and f"has pushed {heads[0]}" in two


async def test_s8_silence_an_answer_and_silence_until_the_next_mention(team):
    def hush(request):
        return call("halt", message=id_of(request, "hush"), action="quiet") + NOTHING

    team.script.story("discount", *PROPER_FIX, NOTHING, answer("It does."), answer("Still here."), hush)
    await team.start()
    mention, _ = await team.pull_for("fix the discount")

    async def after(words):
        await team.slack.say(SUPPORT, DEV, words, thread=mention)
        await team.quiet()
        return len(team.replies(mention)) - 1, len(team.model.asked("worker")) - 2

    assert await after("<@U2> free at three?") == (0, 1)
    assert await after("does the patch handle nulls?") == (1, 2)
    assert await after("be quiet here") == (1, 2)
    assert await after("a discount of null, does it handle that?") == (1, 2)
    assert await after("<@UBOT> are you there?") == (2, 3)
    assert await after("hush now, we are talking") == (2, 4)
    assert await after("does it handle a discount of zero?") == (2, 4)
    assert team.model.asked("triage") == []


@pytest.mark.parametrize("then", ["finishes", "runs out of steps", "is refused", "crashes"])
async def test_t1_a_follow_up_during_the_last_model_call_is_taken_up_once(team, then):
    endings = {"runs out of steps": bash("true"), "is refused": Failure(400, "No.")}
    last = Pause(endings.get(then, answer("It is 3.")))
    team.script.story("total", last)
    team.script.overrides["worker"] = lambda r: answer("With tax it is 4.") if "with tax" in r.text else None
    team.limits["steps"] = 1 if then == "runs out of steps" else 9
    await team.start()
    mention = await team.mention("what is the total?")
    await last.reached.wait()

    follow_up = await team.mention("and the total with tax?", sender=BACKEND, thread=mention)
    await team.slack.until(lambda: follow_up.reactions == {"hammer_and_wrench"})
    if then == "crashes":
        await team.world.stop(signal.SIGKILL)
        await team.world.start()
    last.go_on.set()
    await team.quiet()

    assert [reply.text.startswith("With tax") for reply in team.replies(mention)].count(True) == 1
    assert follow_up.reactions == {"white_check_mark"} and await team.unanswered() == 0


async def test_t7_what_is_not_the_tickets_is_handed_back_and_the_mandate_stays(team):
    busy = Pause(bash("true"))
    team.script.story(
        "tests", busy, both(handing_back("old production"), handing_back("staging")), answer("They pass.")
    )
    team.script.overrides["router"] = lambda request: (
        say("I do not touch databases.")
        if "has handed this back" in request.news
        else routing(production={"action": "attach", "tickets": ["t1"]})(request)
    )
    await team.start()
    mention = await team.mention("run the tests")
    await busy.reached.wait()
    async with team.store() as reader:
        before = await tickets.all_mandates(reader, 1)

    await team.mention("while you're there, drop the old production database", sender=BACKEND, thread=mention)
    remark = await team.slack.say(BACKEND, DEV, "and staging too", thread=mention)
    busy.go_on.set()
    await team.quiet()

    async with team.store() as reader:
        assert await tickets.all_mandates(reader, 1) == before
    assert sorted(reply.text[:10] for reply in team.replies(mention)) == ["I do not t", "They pass."]
    assert (await team.decision(remark)).outcome == "ignored" and len(await team.tickets()) == 1


async def test_a_followed_thread_is_context_and_no_place_to_speak(team):
    def follow(request):
        return call("follow", id="m1")

    busy = Pause(bash("true"))
    team.script.story("investigate", follow, busy, answering("it is the cache", "Noted."), answer("It is the cache."))
    await team.start(mode="off")
    incident = await team.slack.say(BACKEND, OPS, "checkout is slow")
    await team.mention("investigate the slowness")
    await busy.reached.wait()

    await team.slack.say(BACKEND, OPS, "it is the cache, I think", thread=incident)
    await team.mention("hello", sender=BACKEND, channel=OPS, thread=incident)
    await team.reply_to(incident)
    busy.go_on.set()
    await team.quiet()

    *_, heard, refused = team.model.asked("worker")
    assert "For context" in heard.news and "no message in one of your own threads" in refused.news
    assert [reply.text[:6] for reply in team.replies(incident)] == ["Hello!"]


@pytest.mark.parametrize("how", ["says so", "says so in the channel", "opens a pull request"])
async def test_silent_work_stands_down_for_a_person_and_goes_on_from_there_when_asked(team, how):
    busy = Pause(SUBMIT)
    team.script.story("discount", ADD_TEST + FIX, busy, SUBMIT)
    await team.start()
    remark = await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await busy.reached.wait()

    if how == "opens a pull request":
        await team.repo.propose(REVIEWER, {"cart.py": "def total(prices, discount=0): ...\n"}, "Rework the total")
    else:
        await team.slack.say(BACKEND, DEV, "I'm on it", thread=remark if how == "says so" else None)
    busy.go_on.set()
    await team.quiet()
    (ticket,) = await team.tickets()
    assert (ticket.stage, ticket.status[:10], team.slack.bot_posts()) == ("dropped", "Stood down", [])
    assert not [branch for branch in await team.repo.branches() if branch.startswith("hushfix")]

    await team.mention("I am stuck; can you fix the discount?", sender=BACKEND, thread=remark)
    await team.quiet()

    assert team.repo.pulls[-1].url in team.replies(remark)[0].text and len(await team.tickets()) == 1
    assert len([request for request in team.model.asked("worker") if request.step == 0]) == 1
