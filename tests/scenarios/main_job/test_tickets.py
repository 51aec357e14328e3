"""Requests, from the mention to their one closing message."""

import asyncio
import os
import re
import signal

from integrations.standins.model import call, say
from integrations.standins.model.script import open_items
from tests.scenarios.team import (
    ADD_TEST,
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
    bash,
    submit,
)


async def test_a_mention_becomes_a_pull_request_with_reactions_and_one_message(team):
    working = Pause(ADD_TEST + FIX)
    team.script.story("fix the discount", working, SUBMIT)
    await team.start(SHOP | {"AGENTS.md": "Prefer small functions."}, mode="off")

    mention = await team.mention("fix the discount")
    await team.slack.until(lambda: mention.reactions == {"hammer_and_wrench"})
    working.go_on.set()
    await team.quiet()

    (pull,), (reply,) = team.repo.pulls, team.slack.bot_posts()
    assert pull.url in reply.text and "1 test failed before and now passes" in reply.text
    assert mention.reactions == {"white_check_mark"}
    assert "Prefer small functions." in team.model.asked("worker")[0].text
    assert [request.role for request in team.model.requests] == ["router", "worker", "worker", "router"]
    assert [path.name for path in (team.world.folder / "state").rglob("t1-*")] == []


async def test_workers_run_side_by_side_in_their_own_sandboxes_up_to_the_slots(team):
    team.limits["workers"] = 2
    pauses = {name: Pause(bash("ls /workspace /tmp")) for name in ("red", "green", "blue")}
    for name, pause in pauses.items():
        team.script.story(name, bash(f"touch {name}.mark /tmp/{name}.mark"), pause, answer(f"{name} is done"))
    await team.start()

    for name in ("red", "green"):
        await team.mention(name)
    await asyncio.gather(pauses["red"].reached.wait(), pauses["green"].reached.wait())
    third = await team.mention("blue")
    await team.slack.until(lambda: third.reactions == {"hammer_and_wrench"})
    assert await team.reply_to(await team.mention("hello"))
    assert [ticket.stage for ticket in await team.tickets()] == ["working", "working", "queued"]
    for pause in pauses.values():
        pause.go_on.set()
    await team.quiet()

    listings = [re.findall(r"\w+\.mark", r.news) for r in team.model.asked("worker") if r.step == 2]
    assert sorted(listings) == [[f"{name}.mark"] * 2 for name in ("blue", "green", "red")]


async def test_t4_plain_text_closes_a_request_and_leaves_silent_work_silent(team):
    for phrase in ("how is the total computed", "totals look odd"):
        team.script.story(phrase, say("It is the sum of the prices."), say("As I said."))
    await team.start()

    question = await team.mention("how is the total computed?")
    await team.slack.say(BACKEND, OPS, "totals look odd")
    await team.quiet()

    (reply,) = team.slack.bot_posts()
    assert team.replies(question) == [reply] and reply.text.startswith("It is the sum of the prices.")
    assert sorted(ticket.stage for ticket in await team.tickets()) == ["completed", "dropped"]


async def test_g5_a_claim_of_a_pull_request_reaches_nobody(team):
    claim = f"The PR is ready: {team.github.url}/acme/shop/pull/7"
    team.script.story("as text", say(claim), say(claim))
    team.script.story("as a report", answer(claim), answer(f"Siehe {team.github.url}/acme/shop/pull/7"))
    team.script.story("by the Router", GIVE_UP)
    await team.start()
    requests = [await team.mention(phrase) for phrase in ("as text", "as a report")]
    await team.quiet()
    team.script.overrides["router"] = lambda request: None if "REQUEST" in request.news else say(claim)
    requests.append(await team.mention("by the Router"))
    await team.quiet()

    for request in requests:
        (reply,) = team.replies(request)
        assert "ready" not in reply.text and "/pull/" not in reply.text
        assert reply.text.endswith("(No pull request.)")
    assert team.repo.pulls == []


async def test_g6_two_reports_of_one_bug_are_one_ticket_and_one_pull_request(team):
    working = Pause(ADD_TEST + FIX)
    team.script.story("discount", working, SUBMIT)
    await team.start()

    first = await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await working.reached.wait()
    second = await team.slack.say(BACKEND, OPS, "why does my discount cost extra")
    await team.model.until(lambda: len(team.model.asked("router")) == 2)
    assert await team.reply_to(await team.mention("hello"))
    working.go_on.set()
    await team.quiet()

    (pull,) = team.repo.pulls
    assert len(await team.tickets()) == 1
    assert [[pull.url in reply.text for reply in team.replies(remark)] for remark in (first, second)] == [
        [True],
        [True],
    ]


async def test_a_second_person_can_attach_to_a_ticket_accepted_in_the_same_batch(team):
    def route(request):
        if len(items := open_items(request)) == 2:
            first, second = (name for _, name, _ in items)
            accept = {"item": first, "action": "accept", "title": "discount"}
            return call("route", actions=[accept, {"item": second, "action": "attach", "tickets": [first]}])
        return None

    team.script.overrides["router"] = route
    team.script.story("discount", *PROPER_FIX)
    team.limits["settle_seconds"] = 1
    await team.start()

    await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await team.slack.say(BACKEND, OPS, "why does my discount cost extra")
    await team.quiet()

    assert (len(await team.tickets()), len(team.repo.pulls), len(team.slack.bot_posts())) == (1, 1, 2)


async def test_a_question_is_answered_in_the_thread_and_the_work_goes_on_from_its_save(team):
    asks = call("report", outcome="question", text="Subtract it, or forbid it?")
    team.script.story("fix the discount", ADD_TEST, asks, FIX, SUBMIT)
    await team.start()
    mention = await team.mention("fix the discount")
    await team.quiet()
    assert mention.reactions == {"question"}

    await team.slack.say(SUPPORT, DEV, "subtract it", thread=mention)
    await team.quiet()

    question, result = team.replies(mention)
    assert question.text == "Subtract it, or forbid it?" and team.repo.pulls[0].url in result.text
    assert "subtract it" in team.model.asked("worker")[2].news


async def test_a_message_during_the_last_model_call_is_read_before_the_ticket_ends(team):
    last = Pause(answer("It is 3."))
    team.script.story("what is the total", last, answer("With the discount it is 4."))
    await team.start()
    mention = await team.mention("what is the total?")
    await last.reached.wait()

    correction = await team.mention("I mean, what is the total with a discount?", thread=mention)
    await team.slack.until(lambda: correction.reactions == {"hammer_and_wrench"})
    last.go_on.set()
    await team.quiet()

    (reply,) = team.replies(mention)
    assert reply.text.startswith("With the discount")
    assert mention.reactions == correction.reactions == {"white_check_mark"}


async def test_a_follow_up_adds_a_commit_to_the_open_pull_request(team):
    more = call("write_file", path="README.md", text="A shop with discounts.\n")
    again = submit("tests/test_discount.py", title="Subtract and document the discount")
    team.script.story("discount", *PROPER_FIX, more, again)
    await team.start()
    mention = await team.mention("fix the discount")
    await team.quiet()

    await team.mention("and document the discount", thread=mention)
    await team.quiet()

    (pull,) = team.repo.pulls
    assert pull.title == "Subtract and document the discount" and len(team.replies(mention)) == 2
    assert (await team.repo.git("rev-list", "--count", f"main..{pull.head}")).strip() == "2"


async def test_stop_ends_the_work_and_nothing_is_published(team):
    working = Pause(SUBMIT)
    team.script.story("fix the discount", ADD_TEST + FIX, working, SUBMIT)
    await team.start()
    mention = await team.mention("fix the discount")
    await working.reached.wait()

    team.script.overrides["router"] = call("route", actions=[{"item": "m2", "action": "stop", "tickets": ["t1"]}])
    await team.mention("I would rather you left that", channel=OPS)
    await team.reply_to(mention)
    working.go_on.set()
    await team.quiet()

    assert [reply.text for reply in team.replies(mention)] == [
        "Stopped “fix the discount”.\n\nThe work so far is kept."
    ]
    assert team.repo.pulls == [] and (await team.status())["unanswered"] == 0

    team.script.overrides.clear()
    await team.mention("go on and fix the discount", thread=mention)
    await team.quiet()
    assert len(team.repo.pulls) == 1


async def test_a_request_about_dropped_silent_work_resumes_it_with_what_it_knew(team):
    team.script.story("discount", ADD_TEST, GIVE_UP, FIX, SUBMIT)
    await team.start()
    remark = await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await team.quiet()
    assert team.slack.bot_posts() == []

    await team.mention("can you fix the discount?", sender=BACKEND, thread=remark)
    await team.quiet()

    assert len(await team.tickets()) == 1 and len(team.repo.pulls) == 1
    assert "unasked" not in team.repo.pulls[0].body and team.model.asked("review") == []


async def test_the_caps_on_steps_and_tokens_end_the_work_with_a_message(team):
    team.limits |= {"steps": 4, "tokens": 9000}
    team.script.story("many steps", *[bash("true")] * 20)
    team.script.story("many tokens", *[bash("seq 3000")] * 20)
    await team.start()

    replies = [await team.reply_to(await team.mention(phrase)) for phrase in ("many steps", "many tokens")]

    assert "used up the steps" in replies[0].text and "used up the tokens" in replies[1].text
    assert len(team.model.asked("worker", "t1: many steps")) == 4
    assert len(team.model.asked("worker", "t2: many tokens")) < 4


async def test_a1_no_command_blocks_the_worker(team):
    def stop_the_job(request):
        return call("stop_job", job=re.search(r"now as job (j\d+)", request.news)[1])

    moves = [
        bash("setsid sleep 900 &") + bash("git log -p; git log -p") + bash("cat; read line; echo read ended"),
        bash("setsid sleep 777 & while true; do echo tick $((++n)); sleep 0.2; done"),
        stop_the_job,
        bash("cat /proc/[0-9]*/cmdline | tr '\\0' ' '"),
        bash("sleep 6; echo finally"),
        say("Waiting."),
        answer("Done."),
    ]
    team.script.overrides["worker"] = lambda r: moves[r.step](r) if callable(moves[r.step]) else moves[r.step]
    team.script.story("commands")
    await team.start(SHOP | {"long.txt": "".join(f"line {number}\n" for number in range(20_000))})

    await team.reply_to(await team.mention("commands"))

    _, three, loop, stopped, processes, _, finished = team.model.asked("worker")
    assert "now as job" not in three.news and "read ended" in three.news and "characters cut" in three.news
    assert "tick 1\n" in loop.news and "was stopped" in stopped.news
    assert "sleep 900" in processes.news and "777" not in processes.news and "tick" not in processes.news
    assert re.search(r"Job j\d+ exited with status 0:\nfinally", finished.news)


async def test_long_output_is_cut_and_can_be_read_on(team):
    def read_on(request):
        output, offset = re.search(r'read\(id="(o\d+)", offset=(\d+)\)', request.news).groups()
        return call("read", id=output, offset=int(offset))

    team.script.story("count", bash("seq 10000"), read_on, answer("Counted."))
    await team.start()

    await team.reply_to(await team.mention("count"))

    _, cut, rest = team.model.asked("worker")
    assert len(cut.news) < 12_000 and cut.news.endswith("10000\n") and "\n2000\n" not in cut.news
    assert "\n2000\n" in rest.news


async def test_a3_reasoning_is_stored_sent_back_after_a_restart_and_never_posted(team):
    team.model.thinks = True
    second = Pause(bash("cat mark"))
    team.script.story("think", bash("echo kept > mark"), second, answer("Thought it through."))
    await team.start()
    mention = await team.mention("think")
    await second.reached.wait()

    await team.world.stop(signal.SIGKILL)
    second.go_on.set()
    await team.world.start()
    reply = await team.reply_to(mention)

    last = team.model.asked("worker")[-1]
    assert [m["reasoning_content"][:15] for m in last.messages if m["role"] == "assistant"] == ["private thought"] * 2
    assert last.news == "kept\n"
    assert reply.text.startswith("Thought it through.") and "private" not in str(reply.raw)


async def test_a_call_cut_short_by_a_shutdown_gets_an_interrupted_result(team):
    team.script.story("slow", bash("echo one") + bash("touch started; sleep 60"), answer("Went on."))
    await team.start()
    mention = await team.mention("slow")
    while not any("started" in files for _, _, files in os.walk(team.world.folder / "state")):
        await asyncio.sleep(0.05)

    assert await team.world.stop() == 0
    await team.world.start()

    assert (await team.reply_to(mention)).text.startswith("Went on.")
    assert re.match(r"one\n+Interrupted.*\nYour sandbox was restarted", team.model.asked("worker")[-1].news)


async def test_wrong_tool_calls_come_back_as_results(team):
    wrong = call("compile") + call("bash", cmd="ls") + call("read_file", path="missing.py") + call("read", id="t99")
    wrong += call("edit_file", path="cart.py", old="return", new="yield") + type(wrong)(calls=(("bash", '{"comm'),))
    team.script.story("blunder", wrong, answer("Sorry."))
    await team.start()

    await team.reply_to(await team.mention("blunder"))

    results = team.model.asked("worker")[1].news.splitlines()
    expected = [
        "no tool 'compile'",
        "command: Field required",
        "No such file",
        "no t99",
        "occurs 2 times",
        "Invalid JSON",
    ]
    assert all(line.startswith("Error:") and part in line for line, part in zip(results, expected, strict=True))
