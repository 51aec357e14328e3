"""The Machine port, written once for every kind of sandbox."""

import asyncio
import hashlib
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from engine.domain.errors import Refused, Unavailable
from engine.domain.machine import HOME, WORKSPACE, Disk, Sandbox
from engine.domain.network import NO_NETWORK, Network
from integrations.machines.egress import Egress
from integrations.machines.environment import BUNDLE, own_environment
from integrations.machines.folders import make_writable, unused_name
from integrations.machines.launcher import Launcher, Link, Mount, Plan
from integrations.machines.launches import Launches
from integrations.machines.sandbox import SupervisedSandbox
from integrations.machines.settings import MachineSettings
from integrations.machines.shared import write_bundle, write_shared
from integrations.machines.workspaces import PARTS, Workspaces

log = structlog.get_logger()

LONGEST_ANSWER = 2**22
MOST_LAYERS = 8

TRIAL = """
for tool in git python3 cp; do command -v $tool >/dev/null || { echo "it has no $tool"; exit 1; }; done
touch written || exit
uname -m; cat /etc/os-release; python3 --version; node --version
true
"""
RENAME_TRIAL = "mv before after && test -d after/inside || exit"
SYSTEM_CERTIFICATES = "cat /etc/ssl/certs/ca-certificates.crt || cat /etc/pki/tls/certs/ca-bundle.crt || true"
FLATTEN = f"cp -a {WORKSPACE}/. /flat/workspace && cp -a {HOME}/. /flat/home"

Mounts = AbstractAsyncContextManager[Sequence[Mount]]


@dataclass(frozen=True, slots=True)
class Toolchain:
    launcher: Launcher
    shared: tuple[Mount, ...]
    name: str = ""
    image: str | None = None
    """As a repository named it."""


class LocalMachine:
    def __init__(self, launcher: Launcher, settings: MachineSettings, root: Path, run: Path, egress: Egress) -> None:
        self.kind = launcher.kind
        self.overlays = False
        """Whether new copies are overlays."""
        self._egress = egress
        self._launcher = launcher
        self._settings = settings
        self._run = run
        self._workspaces = Workspaces(root, run)
        self._launches = Launches()
        self._toolchains: dict[str | None, Toolchain] = {}
        self._shared: dict[str, tuple[Mount, ...]] = {}
        """By the launcher's identity, since an image that is refused is tried again and again."""
        self._trying: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def try_out(self) -> None:
        """Run a real sandbox, on an overlay if that works, and learn its toolchain from it."""
        if self._settings.overlay and self._launcher.may_overlay:
            try:
                self._toolchains[None] = await self._try(self._launcher, on_overlay=True)
                self.overlays = True
                return
            except Unavailable as error:
                log.info("workspaces will be copied file by file", reason=str(error))
        try:
            self._toolchains[None] = await self._try(self._launcher)
        except Unavailable as error:
            raise Unavailable(f"{str(error).rstrip('.')}. {self._launcher.advice}") from error

    async def toolchain(self, image: str | None = None) -> str:
        return (await self._toolchain(image)).name

    async def open(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None, network: Network = NO_NETWORK
    ) -> Sandbox:
        return await self._supervise(await self.attach(workspace, copy_of=copy_of, image=image), network)

    async def attach(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None
    ) -> AbstractAsyncContextManager[Link]:
        """Prepare a workspace. It is open while the result is entered, which may raise OSError or `Unavailable`."""
        folder = self._workspaces.folder(workspace)
        original = None if copy_of is None else self._workspaces.folder(copy_of)
        toolchain = await self._toolchain(image)
        with failing_as_unavailable(f"Workspace {workspace} could not be opened"):
            if original and not folder.exists():
                await self._workspaces.copy(original, folder, self.overlays)
            folder.mkdir(exist_ok=True)
        return self._launch(toolchain, self._workspaces.opened(folder))

    def attach_folder(self, mounts: Sequence[Mount]) -> AbstractAsyncContextManager[Link]:
        """A sandbox on a person's own folders, with a HOME that is thrown away."""
        return self._launch(self._toolchains[None], self._with_empty_home(mounts), pins_mounts=True)

    async def seal(self, workspace: str, name: str) -> None:
        folder, sealed = self._workspaces.folder(workspace), self._workspaces.folder(name)
        with failing_as_unavailable(f"Workspace {workspace} could not be sealed"):
            if len(self._workspaces.layers_under(folder)) < MOST_LAYERS:
                self._workspaces.seal(folder, sealed)
            else:
                await self._seal_flat(folder, sealed)
            if not self.overlays:
                self._workspaces.make_spare(sealed)

    async def workspaces(self) -> list[str]:
        with failing_as_unavailable("The workspaces could not be listed"):
            return self._workspaces.names()

    async def remove(self, workspace: str) -> None:
        with failing_as_unavailable(f"Workspace {workspace} could not be removed"):
            self._workspaces.remove(self._workspaces.folder(workspace))

    async def disk(self) -> Disk:
        with failing_as_unavailable("The workspaces could not be measured"):
            used, budget = await self._workspaces.used(), int(self._settings.budget_gb * 2**30)
            if used > budget and not self.overlays:  # The cheapest thing to lose.
                await self._workspaces.drop_spares()
                used = await self._workspaces.used()
            return Disk(used, budget)

    async def close(self) -> None:
        await self._launches.close()
        await self._workspaces.close()

    async def _seal_flat(self, folder: Path, sealed: Path) -> None:
        """Or copies of copies would pile up layers for ever. Only a sandbox sees them merged."""
        with self._workspaces.draft() as flat:
            targets = [Mount(make_writable(flat / part), f"/flat/{part}", writable=True) for part in PARTS]
            async with self._workspaces.opened(folder) as mounts:
                await self._run_script(FLATTEN, self._toolchains[None], *mounts, *targets)
            self._workspaces.seal(flat, sealed)
        self._workspaces.remove(folder)

    async def _toolchain(self, image: str | None) -> Toolchain:
        async with self._trying[image]:
            if image is not None and image not in self._toolchains:
                with failing_as_unavailable(f"The image {image} could not be tried"):
                    self._toolchains[image] = await self._try_image(image)
        return self._toolchains[image]

    async def _try_image(self, image: str) -> Toolchain:
        launcher = await self._launcher.with_image(image)
        try:
            return replace(await self._try(launcher), image=image)
        except Unavailable as error:
            await self._try(self._launcher)  # fails too if the image is not at fault
            raise Refused(
                f"The image {image} cannot be used. {str(error).rstrip('.')}. "
                "It needs bash, git, coreutils and python3 (3.8 or newer), usable by any user."
            ) from error

    async def _try(self, launcher: Launcher, on_overlay: bool = False) -> Toolchain:
        if launcher.identity not in self._shared:
            self._shared[launcher.identity] = write_shared(unused_name(self._run), launcher.user)
        untried = Toolchain(launcher, self._shared[launcher.identity])
        bundle = untried.shared[0].source / BUNDLE
        with self._workspaces.draft() as folder:
            workspace, home = self._workspaces.mounts(folder)
            script, mount = TRIAL, workspace
            if on_overlay:
                for inner in ("lower", "lower/before", "lower/before/inside"):
                    make_writable(folder / inner)
                script, mount = RENAME_TRIAL + TRIAL, workspace._replace(lowers=(folder / "lower",))
            versions = await self._run_script(script, untried, mount, home)
            if not os.path.lexists(workspace.source / "written"):
                raise Unavailable("The sandbox does not share this host's folders.")
            if on_overlay and (workspace.source / "after" / "inside").exists():  # mv had to copy it
                raise Unavailable("A folder in an overlay cannot be renamed.")
            if self._settings.certificates and not bundle.exists():
                system = await self._run_script(SYSTEM_CERTIFICATES, untried, workspace, home)
                write_bundle(bundle, system, self._settings.certificates)
        digest = hashlib.sha256(f"{launcher.identity} {launcher.user}".encode() + versions)
        return Toolchain(launcher, untried.shared, f"{self.kind}-{digest.hexdigest()[:12]}")

    @asynccontextmanager
    async def _with_empty_home(self, mounts: Sequence[Mount]) -> AsyncIterator[Sequence[Mount]]:
        for mount in mounts:
            if mount.source.is_symlink():  # an earlier command may have made it, to be shown what it points to
                raise Unavailable(f"{mount.target} is a symbolic link, and is not followed.")
        with self._workspaces.draft() as home:
            yield Mount(make_writable(home), HOME, writable=True), *mounts

    def _launch(
        self, toolchain: Toolchain, mounts: Mounts, pins_mounts: bool = False
    ) -> AbstractAsyncContextManager[Link]:
        @asynccontextmanager
        async def launch() -> AsyncIterator[Link]:
            async with mounts as own:
                plan = Plan((*toolchain.shared, *own), own_environment(self._settings), pins_mounts)
                try:
                    async with toolchain.launcher.launch(plan) as link:
                        yield link
                except Unavailable:
                    if toolchain.image:  # it may have been pruned, so the next call looks for it again
                        self._toolchains.pop(toolchain.image, None)
                    raise

        return self._launches.track(launch())

    async def _supervise(self, launch: AbstractAsyncContextManager[Link], network: Network) -> SupervisedSandbox:
        sandbox = SupervisedSandbox(launch, self._egress, network)
        await sandbox.started()
        return sandbox

    async def _run_script(self, script: str, toolchain: Toolchain, *mounts: Mount) -> bytes:
        output = bytearray()
        sandbox = await self._supervise(self._launch(toolchain, nullcontext(mounts)), NO_NETWORK)
        try:
            status = await sandbox.exec(
                ["bash", "-c", script], lambda data: output.extend(data[: LONGEST_ANSWER - len(output)])
            )
        finally:
            await sandbox.close()
        if status:
            raise Unavailable(f"The sandbox failed: {output[-500:].decode(errors='replace').strip()}")
        return bytes(output)


@contextmanager
def failing_as_unavailable(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"{what}: {error}") from error
