"""The folders that a person offers, and the mounts that show one to a sandbox."""

import asyncio
import fcntl
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path, PurePosixPath

from engine.domain.errors import Refused, Unavailable
from engine.domain.machine import WORKSPACE
from integrations.machines.launcher import Mount
from integrations.machines.remote.protocol import MOST_FOLDERS
from integrations.machines.remote.repositories import find_repositories, hold_vacancies

MOST_MOUNTS = 250


class Busy(Unavailable):
    pass


class Folder:
    """Mounts are made by path, and a running sandbox could swap a path for a symlink to anywhere.

    So they are chosen only while no sandbox is open on the folder. Later sandboxes get the same ones, which those
    that run cannot move.
    """

    def __init__(self, path: Path, writable: bool) -> None:
        self.path = path
        self.writable = writable
        self.name = re.sub(r"[^\w.-]", "-", path.name)[:100]
        self._turn = asyncio.Lock()
        self._users = 0
        self._held = ExitStack()
        self._mounts: dict[Mount, os.stat_result] = {}

    @asynccontextmanager
    async def mounts(self, warn: Callable[[str], None]) -> AsyncIterator[list[Mount]]:
        """Leave it only when the sandbox has ended."""
        async with self._turn:
            if not self._users:
                await self._choose_mounts()
            if not all(os.path.samestat(mount.source.lstat(), seen) for mount, seen in self._mounts.items()):
                raise Unavailable(f"Parts of {self.name} were replaced. It opens again once its sandboxes are closed.")
            self._users += 1
        try:
            yield list(self._mounts)
        finally:
            self._users -= 1
            async with self._turn:
                if not self._users:
                    with self._held:
                        await self._report_new_repositories(warn)

    def require_in_place(self) -> None:
        if self.path.resolve() != self.path or not self.path.is_dir():
            raise Refused(f"The folder {self.name} is no longer where it was offered.")

    async def _choose_mounts(self) -> None:
        self._held.close()
        with ExitStack() as held:
            self._lock(held)
            self.require_in_place()
            guarded = []
            if self.writable:
                hold_vacancies(self.path, held)
                guarded = await asyncio.to_thread(find_repositories, self.path)
            # A mount point cannot be renamed, so no parent can be swapped for one with another `.git` in it.
            parents = {parent for path in guarded for parent in path.parents if parent.is_relative_to(self.path)}
            paths = dict.fromkeys({self.path, *parents}, self.writable) | dict.fromkeys(guarded, False)
            if len(paths) > MOST_MOUNTS:
                raise Refused(f"{self.name} holds too many repositories. Offer a part of it, or use --read-only.")
            self._mounts = {
                Mount(path, str(PurePosixPath(WORKSPACE, path.relative_to(self.path))), writable): pin(path, held)
                for path, writable in sorted(paths.items())
            }
            self._held = held.pop_all()

    def _lock(self, held: ExitStack) -> None:
        """Against the sandboxes of another `hushfix machine join`, on this folder or around it."""
        for path in (*self.path.parents, self.path):
            kind = fcntl.LOCK_EX if self.writable and path == self.path else fcntl.LOCK_SH
            try:
                fcntl.flock(hold_open(path, held), kind | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(f"Another `hushfix machine join` has a sandbox in or around {self.name}.") from None
            except OSError:  # a parent that may not be listed, or a file system without locks
                continue

    async def _report_new_repositories(self, warn: Callable[[str], None]) -> None:
        if not self.writable:
            return
        try:
            found = await asyncio.to_thread(find_repositories, self.path)
        except (Refused, OSError) as error:
            warn(f"Warning: {error}")
            return
        for path in sorted(set(found) - {mount.source for mount in self._mounts}):
            warn(f"Warning: {path} is new. If you did not make it, delete it before you run git there.")


def hold_open(path: Path, held: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    held.callback(os.close, descriptor)
    return descriptor


def pin(path: Path, held: ExitStack) -> os.stat_result:
    """While it is open, nothing else can get its inode number."""
    return os.fstat(hold_open(path, held))


def offer(
    writable: Sequence[Path], read_only: Sequence[Path], state: Path, config: Path | None, toolchain: Sequence[Path]
) -> dict[str, Folder]:
    """By name. Raises `Refused` for a folder that is not safe to offer."""
    private = {"the state folder": state.resolve()}
    with suppress(RuntimeError):  # a user may have no home
        private = {"your home folder": Path.home().resolve()} | private
    trusted = {"the Python that runs Hushfix": Path(sys.prefix), "Hushfix's own code": Path(__file__)}
    trusted |= {"the --config file": config} if config else {}
    # A sandbox could swap one for a link, and the next would be shown whatever that points to.
    trusted |= {f"the toolchain folder {tools}": tools for tools in toolchain}
    folders: dict[str, Folder] = {}
    for given, may_write in [*((path, True) for path in writable), *((path, False) for path in read_only)]:
        folder = Folder(Path(os.path.realpath(given.expanduser())), may_write)
        check(folder, private, trusted)
        for other in folders.values():
            if other.name == folder.name:
                raise Refused(f"{other.path} and {folder.path} would both be called {folder.name}. Offer only one.")
            if other.path.is_relative_to(folder.path) or folder.path.is_relative_to(other.path):
                raise Refused(f"One of {other.path} and {folder.path} lies in the other. Offer only one.")
        folders[folder.name] = folder
    if len(folders) > MOST_FOLDERS:
        raise Refused(f"Offer {MOST_FOLDERS} folders at most.")
    return folders


def check(folder: Folder, private: Mapping[str, Path], trusted: Mapping[str, Path]) -> None:
    path = folder.path
    if not path.is_dir():
        raise Refused(f"There is no folder {path}.")
    for what, secret in private.items():
        if holds(path, secret):
            raise Refused(f"{path} is or contains {what}, {secret}. Offer a project's folder instead.")
    if path.is_relative_to(private["the state folder"]):
        raise Refused(f"{path} lies in the state folder. Offer a project's folder instead.")
    for what, place in trusted.items():
        if folder.writable and (holds(path, place.resolve()) or holds(path, place.absolute().parent.resolve())):
            raise Refused(f"{path} contains {what}, which a sandbox must not change. Move that, or use --read-only.")


def holds(folder: Path, path: Path) -> bool:
    """Not by name: a file system may ignore case, and a folder may be mounted twice."""
    return any(place.exists() and place.samefile(folder) for place in (path, *path.parents))
