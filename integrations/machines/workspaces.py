"""Workspaces on disk. Commands write only inside the PARTS, so all else here can be trusted.

workspaces/<name>/{workspace,home}   a workspace; with a `base` link beside them, only its changes to that layer
workspaces/<name> -> ../layers/<id>  a sealed one
layers/<id>/                         laid out like a workspace; never changes, and lasts while anything links to it
spares/<id>/                         where there are no overlays: a copy of that layer, made ahead of its use
running/<run>                        the host's boot id, until that process has ended cleanly
"""

import asyncio
import fcntl
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from engine.domain.errors import Unavailable
from engine.domain.machine import HOME, WORKSPACE
from integrations.machines.folders import Trash, copy_tree, lock, make_writable, measure_tree, unused_name
from integrations.machines.launcher import Mount

NAME = re.compile(r"[a-z0-9-]{1,200}")
PARTS = {"workspace": WORKSPACE, "home": HOME}
BASE = "base"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
CLOSING_SECONDS = 15


class Workspaces:
    def __init__(self, root: Path, run: Path) -> None:
        self._named = root / "workspaces"
        self._layers = root / "layers"
        self._spares = root / "spares"
        self._sparing: dict[Path, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._run = run
        self._mark = root / "running" / run.name
        self._trash = Trash(run)
        self._being_copied: Counter[Path] = Counter()
        self._sizes: dict[Path, asyncio.Task[int]] = {}
        self._open: set[Path] = set()
        for folder in (self._named, self._layers, self._spares, self._mark.parent):
            folder.mkdir(exist_ok=True)
        if BOOT_ID.exists():
            self._mark_as_running()

    def _mark_as_running(self) -> None:
        """Nothing here is synced to disk, so after a power cut any file may be damaged, and would look whole."""
        boot, marks = BOOT_ID.read_text().strip(), list(self._mark.parent.iterdir())
        if any(mark.read_text() not in (boot, "") for mark in marks):
            for entry in list(self._named.iterdir()):
                self.remove(entry)
        with self._mark.open("w") as file:
            file.write(boot)
            file.flush()
            os.fsync(file.fileno())
        for mark in marks:
            if not self._run.with_name(mark.name).exists():
                mark.unlink(missing_ok=True)

    def folder(self, name: str) -> Path:
        if not NAME.fullmatch(name):
            raise ValueError(f"A workspace's name is 1 to 200 of a-z, 0-9 and '-', unlike {name!r}.")
        return self._named / name

    def names(self) -> list[str]:
        return sorted(entry.name for entry in self._named.iterdir() if NAME.fullmatch(entry.name) and entry.exists())

    def layers_under(self, folder: Path) -> list[Path]:
        """The topmost first."""
        if not (folder / BASE).is_symlink():
            return []
        layer = self._layer(folder / BASE)
        return [layer, *self.layers_under(layer)]

    def mounts(self, folder: Path) -> list[Mount]:
        layers = self.layers_under(folder)
        return [
            Mount(make_writable(folder / part), target, True, tuple(layer / part for layer in layers))
            for part, target in PARTS.items()
        ]

    @asynccontextmanager
    async def opened(self, folder: Path) -> AsyncIterator[list[Mount]]:
        """For one sandbox at a time, across processes too: an overlay breaks if its upper folder is mounted twice."""
        with ExitStack() as held:
            deadline = asyncio.get_running_loop().time() + CLOSING_SECONDS
            while True:
                if folder.is_symlink() or not folder.exists():
                    raise Unavailable(f"Workspace {folder.name} is sealed or removed.")
                with ExitStack() as attempt:
                    if lock(folder, attempt, fcntl.LOCK_NB):
                        held.push(attempt.pop_all())
                        break
                if asyncio.get_running_loop().time() > deadline:
                    raise open_elsewhere(folder)
                await asyncio.sleep(0.02)
            self._open.add(folder)
            held.callback(self._open.remove, folder)
            self._sizes.pop(folder, None)
            yield self.mounts(folder)

    async def copy(self, original: Path, folder: Path, as_overlay: bool) -> None:
        """The copy appears whole or not at all."""
        if not original.exists():
            raise Unavailable(f"There is no workspace {original.name} to copy.")
        if not original.is_symlink():  # earlier releases did not mark the sealed ones
            with closed(original):
                original.symlink_to(self._link_to(original.rename(unused_name(self._layers))))
        layer = self._layer(original)
        with self.draft() as draft:
            if as_overlay or self.layers_under(layer):
                draft.mkdir()
                (draft / BASE).symlink_to(Path("..") / self._link_to(layer))
            else:
                await self._copy_files(layer, draft)
                self.make_spare(original)
            if not folder.exists():
                draft.rename(folder)

    async def _copy_files(self, layer: Path, draft: Path) -> None:
        with self._copying(layer):
            if under_way := self._sparing.pop(layer, None):
                await asyncio.wait([under_way])
            if (spare := self._spares / layer.name).exists():
                spare.rename(draft)
            else:
                await copy_tree(layer, draft)

    def make_spare(self, sealed: Path) -> None:
        if sealed.is_symlink() and not self.layers_under(layer := self._layer(sealed)) and layer not in self._sparing:
            task = self._sparing[layer] = asyncio.create_task(self._make_spare(layer))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)

    async def _make_spare(self, layer: Path) -> None:
        # If it fails, so will the copy that a caller waits for, and say why.
        with suppress(OSError), self._copying(layer), self.draft() as draft:
            await copy_tree(layer, draft)
            draft.rename(self._spares / layer.name)

    @contextmanager
    def _copying(self, layer: Path) -> Iterator[None]:
        self._being_copied[layer] += 1
        try:
            yield
        finally:
            self._being_copied -= Counter([layer])
            self._sweep()

    def seal(self, folder: Path, sealed: Path) -> None:
        if folder.is_symlink() or sealed.exists():
            raise Unavailable(f"Workspace {folder.name} is sealed already, or the name {sealed.name} is taken.")
        with closed(folder):
            layer = unused_name(self._layers)
            sealed.unlink(missing_ok=True)
            sealed.symlink_to(self._link_to(layer))  # which leads nowhere, and so is no workspace, until the rename
            folder.rename(layer)
        self._sizes.pop(folder, None)

    def remove(self, folder: Path) -> None:
        if folder.is_symlink():
            folder.unlink()
        elif folder.exists():
            with closed(folder):
                self._discard(folder)
        self._sweep()

    async def used(self) -> int:
        """Only what is open, or was since the last call, is measured again."""
        self._sweep()
        total = 0
        for folder in (*self._layers.iterdir(), *self._named.iterdir()):
            if folder in self._open:
                total += await measure_tree(folder)
            elif not folder.is_symlink() and folder.exists():
                if folder not in self._sizes:
                    self._sizes[folder] = asyncio.create_task(measure_tree(folder))
                has_spare = folder in self._sparing or (self._spares / folder.name).exists()
                total += await asyncio.shield(self._sizes[folder]) * (1 + has_spare)
        return total

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """The name for a folder that is deleted afterwards, unless it has been moved."""
        folder = unused_name(self._run)
        try:
            yield folder
        finally:
            self._trash.discard(folder)

    async def drop_spares(self) -> None:
        await self._stop_sparing()
        for spare in list(self._spares.iterdir()):
            self._trash.discard(spare)

    async def _stop_sparing(self) -> None:
        self._sparing.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def close(self) -> None:
        await self._stop_sparing()
        self._mark.unlink(missing_ok=True)
        await self._trash.emptied()

    def _layer(self, link: Path) -> Path:
        return self._layers / link.readlink().name

    def _link_to(self, layer: Path) -> Path:
        """Relative, so that the state folder can be moved."""
        return Path("..", self._layers.name, layer.name)

    def _discard(self, folder: Path) -> None:
        self._trash.discard(folder)
        self._sizes.pop(folder, None)

    def _sweep(self) -> None:
        """Discard the layers that nothing needs."""
        tops = [self._layer(entry) if entry.is_symlink() else entry for entry in self._named.iterdir()]
        needed = {*self._being_copied, *tops, *(layer for top in tops for layer in self.layers_under(top))}
        for layer in set(self._layers.iterdir()) - needed:
            self._discard(layer)
            self._discard(self._spares / layer.name)
            self._sparing.pop(layer, None)


@contextmanager
def closed(folder: Path) -> Iterator[None]:
    with ExitStack() as held:
        if not lock(folder, held, fcntl.LOCK_NB):
            raise open_elsewhere(folder) if folder.exists() else Unavailable(f"There is no workspace {folder.name}.")
        yield


def open_elsewhere(folder: Path) -> Unavailable:
    return Unavailable(f"Workspace {folder.name} is open in a sandbox.")
