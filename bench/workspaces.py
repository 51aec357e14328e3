"""From the Router's accept to the first command's output, in a repository whose dependencies `setup` installs."""

import asyncio
import itertools
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable

from bench.subjects import CHANNEL, PERSON, generated_files
from bench.workers import shown
from bot.demo.world import World
from integrations.standins.github.repo import Repo
from integrations.standins.model import Answer, Request, call
from integrations.standins.model.script import Script, open_items
from integrations.standins.slack.workspace import Message
from tests.packages import DOWNLOADS

AT_ONCE = 10
_PATIENCE_SECONDS = 600
_PAUSE_SECONDS = 1
_SETUP = "python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt"
_REQUIREMENTS = "".join(f"{word}\n" for word in DOWNLOADS["humanize-needs"] if not word.startswith("-"))
_PROJECT = {
    "version.txt": "0",
    "requirements.txt": _REQUIREMENTS,
    "pytest.ini": "[pytest]\ntestpaths = tests\npythonpath = .\n",
    "cart.py": "def total(price, discount):\n    return price + discount\n",
    "tests/test_cart.py": "from cart import total\n\n\ndef test_price():\n    assert total(10, 0) == 10\n",
}
_NEW_TEST = "from cart import total\n\n\ndef test_discount():\n    assert total(10, 3) == 7\n"


async def repeated(measure: Callable[[], Awaitable[list[float]]], rounds: int) -> list[float]:
    times = []
    for _ in range(rounds):
        await asyncio.sleep(_PAUSE_SECONDS)
        times += await measure()
    return times


class Trials:
    """Each measure takes one round, and returns its times in seconds."""

    def __init__(self, world: World, script: Script, repo: Repo) -> None:
        self._world = world
        self._script = script
        self._repo = repo
        self._numbers = itertools.count()
        self._version = 0

    @classmethod
    async def prepare(cls, world: World, script: Script, rng: random.Random, files: int) -> "Trials":
        repo = await world.github.add_repo("acme/api", generated_files(rng, files - len(_PROJECT)) | _PROJECT)
        world.config["repos"][repo.name] = {"setup": _SETUP, "test": ".venv/bin/pytest {targets} --junitxml={report}"}
        world.config["limits"]["workers"] = AT_ONCE
        return cls(world, script, repo)

    async def start(self) -> list[float]:
        """From the service being ready until it has cloned the repository and run `setup`, unasked."""
        await self._world.start()
        began = time.perf_counter()
        await self._world.until_logged("Workspace is warm", timeout=_PATIENCE_SECONDS)
        return [time.perf_counter() - began]

    async def warm(self) -> list[float]:
        return [await self._accept_to_output()]

    async def after_a_commit(self) -> list[float]:
        await self._push({})
        return await self.warm()

    async def at_once(self) -> list[float]:
        return await asyncio.gather(*(self._accept_to_output() for _ in range(AT_ONCE)))

    async def cold(self) -> list[float]:
        await self._push({"requirements.txt": f"{_REQUIREMENTS}# after version {self._version}\n"})
        return await self.warm()

    async def plain(self) -> list[float]:
        """What a person would do on this host, with no sandbox."""
        url = self._repo.clone_url.replace("//", f"//x-access-token:{self._world.github.token}@")
        index = self._world.config["sandbox"]["package_index"]
        with tempfile.TemporaryDirectory(prefix="hushfix-bench-") as home:
            began = time.perf_counter()
            process = await asyncio.create_subprocess_exec(
                *("sh", "-c", f'git clone --quiet "$0" clone && cd clone && {_SETUP}', url),
                cwd=home,
                env={"PATH": "/usr/bin:/bin", "HOME": home, "PIP_INDEX_URL": index, "PIP_CONFIG_FILE": os.devnull},
            )
            assert await process.wait() == 0
            return [time.perf_counter() - began]

    async def submit_to_pull(self) -> list[float]:
        """On a new base, so that no result of its tests is cached."""
        submitted = asyncio.Future[float]()

        def submit(request: Request) -> Answer:
            submitted.set_result(request.received_at)
            texts = dict.fromkeys(("title", "problem", "cause", "change", "summary"), "Subtract the discount")
            return call("submit", tests=["tests/test_discount.py::test_discount"], **texts)

        await self._push({})
        phrase, before = f"fix {next(self._numbers)}.", len(self._repo.pulls)
        add_test = call("write_file", path="tests/test_discount.py", text=_NEW_TEST)
        self._script.story(phrase, add_test + call("edit_file", path="cart.py", old="+", new="-"), submit)
        mention = await self._world.slack.say(PERSON, CHANNEL, f"<@UBOT> {phrase}")
        (pull,) = await self._world.github.until(lambda: self._repo.pulls[before:], _PATIENCE_SECONDS)
        seconds = time.perf_counter() - await submitted
        assert "1 test **passed**" in pull.body and "none broke" in pull.body
        await self._until_done(mention)
        return [seconds]

    async def _push(self, files: dict[str, str]) -> None:
        self._version += 1
        await self._repo.commit(files | {"version.txt": str(self._version)}, f"Make version {self._version}")

    async def _accept_to_output(self) -> float:
        """The output shows that the workspace has its dependencies and the newest commit."""
        model, phrase = self._world.model, f"task {next(self._numbers)}."
        look = call("bash", command=f'test -x .venv/bin/pytest && echo "{phrase} sees $(<version.txt)"')
        self._script.story(phrase, look, call("report", outcome="answer", text="Done."))
        since = len(model.requests)
        mention = await self._world.slack.say(PERSON, CHANNEL, f"<@UBOT> {phrase}")
        output = await shown(model, f"{phrase} sees", since)
        assert f"{phrase} sees {self._version}\n" in output.news
        batches = (request for request in model.requests[since:] if request.role == "router")
        accept = next(batch for batch in batches if any(words.endswith(phrase) for *_, words in open_items(batch)))
        await self._until_done(mention)
        return output.received_at - accept.received_at

    async def _until_done(self, mention: Message) -> None:
        await self._world.slack.until(lambda: "white_check_mark" in mention.reactions, _PATIENCE_SECONDS)
