"""Folders on the host that sandboxes write to. `cp`, `du` and `rm` keep big trees off the event loop."""

import asyncio
import fcntl
import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import structlog

from integrations.machines.launcher import host_user

log = structlog.get_logger()


def unused_name(parent: Path) -> Path:
    return parent / secrets.token_hex(8)


def make_writable(folder: Path) -> Path:
    """Make `folder`, or undo what a command did to its mode, for the user that commands run as."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chown(folder, *host_user())
    folder.chmod(0o755)
    return folder


async def run_tool(*argv: str | Path) -> None:
    tool = await asyncio.create_subprocess_exec(*argv, stdin=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE)
    try:
        _, complaint = await tool.communicate()
    finally:
        if tool.returncode is None:
            tool.kill()
            await tool.wait()
    if tool.returncode:
        raise OSError(complaint[-500:].decode(errors="replace").strip())


async def copy_tree(original: Path, copy: Path) -> None:
    """Follows no symlink, and shares blocks where the file system can."""
    await run_tool("cp", "-a", *(["--reflink=auto"] if sys.platform == "linux" else []), original, copy)


async def measure_tree(folder: Path) -> int:
    """Follows no symlink, and leaves out what it cannot read."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    tool = await asyncio.create_subprocess_exec("du", "-sk", folder, stdin=nothing, stdout=pipe, stderr=nothing)
    words = (await tool.communicate())[0].split()
    return int(words[0]) * 1024 if words else 0


async def delete_tree(folder: Path) -> None:
    """Follows no symlink. What cannot be deleted is logged, and tried again at the next start."""
    # Some tools, such as Go, leave read-only folders.
    script = 'rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }'
    try:
        await run_tool("sh", "-c", script, "sh", folder)
    except OSError as error:
        log.warning("could not delete a folder", folder=str(folder), reason=str(error))


class Trash:
    """Takes a folder away at once, and deletes it in the background."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._one_at_a_time = asyncio.Lock()
        self._deleting: set[asyncio.Task[None]] = set()

    def discard(self, folder: Path) -> None:
        if folder.exists():
            deleting = asyncio.create_task(self._delete(folder.rename(unused_name(self._run))))
            self._deleting.add(deleting)
            deleting.add_done_callback(self._deleting.remove)

    async def emptied(self) -> None:
        await asyncio.gather(*self._deleting)

    async def _delete(self, folder: Path) -> None:
        async with self._one_at_a_time:
            await delete_tree(folder)


def lock(folder: Path, held: ExitStack, flags: int = 0) -> bool:
    try:
        fd = os.open(folder, os.O_RDONLY)
        held.callback(os.close, fd)
        fcntl.flock(fd, fcntl.LOCK_EX | flags)
    except (BlockingIOError, FileNotFoundError):
        return False
    return True


@asynccontextmanager
async def run_folder(runs: Path) -> AsyncIterator[Path]:
    """Scratch space for this process, locked while it lives. Those of dead processes are deleted."""
    runs.mkdir(exist_ok=True)
    with ExitStack() as held:
        with ExitStack() as briefly:
            lock(runs, briefly)  # so that no folder is seen before its lock
            dead = [run for run in runs.iterdir() if lock(run, held, fcntl.LOCK_NB)]
            own = unused_name(runs)
            own.mkdir()
            lock(own, held)
        try:
            for run in dead:
                await delete_tree(run)
            yield own
        finally:
            await delete_tree(own)
