"""Workspaces: a copy of a repository's cached `setup`, moved to the commit that is wanted."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from engine.domain import paths
from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import Forge
from engine.domain.machine import Offline, Sandbox
from engine.domain.network import NO_NETWORK, Network
from engine.domain.policy import Git, Repo
from engine.workspace import checkouts, stored_elsewhere
from engine.workspace.checkouts import Checkout, EnvironmentFailed
from engine.workspace.commands import run, script
from engine.workspace.fleet import Fleet
from engine.workspace.mirror import Mirror
from engine.workspace.names import Warm, digest, new_name, warm_among

log = structlog.get_logger()

_MANY_FILES = 1000
# What setup left behind is no part of any change.
_HIDE_SETUP_FILES = r"""set -e -o pipefail
git checkout -q -f -B base "$1"
mkdir -p .git/info
printf '%s\n' __pycache__/ .pytest_cache/ node_modules/ >>.git/info/exclude
made=$(git -c core.quotePath=false ls-files --others --directory --exclude-standard | sed 's/[][*?\\]/\\&/g; s|^|/|')
printf '%s\n' "$made" >>.git/info/exclude
"""


class Workspaces:
    def __init__(self, fleet: Fleet, forge: Forge, folder: Path, git: Git, command_seconds: float) -> None:
        self.fleet = fleet
        self.in_use = Counter[str]()
        """Open, or about to be opened or copied."""
        self.used_at: dict[tuple[str, str], float] = {}
        """By Machine and `Checkout.setup`: when a Ticket last needed it."""
        self._turns = WeakValueDictionary[int, asyncio.Lock]()
        self._forge = forge
        self._folder = folder
        self._git = git
        self._seconds = command_seconds
        self._mirrors: dict[str, Mirror] = {}
        self._paths: defaultdict[str, tuple[dict[str, str], set[str]]] = defaultdict(lambda: ({}, set()))
        self._setting_up: dict[tuple[str, str], asyncio.Task[Warm]] = {}

    def mirror(self, name: str) -> Mirror:
        if name not in self._mirrors:
            self._mirrors[name] = Mirror(self._folder / f"{name}.git", name, self._forge, self._git)
        return self._mirrors[name]

    def turn_of(self, ticket_id: int) -> asyncio.Lock:
        """Held by whoever has that Ticket's workspace."""
        return self._turns.setdefault(ticket_id, asyncio.Lock())

    async def describe(self, name: str, repo: Repo, base: str, trusted: str) -> Checkout:
        mirror = self.mirror(name)
        return Checkout(mirror, repo, base, await mirror.files(base), trusted, await mirror.files(trusted))

    async def on(self, checkout: Checkout, machine: str) -> Checkout:
        repo, name = checkout.repo, checkout.mirror.repo
        inputs = await self._inputs_of_setup(checkout)
        toolchain = await self.fleet.machine(machine).toolchain(repo.image)
        setup = digest(name, repo.setup, *repo.setup_services, toolchain, *inputs)
        return replace(checkout, machine=machine, setup=setup)

    async def _inputs_of_setup(self, checkout: Checkout) -> list[str]:
        files, submodules = checkout.trusted_files, await checkout.mirror.submodules(checkout.trusted)
        judged, inputs = self._paths[checkout.mirror.repo]
        if judged.keys() != files.keys():  # Matching all of a large repository's paths takes tens of milliseconds.
            new = {path for path in files.keys() - judged if paths.is_input_of_setup(path, checkout.repo)}
            inputs = new | (inputs & files.keys())
        self._paths[checkout.mirror.repo] = files, inputs
        return [f"{path} {files[path]}" for path in sorted({*inputs, *submodules})]

    async def place(self, checkout: Checkout, machines: Sequence[str]) -> Checkout:
        """On one that is warm, and of those on the least busy."""
        if len(machines) == 1:
            return await self.on(checkout, machines[0])
        fitting: list[tuple[bool, Checkout]] = []
        trouble: Exception = Offline(f"No Machine that may hold {checkout.mirror.repo} is connected.")
        for machine in machines:
            try:
                placed = await self.on(checkout, machine)
                fitting.append((await self.find_warm(placed) is None, placed))
            except (Refused, Unavailable) as error:
                trouble = error
        if not fitting:
            raise trouble
        return min(fitting, key=lambda found: (found[0], self.fleet.load[found[1].machine]))[1]

    async def find_warm(self, checkout: Checkout) -> Warm | None:
        found = warm_among(await self.fleet.machine(checkout.machine).workspaces())
        return next((warm for warm in found if warm.setup == checkout.setup), None)

    async def set_up(self, checkout: Checkout) -> Warm:
        """All who need it meanwhile share one run, which goes on if they leave."""
        key = checkout.machine, checkout.setup
        if key not in self._setting_up:
            task = self._setting_up[key] = asyncio.create_task(self._run_setup(checkout))
            task.add_done_callback(lambda _: (self._setting_up.pop(key), task.cancelled() or task.exception()))
        return await asyncio.shield(self._setting_up[key])

    async def _run_setup(self, checkout: Checkout) -> Warm:
        mirror, repo, scratch = checkout.mirror, checkout.repo, new_name("scratch")
        log.info("Running setup", repo=mirror.repo, machine=checkout.machine)
        network = Network(setup=True, services=repo.setup_services)
        async with self._removing(checkout.machine, scratch):
            async with self.open(checkout.machine, scratch, repo.image, network) as sandbox:
                await checkouts.check_out(sandbox, mirror, checkout.trusted, "base")
                checked_out_at = time.monotonic()
                await self._step_of_setup(sandbox, checkout, script(repo.setup))
                # In every copy, git would read each file that is from the same second as its index.
                if len(checkout.trusted_files) > _MANY_FILES:
                    await asyncio.sleep(checked_out_at + 1.1 - time.monotonic())
                await self._step_of_setup(sandbox, checkout, script(_HIDE_SETUP_FILES, checkout.trusted))
            # It gets this name only now, so a failed or interrupted setup never looks ready.
            warm = Warm(digest(mirror.repo), checkout.setup, int(time.time()), checkout.trusted)
            await self.fleet.machine(checkout.machine).seal(scratch, warm.name)
        log.info("Workspace is warm", repo=mirror.repo, machine=checkout.machine)
        return warm

    async def _step_of_setup(self, sandbox: Sandbox, checkout: Checkout, command: Sequence[str]) -> None:
        finished = await run(sandbox, command, self._seconds)
        if finished.status != 0:
            output = f"{finished.tail(8000)}\n\n{await stored_elsewhere.describe(checkout)}".strip()
            raise EnvironmentFailed(f"`setup` of {checkout.mirror.repo} {finished.ending}.", output)

    @asynccontextmanager
    async def open(
        self, machine: str, workspace: str, image: str | None, network: Network = NO_NETWORK, copy_of: str | None = None
    ) -> AsyncIterator[Sandbox]:
        with _counted(self.in_use, workspace), _counted(self.fleet.load, machine):
            sandbox = await self.fleet.machine(machine).open(workspace, copy_of=copy_of, image=image, network=network)
            try:
                yield sandbox
            finally:
                await sandbox.close()

    @asynccontextmanager
    async def create(
        self, workspace: str, checkout: Checkout, commit: str, branch: str, network: Network
    ) -> AsyncIterator[Sandbox]:
        self.used_at[checkout.machine, checkout.setup] = time.time()
        warm = await self.find_warm(checkout) or await self.set_up(checkout)
        with _counted(self.in_use, warm.name):
            async with self.open(checkout.machine, workspace, checkout.repo.image, network, warm.name) as sandbox:
                await checkouts.check_out(sandbox, checkout.mirror, commit, branch, warm.commit)
                yield sandbox

    @asynccontextmanager
    async def scratch(self, checkout: Checkout, commit: str, network: Network) -> AsyncIterator[Sandbox]:
        """A clean sandbox at `commit`, of which nothing is kept."""
        workspace = new_name("proof")
        async with (
            self._removing(checkout.machine, workspace),
            self.create(workspace, checkout, commit, "proof", network) as sandbox,
        ):
            yield sandbox

    @asynccontextmanager
    async def _removing(self, machine: str, workspace: str) -> AsyncIterator[None]:
        with _counted(self.in_use, workspace):
            try:
                yield
            finally:
                await self.remove(machine, workspace)

    async def remove(self, machine: str, workspace: str) -> None:
        """What cannot be removed now is found by a later clean-up."""
        with suppress(Unavailable):
            await self.fleet.machine(machine).remove(workspace)

    async def close(self) -> None:
        tasks = list(self._setting_up.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@contextmanager
def _counted(counter: Counter[str], name: str) -> Iterator[None]:
    counter[name] += 1
    try:
        yield
    finally:
        counter[name] -= 1
        if not counter[name]:
            del counter[name]
