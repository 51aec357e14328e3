"""Compaction, recovery from an overflow, and a change of model, on both APIs."""

import asyncio
import itertools
import re
import signal

import pytest

from engine.store import entries
from integrations.standins.model import ModelStandin, call
from integrations.standins.model.exchange import OVERLOADED
from integrations.standins.model.script import open_items
from tests.scenarios.memory.moves import Desk, playing, replying
from tests.scenarios.team import ADD_TEST, BACKEND, DEV, FIX, OPS, SUBMIT, SUPPORT, Pause, answer, bash

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


def log(name, lines):
    return bash(f"seq -f '{name} line %g of the log' {lines}")


async def test_after_many_compactions_the_router_holds_every_open_question_and_unpaid_request(team):
    busy = Pause(answer("Here it is."))
    team.script.story("slow export", busy)
    team.script.story("currency", call("report", outcome="question", text="Should refunds use the old rate?"))
    team.world.config["models"]["router"] = {"name": "light", "context_tokens": 5000}
    await team.start()
    desk = Desk(team)
    await team.mention("look at the slow export for the Lisbon shop")
    await busy.reached.wait()
    await team.reply_to(await team.mention("add a currency column", sender=BACKEND))
    desk.on("clean it up", replying("Do you mean the staging bucket or the archive?", asks=True))
    unclear = await team.mention("clean it up", channel=OPS)
    await team.reply_to(unclear)
    await team.slack.delete(await team.slack.say(BACKEND, OPS, "do you mean that the archive is full?"))

    for number in range(24):
        await team.reply_to(await team.mention(f"small talk {number} " + "about nothing much " * 120))

    asked = team.model.asked("router", "small talk")
    assert sum(now.step < before.step for before, now in itertools.pairwise(asked)) >= 5
    assert max(request.tokens for request in asked) < 5500 and "small talk 0 " not in asked[-1].text
    held = ("slow export for the Lisbon shop", "Should refunds use the old rate?", "clean it up", "staging bucket")
    assert all(words in request.text for request in asked for words in held)
    assert "question" in unclear.reactions

    # Someone else's remark is no answer. The answer needs no mention, and closes the question.
    await team.slack.say(BACKEND, OPS, "no idea", thread=unclear)
    await team.slack.say(SUPPORT, OPS, "the archive", thread=unclear)
    await team.reply_to(unclear, 2)
    latest = team.model.asked("router")[-1]
    assert [words for _, _, words in open_items(latest)] == ["the archive"] and "ASKED [m" not in latest.news
    busy.go_on.set()
    await team.quiet()
    assert await team.unanswered() == 0 and "question" not in unclear.reactions


@both_apis
async def test_a2_a_crash_between_two_results_then_a_message_and_a_compaction(team, api):
    team.model.thinks = True
    two_calls = bash("echo first result") + bash("sleep 600")
    playing(team, log("old", 400), log("older", 300), two_calls, answer("Done."))
    team.script.overrides["notes"] = call("notes", text="The logs showed nothing.")
    team.world.config["models"]["api"] = api
    await team.start()
    mention = await team.mention("fix the discount")
    async with asyncio.timeout(60), team.store() as reader:
        while not any(message.text == "first result\n" for message in await entries.window(reader, "worker:1")):
            await asyncio.sleep(0.02)
    await team.world.stop(signal.SIGKILL)

    team.world.config["models"]["worker"] = {"name": "strong", "context_tokens": 7000}
    # Until the new message is there.
    team.model.outage = OVERLOADED
    await team.world.start()
    await team.slack.say(SUPPORT, DEV, "only for coupons", thread=mention)
    team.model.outage = None
    await team.quiet()

    last = team.model.asked("worker")[-1]
    results = [message["content"] for message in last.messages if message["role"] == "tool"]
    assert last.api == api and results[-2] == "first result\n" and results[-1].startswith("Interrupted")
    assert "old line 7 " not in last.text and "The logs showed nothing." in last.text
    assert "fix the discount" in last.text and "You were asked for this work" in last.text
    assert "only for coupons" in last.news and team.model.rejections == []


@pytest.mark.parametrize(("api", "dialect"), [("chat", "deepseek"), ("responses", "openai")])
async def test_a4_five_long_logs_in_a_small_window_stay_readable_and_an_overflow_is_survived(team, api, dialect):
    def logs(prefix):
        return sum((log(f"{prefix}{number}", 1500) for number in range(1, 5)), log(f"{prefix}0", 1500))

    def read_on(request):
        name, offset = re.findall(r'read\(id="(o\d+)", offset=(\d+)\)', request.news)[-1]
        return call("read", id=name, offset=int(offset))

    def earlier_step(request):
        return call("read", id=re.search(r"\[(e\d+)\]\n> Result: a0 ", request.news)[1])

    team.model.context_tokens, team.model.dialect, team.model.thinks = 32_000, dialect, True
    steps = call("read", id="w1")
    playing(team, ADD_TEST + FIX, logs("a"), logs("c"), logs("b"), read_on, steps, earlier_step, SUBMIT)
    team.script.overrides["notes"] = call("notes", text="I have fixed cart.py.")
    team.world.config["models"]["api"] = api
    await team.start()

    _, pull = await team.pull_for("fix the discount")

    asked = team.model.asked("worker")
    (overflowed,) = [request for request in asked if request.tokens > 32_000]
    five_logs, recovered = asked[2], asked[asked.index(overflowed) + 1]
    assert five_logs.tokens < 20_000 and all(f"a{number} line 1500 " in five_logs.news for number in range(5))
    assert all(f"b{number} line 1500 " in recovered.text for number in range(5))
    assert "I have fixed cart.py." in recovered.text and "fix the discount" in recovered.text
    assert "b4 line 120 " in asked[-3].news and "a0 line 100 " in asked[-1].news and not pull.draft
    spent = {row["role"]: row for row in (await team.status())["tokens"]}["worker"]
    answered = [request for request in asked + team.model.asked("notes") if request is not overflowed]
    assert spent["input"] == sum(request.tokens for request in answered)
    assert 0 < spent["cached"] == sum(request.cached for request in answered)


async def test_a_ticket_goes_on_with_another_model_api_and_endpoint(team):
    team.model.thinks = True
    question = call("report", outcome="question", text="Subtract it?")
    team.script.story("discount", ADD_TEST, question, FIX, SUBMIT)
    team.world.config["models"]["api"] = "responses"
    await team.start()
    mention = await team.mention("fix the discount")
    await team.reply_to(mention)
    await team.world.stop()

    async with ModelStandin(team.script) as other:
        other.thinks, other.dialect, other.api_key = True, "deepseek", "another-key-for-workers"
        team.world.config["models"]["worker"] = {"name": "cheaper", "api": "chat"}
        team.world.environment |= {"HUSHFIX_WORKER_BASE_URL": other.base_url, "HUSHFIX_WORKER_API_KEY": other.api_key}
        await team.world.start()
        await team.slack.say(SUPPORT, DEV, "yes, subtract it", thread=mention)
        await team.quiet()

        assert len(team.repo.pulls) == 1 and other.rejections == []
        assert {(one.role, one.model, one.api) for one in other.requests} == {("worker", "cheaper", "chat")}
        assert other.requests[-1].step == 3
        assert {request.api for request in team.model.requests} == {"responses"}


async def test_a_burst_of_long_requests_is_taken_in_batches_that_fit_and_all_are_answered(team):
    held = Pause(None)
    team.script.overrides["router"] = held
    await team.start()
    mentions = [await team.mention(f"第{number}条：" + "结账页面的金额不对。" * 400) for number in range(10)]  # noqa: RUF001
    held.go_on.set()
    await team.quiet()

    assert [len(team.replies(mention)) for mention in mentions] == [1] * 10
    assert max(len(request.text.encode()) for request in team.model.asked("router")) < 12_000 * 3.5
