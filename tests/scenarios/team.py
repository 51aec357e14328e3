"""A small team with Hushfix in its Slack, and a shop whose totals are wrong."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from bot.demo.world import open_world
from engine.store import debts, effects, tickets, triggers
from engine.store.database import Database
from engine.store.tables import inbox
from integrations.standins.model import call
from integrations.standins.model.script import Script

SUPPORT, BACKEND, ADMIN, GUEST = "U1", "U2", "U9", "U7"
DEV, OPS = "C1", "C2"
REVIEWER = "reviewer"

CART = """\
def total(prices, discount=0):
    return sum(prices) + discount


def label(count):
    return f"{count} items"
"""
CART_TESTS = """\
from cart import label, total


def test_total():
    assert total([1, 2]) == 3


def test_label():
    assert label(2) == "2 items"
"""
SHOP = {"cart.py": CART, "tests/test_cart.py": CART_TESTS, "README.md": "A shop.\n"}

NEW_TEST = "from cart import total\n\n\ndef test_discount():\n    assert total([10], discount=3) == 7\n"
ADD_TEST = call("write_file", path="tests/test_discount.py", text=NEW_TEST)
FIX = call("edit_file", path="cart.py", old="+ discount", new="- discount")
GIVE_UP = call("report", outcome="gave_up", text="I could not reproduce it.")


def submit(*tests, **texts):
    written = {
        "title": "Subtract the discount",
        "problem": "A discount raised the total.",
        "cause": "`total` added it.",
        "change": "It is subtracted.",
        "summary": "Discounts were added to the total; now they are subtracted.",
    }
    return call("submit", tests=list(tests), **written | texts)


SUBMIT = submit("tests/test_discount.py::test_discount")
PROPER_FIX = (ADD_TEST + FIX, SUBMIT)


def answer(text):
    return call("report", outcome="answer", text=text)


def bash(command):
    return call("bash", command=command)


NOTHING = call("report", outcome="nothing")


class Pause:
    """A step of a story that waits, as a slow model does, until the test lets it go on."""

    def __init__(self, then):
        self._then = then
        self.reached = asyncio.Event()
        self.go_on = asyncio.Event()

    async def __call__(self, request):
        self.reached.set()
        await self.go_on.wait()
        return self._then(request) if callable(self._then) else self._then


class Team:
    def __init__(self, world, script):
        self.world = world
        self.script = script
        self.slack, self.github, self.model = world.slack, world.github, world.model
        self.policy, self.limits = world.config["policy"], world.config["limits"]

    async def add_repo(self, name, source, *, private=True, default_branch="main", **table):
        self.world.config["repos"][name] = {"test": "pytest {targets} --junitxml={report}"} | table
        self.repo = await self.github.add_repo(name, source, private=private, default_branch=default_branch)
        self.repo.permissions[REVIEWER] = "write"
        return self.repo

    async def start(self, files=SHOP, **policy):
        if not self.world.config["repos"]:
            await self.add_repo("acme/shop", files)
        self.policy |= policy
        await self.world.start()

    async def mention(self, text, sender=SUPPORT, channel=DEV, **options):
        return await self.slack.say(sender, channel, f"<@UBOT> {text}", **options)

    def replies(self, message):
        return self.slack.bot_posts(channel=message.channel, thread=message)

    async def reply_to(self, message, number=1):
        await self.slack.until(lambda: len(self.replies(message)) >= number, timeout=120)
        return self.replies(message)[number - 1]

    async def pull_for(self, words, **options):
        """Ask for a change, and wait for its pull request."""
        mention = await self.mention(words, **options)
        await self.quiet()
        return mention, self.repo.pulls[-1]

    async def head_of(self, pull):
        return (await self.repo.branches())[pull.head]

    async def until_stages(self, *stages):
        async with asyncio.timeout(60):
            while tuple(ticket.stage for ticket in await self.tickets()) != stages:
                await asyncio.sleep(0.05)

    def told(self, person):
        return self.slack.bot_posts(channel=self.slack.direct_channel(person))

    async def buttons(self):
        return await self.slack.until(lambda: next((m for m in self.slack.bot_posts() if m.buttons), None), timeout=120)

    async def run(self, *arguments):
        """A command's exit status and output."""
        process = await self.world.command(*arguments)
        output = (await process.communicate())[0].decode()
        return process.returncode, output

    async def status(self):
        return json.loads((await self.run("status", "--json"))[1])

    async def unanswered(self):
        async with self.store() as reader:
            return await debts.count_unpaid(reader)

    @asynccontextmanager
    async def database(self):
        home = Path(self.world.environment["HUSHFIX_HOME"])
        home.mkdir(exist_ok=True)
        database = Database(self.world.environment.get("DATABASE_URL", f"sqlite:///{home}/hushfix.db"))
        try:
            yield database
        finally:
            await database.close()

    @asynccontextmanager
    async def store(self):
        async with self.database() as database, database.read() as reader:
            yield reader

    async def tickets(self):
        async with self.store() as reader:
            return sorted(await tickets.newest(reader, 1000), key=lambda ticket: ticket.id)

    async def decision(self, message):
        async with self.store() as reader:
            return await triggers.known(reader, f"slack:T1:{message.channel}:{message.ts}")

    async def quiet(self):
        """Wait until the service has nothing left to do, so that what has not happened will not."""
        calm = 0
        async with asyncio.timeout(120), self.store() as reader:
            while calm < 2:
                await asyncio.sleep(0.05)
                await self.github.delivered()
                # In the order in which work flows, and twice, so that none slips between the reads.
                unread = await reader.values(inbox.select().where(~inbox.c.agent.startswith("worker")))
                at_work = [t for t in await tickets.newest(reader, 1000) if t.stage in ("queued", "working")]
                unsent = [effect for effect in await effects.heads(reader) if effect.kind not in ("expire", "ci")]
                calm = 0 if unread or at_work or unsent else calm + 1


@asynccontextmanager
async def open_team(folder, toolchain, **github_options):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    script = Script()
    async with open_world(folder, script, **github_options) as world:
        for user, role in ((SUPPORT, "support"), (BACKEND, "backend"), (ADMIN, "admin")):
            world.slack.add_user(user, role)
        world.slack.add_user(GUEST, "contractor", guest=True)
        world.slack.add_channel(DEV, "dev")
        world.slack.add_channel(OPS, "ops")
        world.config["policy"] |= {"admins": [ADMIN], "mode": "auto"}
        world.config["limits"] |= {"settle_seconds": 0.05}
        world.config["sandbox"] |= {"kind": "bubblewrap", "toolchain": [str(toolchain)]}
        try:
            yield Team(world, script)
        finally:
            await world.stop()
            print("\n".join(world.log))
        assert world.model.rejections == []
        assert not [line for line in world.log if "Traceback" in line]
