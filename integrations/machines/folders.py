"""Folders on the host that sandboxes write to. `cp` and `rm` keep big trees off the event loop."""

import asyncio
import fcntl
import os
import secrets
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


async def delete_tree(folder: Path) -> None:
    """Follows no symlink. What cannot be deleted is logged, and tried again at the next start."""
    # Some tools, such as Go, leave read-only folders.
    script = 'rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }'
    try:
        await run_tool("sh", "-c", script, "sh", folder)
    except OSError as error:
        log.warning("could not delete a folder", folder=str(folder), reason=str(error))


def _lock(folder: Path, held: ExitStack, flags: int = 0) -> bool:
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
            _lock(runs, briefly)  # so that no folder is seen before its lock
            dead = [run for run in runs.iterdir() if _lock(run, held, fcntl.LOCK_NB)]
            own = unused_name(runs)
            own.mkdir()
            _lock(own, held)
        try:
            for run in dead:
                await delete_tree(run)
            yield own
        finally:
            await delete_tree(own)
