"""A World set up as a small team's office: a few people, one channel and one repository."""

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bot.demo.projects import Project
from bot.demo.records import Records
from bot.demo.reviews import Deed, Patch, deeds, read_patch
from bot.demo.world import World, open_world
from bot.slack.keys import Address
from engine.domain.errors import Refused
from engine.domain.work import StoredTrigger, Ticket
from engine.store.database import Database
from integrations.standins.github.git import GitError
from integrations.standins.github.repo import Repo
from integrations.standins.model.exchange import Brain
from integrations.standins.slack.workspace import Message

CHANNEL, CHANNEL_NAME = "C1", "dev"
SUPPORT, BACKEND, YOU = "U1", "U2", "U3"
REVIEWER, YOUR_LOGIN = "reviewer", "you"

_NAMES = {SUPPORT: "support", BACKEND: "backend", YOU: "you"}
_POLL_SECONDS = 0.08
_OWN_SHUTDOWN_SECONDS = 2


class Office:
    def __init__(self, world: World, repo: Repo, records: Records) -> None:
        self.world = world
        self.repo = repo
        self.records = records
        self.messages: list[Message] = []
        self.on_github: list[Patch | Deed] = []
        """In the order in which they were seen."""
        self.on_look: list[Callable[[], object]] = []

    async def start(self, progress: Callable[[str], object]) -> None:
        """`progress` gets the service's log, since a first start may build an image for minutes."""
        starting = asyncio.create_task(self.world.start())
        try:
            while not (await asyncio.wait([starting], timeout=_POLL_SECONDS))[0]:
                if self.world.log:
                    progress(self.world.log[-1])
            await starting
        finally:
            starting.cancel()

    async def say(self, person: str, text: str, thread: Message | None = None) -> Message:
        message = await self.world.slack.say(person, CHANNEL, text, thread)
        self.records.expect_work()
        return message

    @property
    def mention(self) -> str:
        return f"<@{self.world.slack.workspace.app.user_id}>"

    @property
    def patches(self) -> list[Patch]:
        return [seen for seen in self.on_github if isinstance(seen, Patch)]

    def name_of(self, sender: str) -> str:
        return self.world.slack.workspace.name_of(sender)

    def is_from_person(self, message: Message) -> bool:
        return message.sender in _NAMES

    def decision(self, message: Message) -> StoredTrigger | None:
        return self.records.decisions.get(self._key(message))

    def ticket(self, message: Message) -> Ticket | None:
        decision = self.decision(message)
        return self.records.ticket(decision.ticket_id) if decision else None

    def replies(self, message: Message) -> list[Message]:
        return [reply for reply in self.messages if reply.thread_ts == message.ts]

    async def until(self, condition: Callable[[], object]) -> None:
        """Keep looking, and showing what is seen."""
        await self._look()
        while not condition():
            await asyncio.sleep(_POLL_SECONDS)
            await self._look()

    async def until_idle(self) -> None:
        await self.until(lambda: self.records.is_idle or self.records.is_stuck)
        await self._look()

    async def watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        await self.until(lambda: time.monotonic() >= end)

    def failure(self, what: str) -> Refused:
        return Refused("\n".join([f"{what} The service's log:", *self.world.log]))

    async def _look(self) -> None:
        if not self.world.is_running:
            raise self.failure("The service has ended.")
        # Effects first, so that their causes are in the records that are read next.
        self.messages = list(self.world.slack.messages)
        done = list(deeds(self.repo))
        keys = [self._key(message) for message in self.messages if self.is_from_person(message)]
        await self.records.refresh(keys + [deed.key for deed in done])
        await self._read_patches()
        self.on_github += [deed for deed in done if deed not in self.on_github]
        for show in self.on_look:
            show()

    async def _read_patches(self) -> None:
        # While a Submission is being published, the new commit may still have the old description.
        settled = {ticket.pull_number for ticket in self.records.tickets if not ticket.submission_id}
        for pull in [replace(pull) for pull in self.repo.pulls if pull.number in settled]:
            seen = [(old.pull.head_sha, old.pull.body) for old in self.patches if old.pull.number == pull.number]
            if [(pull.head_sha, pull.body)] != seen[-1:]:
                self.on_github.append(await read_patch(self.repo, pull, is_update=bool(seen)))

    def _key(self, message: Message) -> str:
        return Address(self.world.slack.workspace.team, message.channel, message.ts).key


@asynccontextmanager
async def open_office(project: Project, brain: Brain, sandbox: dict[str, Any]) -> AsyncIterator[Office]:
    """Everything lies in a temporary folder, and is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="hushfix-demo-") as folder:
        async with open_world(Path(folder), brain) as world:
            for user, name in _NAMES.items():
                world.slack.add_user(user, name)
            world.slack.add_channel(CHANNEL, CHANNEL_NAME)
            try:
                repo = await world.github.add_repo(project.name, project.source)
            except GitError as error:
                raise Refused(f"The repository could not be copied: {error}") from error
            repo.permissions |= {REVIEWER: "write", YOUR_LOGIN: "write"}
            world.use_webhook()
            world.config["policy"] |= {"mode": "auto", "admins": [YOU]}
            world.config["repos"][project.name] = project.commands.model_dump(exclude_defaults=True)
            world.config["limits"]["settle_seconds"] = 0.3
            world.config["sandbox"] = sandbox
            database = Database(f"sqlite:///{world.environment['HUSHFIX_HOME']}/hushfix.db")
            try:
                yield Office(world, repo, Records(database))
            except asyncio.CancelledError:
                # Ctrl-C reaches the service too, and a second signal would cut its cleaning up short.
                with suppress(TimeoutError):
                    await asyncio.wait_for(world.until_ended(), _OWN_SHUTDOWN_SECONDS)
                raise
            finally:
                await database.close()


def run_until_signalled(demo: Coroutine[None, None, None]) -> int:
    """Returns the exit status. The first signal ends the demo; later ones do not disturb its cleaning up."""

    async def main() -> int:
        task, received = asyncio.create_task(demo), list[int]()

        def end(number: int) -> None:
            if not received:
                received.append(number)
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, end, number)
        await asyncio.wait([task])
        if received:
            # Whatever else the signal broke, such as a git that it also reached, is no news.
            await asyncio.gather(task, return_exceptions=True)
            return 128 + received[0]
        await task
        return os.EX_OK

    return asyncio.run(main())
