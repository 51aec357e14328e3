"""The Machine port, written once for every kind of sandbox."""

import asyncio
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path

from engine.domain.errors import Unavailable
from engine.domain.machine import HOME, WORKSPACE, Disk, Sandbox
from engine.domain.network import NO_NETWORK, Network
from integrations.machines.egress import Egress
from integrations.machines.environment import BUNDLE, own_environment
from integrations.machines.folders import delete_tree, make_writable, run_tool, unused_name
from integrations.machines.launcher import Launcher, Link, Mount, Plan
from integrations.machines.launches import Launches
from integrations.machines.sandbox import SupervisedSandbox
from integrations.machines.settings import MachineSettings
from integrations.machines.shared import write_bundle, write_shared

NAME = re.compile(r"[a-z0-9-]{1,200}")
PARTS = {"workspace": WORKSPACE, "home": HOME}
LONGEST_ANSWER = 2**22

TRIAL = """
for tool in git python3 cp; do command -v $tool >/dev/null || { echo "it has no $tool"; exit 1; }; done
touch written || exit
uname -m; cat /etc/os-release; python3 --version; node --version
true
"""
SYSTEM_CERTIFICATES = "cat /etc/ssl/certs/ca-certificates.crt || cat /etc/pki/tls/certs/ca-bundle.crt || true"
COPY = f"cp -a /original/workspace/. {WORKSPACE} && cp -a /original/home/. {HOME}"


class LocalMachine:
    def __init__(
        self, launcher: Launcher, settings: MachineSettings, workspaces: Path, run: Path, egress: Egress
    ) -> None:
        self.kind = launcher.kind
        self._toolchain = ""
        self._egress = egress
        self._launcher = launcher
        self._settings = settings
        self._workspaces = workspaces
        self._run = run
        self._shared = write_shared(run / "shared", launcher.user)
        self._launches = Launches()
        self._open: Counter[Path] = Counter()
        self._copies: defaultdict[Path, set[asyncio.Event]] = defaultdict(set)
        workspaces.mkdir(exist_ok=True)

    async def try_out(self) -> None:
        """Run a real sandbox, and learn its toolchain from it."""
        async with self._scratch() as folder:
            try:
                versions = await self._run_script(TRIAL, folder)
                if not (folder / "workspace" / "written").exists():
                    raise Unavailable("The sandbox does not share this host's folders.")
            except Unavailable as error:
                raise Unavailable(f"{str(error).rstrip('.')}. {self._launcher.advice}") from error
            if self._settings.certificates:
                system = await self._run_script(SYSTEM_CERTIFICATES, folder)
                write_bundle(self._run / "shared" / BUNDLE, system, self._settings.certificates)
        digest = hashlib.sha256(f"{self._launcher.identity} {self._launcher.user}".encode() + versions)
        self._toolchain = f"{self.kind}-{digest.hexdigest()[:12]}"

    async def toolchain(self, image: str | None = None) -> str:
        return self._toolchain

    async def seal(self, workspace: str, name: str) -> None:
        with failing_as_unavailable(f"Workspace {workspace} could not be sealed"):
            self._folder(workspace).rename(self._folder(name))

    async def open(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None, network: Network = NO_NETWORK
    ) -> Sandbox:
        return await self._supervise(await self.attach(workspace, copy_of=copy_of, image=image), network)

    async def attach(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None
    ) -> AbstractAsyncContextManager[Link]:
        """Prepare a workspace. It is open while the result is entered, which may raise OSError or `Unavailable`."""
        folder = self._folder(workspace)
        original = None if copy_of is None else self._folder(copy_of)
        with failing_as_unavailable(f"Workspace {workspace} could not be opened"):
            if original and not folder.exists():
                await self._copy(original, folder)
            while folder in self._copies:
                await next(iter(self._copies[folder])).wait()
            return self._launches.track(self._launch(folder))

    def attach_folder(self, mounts: Sequence[Mount]) -> AbstractAsyncContextManager[Link]:
        """A sandbox on a person's own folders, with a HOME that is thrown away."""
        return self._launches.track(self._launch_on(mounts))

    async def disk(self) -> Disk:
        sizes = await asyncio.to_thread(lambda: [path.lstat().st_size for path in self._workspaces.rglob("*")])
        return Disk(sum(sizes), self._settings.budget_gb * 2**30)

    async def workspaces(self) -> list[str]:
        with failing_as_unavailable("The workspaces could not be listed"):
            return sorted(folder.name for folder in self._workspaces.iterdir() if NAME.fullmatch(folder.name))

    async def remove(self, workspace: str) -> None:
        folder = self._folder(workspace)
        while folder in self._copies:
            await next(iter(self._copies[folder])).wait()
        if self._is_open(folder):
            raise Unavailable(f"Workspace {workspace} is open in a sandbox.")
        if folder.exists():
            with failing_as_unavailable(f"Workspace {workspace} could not be removed"):
                doomed = folder.rename(unused_name(self._run))
            await delete_tree(doomed)

    async def close(self) -> None:
        await self._launches.close()

    def _folder(self, workspace: str) -> Path:
        if not NAME.fullmatch(workspace):
            raise ValueError(f"A workspace's name is 1 to 200 of a-z, 0-9 and '-', unlike {workspace!r}.")
        return self._workspaces / workspace

    def _is_open(self, folder: Path) -> bool:
        return self._open[folder] > 0

    @asynccontextmanager
    async def _launch(self, folder: Path, *extra: Mount) -> AsyncIterator[Link]:
        own = (Mount(make_writable(folder / part), target, writable=True) for part, target in PARTS.items())
        self._open[folder] += 1
        try:
            async with self._launcher.launch(self._plan(*own, *extra)) as link:
                yield link
        finally:
            self._open[folder] -= 1

    @asynccontextmanager
    async def _launch_on(self, mounts: Sequence[Mount]) -> AsyncIterator[Link]:
        async with self._scratch() as home:
            plan = self._plan(Mount(make_writable(home), HOME, writable=True), *mounts)
            async with self._launcher.launch(plan) as link:
                yield link

    def _plan(self, *mounts: Mount) -> Plan:
        return Plan((*self._shared, *mounts), own_environment(self._settings))

    async def _supervise(self, launch: AbstractAsyncContextManager[Link], network: Network) -> SupervisedSandbox:
        sandbox = SupervisedSandbox(launch, self._egress, network)
        await sandbox.started()
        return sandbox

    async def _run_script(self, script: str, folder: Path, *extra: Mount) -> bytes:
        output = bytearray()
        sandbox = await self._supervise(self._launches.track(self._launch(folder, *extra)), NO_NETWORK)
        try:
            status = await sandbox.exec(
                ["bash", "-c", script], lambda data: output.extend(data[: LONGEST_ANSWER - len(output)])
            )
        finally:
            await sandbox.close()
        if status:
            raise Unavailable(f"The sandbox failed: {output[-500:].decode(errors='replace').strip()}")
        return bytes(output)

    async def _copy(self, original: Path, folder: Path) -> None:
        if not original.exists():
            raise Unavailable(f"There is no workspace {original.name} to copy.")
        async with self._scratch() as draft:
            with self._copying(original):
                if self._is_open(original):
                    # A running command could swap a folder for a symlink under the host's `cp`.
                    parts = (Mount(original / part, f"/original/{part}") for part in PARTS)
                    await self._run_script(COPY, draft, *parts)
                else:
                    await run_tool("cp", "-a", original, draft)
            if not folder.exists():
                draft.rename(folder)

    @contextmanager
    def _copying(self, original: Path) -> Iterator[None]:
        """Until it ends, no sandbox opens on `original`, and it is not removed."""
        finished = asyncio.Event()
        self._copies[original].add(finished)
        try:
            yield
        finally:
            finished.set()
            self._copies[original].remove(finished)
            if not self._copies[original]:
                del self._copies[original]

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        folder = unused_name(self._run)
        try:
            yield folder
        finally:
            if folder.exists():
                await delete_tree(folder)


@contextmanager
def failing_as_unavailable(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{what}: {error}") from error
