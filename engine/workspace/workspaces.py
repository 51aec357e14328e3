"""Workspaces: a copy of a repository's cached `setup`, moved to the commit that is wanted."""

import asyncio
import hashlib
import re
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import structlog

from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.forge import Forge
from engine.domain.machine import Machine, Sandbox
from engine.domain.network import NO_NETWORK, Network
from engine.domain.policy import Git, Repo
from engine.workspace.commands import Output, run, script
from engine.workspace.mirror import Mirror

log = structlog.get_logger()

_SETUP = "setup-"
_MAX_CHANGE_BYTES = 25 * 2**20
_UNUSED_SETUP_SECONDS = 86400

_CHECK_OUT = """set -e
if [ ! -d .git ]; then
  git init -q
  # A copy has new inodes and ctimes. Were git to mind those, it would write every file of it again.
  git config core.checkStat minimal
  git config core.trustctime false
fi
git index-pack --stdin >/dev/null
git checkout -q -f -B "$2" "$1"
"""
# What setup left behind is no part of any change.
_HIDE_SETUP_FILES = r"""set -e -o pipefail
git checkout -q -f
mkdir -p .git/info
printf '%s\n' __pycache__/ .pytest_cache/ node_modules/ >>.git/info/exclude
made=$(git -c core.quotePath=false ls-files --others --directory --exclude-standard | sed 's/[][*?\\]/\\&/g; s|^|/|')
printf '%s\n' "$made" >>.git/info/exclude
"""
# The files as they are now, whatever was done to branches and the index: a tree's id, then a pack.
_SNAPSHOT = """set -e
scratch=$(mktemp -d)
exec 2>"$scratch/errors"
trap '[ $? = 0 ] || cat "$scratch/errors"; rm -rf "$scratch"' EXIT
cp -p .git/index "$scratch/index"
export GIT_INDEX_FILE=$scratch/index
git read-tree --reset "$2"
git add -A
tree=$(git write-tree)
commit=$(git commit-tree "$tree" -p "$1" -m snapshot </dev/null)
echo "$tree"
printf '%s\n^%s\n' "$commit" "$1" | git pack-objects --revs --stdout -q
"""


class EnvironmentFailed(Exception):
    """The repository's own commands do not work, which no Worker can mend."""

    def __init__(self, summary: str, output: str) -> None:
        super().__init__(summary)
        self.output = output


@dataclass(frozen=True)
class Checkout:
    """One base commit of a repository, ready to be worked on."""

    mirror: Mirror
    repo: Repo
    base: str
    files: dict[str, str]
    trusted_files: dict[str, str]
    """The files of the commit that `setup` goes by. Unlike a pull request's, the team has accepted them."""
    setup: str
    """The workspace that holds the result of `setup`. Its name ends with the commit that it was made at."""


class Workspaces:
    def __init__(self, machine: Machine, forge: Forge, folder: Path, git: Git, command_seconds: float) -> None:
        self._machine = machine
        self._forge = forge
        self._folder = folder
        self._git = git
        self._seconds = command_seconds
        self._mirrors: dict[str, Mirror] = {}
        self._setting_up: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._setup_used_at: dict[str, float] = {}

    def mirror(self, name: str) -> Mirror:
        if name not in self._mirrors:
            self._mirrors[name] = Mirror(self._folder / f"{name}.git", name, self._forge, self._git)
        return self._mirrors[name]

    async def prepare(self, name: str, repo: Repo, base: str, trusted: str) -> Checkout:
        """Runs `setup` on `trusted`, unless it has run with the same command, toolchain and dependency lists."""
        mirror = self.mirror(name)
        files = await mirror.files(base)
        trusted_files = files if trusted == base else await mirror.files(trusted)
        inputs = [blob for path, blob in trusted_files.items() if paths.is_input_of_setup(path, repo)]
        family = f"{_SETUP}{_digest(name)}-"
        prefix = f"{family}{_digest(repo.setup, await self._machine.toolchain(), *inputs)}-"
        async with self._setting_up[prefix]:
            existing = [found for found in await self._machine.workspaces() if found.startswith(family)]
            setup = next((found for found in existing if found.startswith(prefix)), None)
            if setup is None:
                setup = prefix + trusted
                await self._run_setup(mirror, repo, trusted, setup)
                for old in existing:
                    if self._setup_used_at.get(old, 0) < time.time() - _UNUSED_SETUP_SECONDS:
                        await self._machine.remove(old)
            self._setup_used_at[setup] = time.time()
        return Checkout(mirror, repo, base, files, trusted_files, setup)

    async def _run_setup(self, mirror: Mirror, repo: Repo, base: str, setup: str) -> None:
        log.info("Running setup", repo=mirror.repo)
        scratch = new_name("scratch")
        try:
            async with self.open(scratch, network=Network(setup=True)) as sandbox:
                await self._check_out(sandbox, mirror, base, None, "base")
                for command in (repo.setup, _HIDE_SETUP_FILES):
                    finished = await run(sandbox, script(command), self._seconds)
                    if finished.status != 0:
                        raise EnvironmentFailed(f"`setup` of {mirror.repo} {finished.ending}.", finished.tail(8000))
            # A copy appears whole or not at all, so a failed or interrupted setup never looks ready.
            await self._machine.seal(scratch, setup)
        finally:
            await self._machine.remove(scratch)

    @asynccontextmanager
    async def open(
        self, workspace: str, *, copy_of: str | None = None, network: Network = NO_NETWORK
    ) -> AsyncIterator[Sandbox]:
        sandbox = await self._machine.open(workspace, copy_of=copy_of, network=network)
        try:
            yield sandbox
        finally:
            await sandbox.close()

    @asynccontextmanager
    async def scratch(self, checkout: Checkout, commit: str, network: Network) -> AsyncIterator[Sandbox]:
        """A clean sandbox at `commit`, of which nothing is kept."""
        workspace = new_name("proof")
        try:
            async with self.create(workspace, checkout, commit, "proof", network) as sandbox:
                yield sandbox
        finally:
            await self.remove(workspace)

    @asynccontextmanager
    async def create(
        self, workspace: str, checkout: Checkout, commit: str, branch: str, network: Network
    ) -> AsyncIterator[Sandbox]:
        have = checkout.setup.rpartition("-")[2]
        async with self.open(workspace, copy_of=checkout.setup, network=network) as sandbox:
            known = have == checkout.base or await checkout.mirror.has(have)
            await self._check_out(sandbox, checkout.mirror, commit, have if known else None, branch)
            yield sandbox

    async def _check_out(self, sandbox: Sandbox, mirror: Mirror, commit: str, have: str | None, branch: str) -> None:
        pack = mirror.stream_pack(commit, have)
        finished = await run(sandbox, script(_CHECK_OUT, commit, branch), self._seconds, pack)
        if finished.status != 0:
            raise EnvironmentFailed(f"Checking out {mirror.repo} in a sandbox {finished.ending}.", finished.tail())

    async def snapshot(self, sandbox: Sandbox, checkout: Checkout, start: str) -> str:
        """Take a sandbox's files into the mirror, and return their tree. `start` is the commit that it was given."""
        output = Output(kept=_MAX_CHANGE_BYTES)
        finished = await run(sandbox, script(_SNAPSHOT, checkout.base, start), self._seconds, output=output)
        if output.size > _MAX_CHANGE_BYTES:
            raise Refused(f"The change is over {_MAX_CHANGE_BYTES >> 20} MB. Delete what you generated.")
        tree, _, pack = output.data.partition(b"\n")
        if finished.status != 0 or not re.fullmatch(rb"[0-9a-f]{40}", tree):
            raise Refused(f"git cannot read the workspace: {finished.tail(500)}")
        await checkout.mirror.take(pack)
        return tree.decode()

    async def exists(self, workspace: str) -> bool:
        return workspace in await self._machine.workspaces()

    async def remove(self, workspace: str) -> None:
        await self._machine.remove(workspace)

    async def remove_leftovers(self, in_use: Collection[str]) -> None:
        """At the start: delete what a killed service left half made."""
        for workspace in await self._machine.workspaces():
            if not workspace.startswith(_SETUP) and workspace not in in_use:
                await self._machine.remove(workspace)


def new_name(purpose: str) -> str:
    return f"{purpose}-{secrets.token_hex(6)}"


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]
