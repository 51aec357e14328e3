"""What a Worker reaches with a person's leave, with helpers, and through its repository's skills."""

import asyncio
import signal

import pytest
from aiohttp import web

from engine.store.tables import entries, writes
from engine.worker.skills import description
from integrations.standins.model import call, say
from integrations.standins.server import LoopbackServer
from tests.machines.scenes import results
from tests.scenarios.continuity.moves import answering, both
from tests.scenarios.team import ADMIN, DEV, GIVE_UP, NOTHING, SHOP, SUPPORT, Pause, answer, bash


class Orders(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.posts = 0
        self.posted = asyncio.Event()
        self.answers = asyncio.Event()
        self.app.router.add_get("/", self._list)
        self.app.router.add_post("/", self._place)

    async def _list(self, request):
        return web.Response(text=f"{self.posts} orders")

    async def _place(self, request):
        self.posts += 1
        self.posted.set()
        await self.answers.wait()
        return web.Response(text="placed")


def fetch(url, method="GET"):
    program = f"""
import urllib.request as web
try: print(web.urlopen(web.Request({url!r}, method={method!r})).read().decode())
except OSError: print("it failed")
"""
    return bash(f"no_proxy= NO_PROXY= python3 - <<'END'{program}END")


async def test_a_refused_host_is_explained_and_only_an_admin_can_allow_it_for_that_ticket(team):
    async with Orders() as orders:
        host = orders.url.removeprefix("http://")
        team.world.config["sandbox"]["private_hosts"] = [host]
        look, ask = fetch(f"http://{host}/"), call("request_host", host=host, reason="The schema is there.")
        team.script.story(
            "first",
            look,
            ask + bash("touch new") + NOTHING,
            answer("Not yet."),
            both(answering("any news", "Not yet."), NOTHING),
            look,
            answer("Got it."),
        )
        team.script.story("second", look, ask + NOTHING, ask + look, answer("Did without."))
        team.script.story("overheard", look + ask, GIVE_UP)
        await team.start()

        request = await team.mention("first")
        question = await team.buttons()
        await team.until_stages("waiting")
        assert question in team.told(ADMIN) and host in question.text and "The schema is there" in question.text
        assert "Only an admin" in (await team.reply_to(await team.mention("approve 1"))).text
        await team.repo.commit({"README.md": "Newer.\n"}, "Move the base")
        await team.slack.say(SUPPORT, DEV, "any news?", thread=request)
        await team.quiet()
        await team.slack.click(ADMIN, question, "Approve")
        await team.quiet()
        _, refused, _, reminded, allowed, got = results(team, "first")
        assert f"may not reach {host}" in refused and "`request_host`" in refused
        assert "would end your task" in reminded
        assert f"You may now reach {host}" in allowed and "0 orders" in got
        assert ["asked an admin" in reply.text for reply in team.replies(request)] == [True, False, False]

        await team.mention("second")
        await team.slack.click(ADMIN, await team.buttons(), "Reject")
        await team.quiet()
        assert "have said no" in results(team, "second")[-1] and "orders" not in "".join(results(team, "second"))

        posts = len(team.slack.bot_posts())
        await team.slack.say(SUPPORT, DEV, "overheard")
        await team.quiet()
        assert "nobody to ask" in results(team, "overheard")[1] and len(team.slack.bot_posts()) == posts


async def test_a_write_whose_outcome_is_unknown_is_not_repeated_without_a_person_and_silent_work_only_reads(team):
    async with Orders() as orders:
        team.world.config["services"] = {"orders": {"url": orders.url, "write": ["POST /"]}}
        await team.add_repo("acme/shop", SHOP, services=["orders"])
        team.slack.add_channel("C3", "partners", shared=True)
        team.policy["channels"] = {"C3": {"repos": ["acme/shop"]}}
        place, look = fetch("http://orders.service/", "POST"), fetch("http://orders.service/")
        team.script.story("order", place, place + look, place + NOTHING, place + place, answer("Placed."))
        team.script.story("overheard", place + look, GIVE_UP)
        team.script.story("among guests", look, answer("No."))
        await team.start()

        await team.mention("order")
        await orders.posted.wait()
        await team.world.stop(signal.SIGKILL)
        orders.answers.set()
        await team.start()
        question = await team.buttons()
        await team.until_stages("waiting")
        assert "POST / to orders got no answer" in question.text and orders.posts == 1
        assert "was not sent again" in results(team, "order")[2] and "1 orders" in results(team, "order")[2]
        await team.slack.click(SUPPORT, question, "Approve")
        await team.quiet()
        async with team.store() as reader:
            assert await reader.values(writes.select().with_only_columns(writes.c.is_settled)) == [True] * 3

        await team.slack.say(SUPPORT, DEV, "overheard")
        await team.mention("among guests", channel="C3")
        await team.quiet()
        assert "may only read" in results(team, "overheard")[1] and "3 orders" in results(team, "overheard")[1]
        assert "it failed" in results(team, "among guests")[1] and orders.posts == 3


def helpers(team):
    return [request for request in team.model.asked("worker") if "submit" not in request.tools]


async def test_helpers_share_the_files_and_the_budget_and_are_erased_with_what_they_were_told(team):
    skill = "---\nname: release\ndescription: >\n  How we cut\n  a release.\n---\nTag it.\n"
    await team.add_repo("acme/shop", SHOP | {".agents/skills/release/SKILL.md": skill})
    team.limits["steps"] = 24
    tasks = [call("delegate", task=task) for task in ("Count the labels, as the medlar said.", "Search for ever.")]
    heard, last = [], Pause(answer("Two."))

    async def play(request):
        if "submit" not in request.tools:
            if "for ever" in request.text:
                return bash("true")
            return say("There are two labels.") if request.step else bash("echo 2 >count") + call("read", id="m1")
        if not request.step:
            return answer("Two.") if heard else tasks[0] + tasks[1]
        heard.append(request.news)
        if "".join(heard).count("(a helper, on") < 2:
            return say("Waiting.")
        return await last(request) if "counted: 2" in request.news else bash("echo counted: $(cat count)")

    team.script.overrides["worker"] = play
    team.script.story("labels")
    await team.start()
    remark = await team.slack.say(SUPPORT, DEV, "the medlar has them")
    await team.mention("count the labels", thread=remark)
    await last.reached.wait()

    told = "".join(heard)
    assert "said.”) reports:\nThere are two labels." in told and "did not finish:\nI used up the steps" in told
    assert len(team.model.asked("worker")) < 24 and "delegate" not in helpers(team)[0].tools
    assert any("only your own long outputs" in asked.news for asked in helpers(team))
    assert ".agents/skills/release/SKILL.md: How we cut a release." in results(team, "labels")[0]

    await team.slack.delete(remark)
    last.go_on.set()
    await team.reply_to(remark)
    async with team.store() as reader:
        kept = await reader.values(entries.select().with_only_columns(entries.c.message))
    assert kept and "medlar" not in str(kept)


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: a\ndescription: Use when: it hurts\n---\nMore",
        '---\r\ndescription: "Use when: it hurts"\r\n---\r\nMore',
        "# Use when: it hurts\n",
    ],
)
def test_a_skill_is_described_however_its_file_is_written(text):
    assert description(text) == "Use when: it hurts"
