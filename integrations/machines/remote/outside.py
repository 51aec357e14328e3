"""A command with no sandbox: the question that its owner is asked, and running it."""

import asyncio
import os
import signal
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from engine.domain.errors import Refused
from integrations.machines.remote.terminal import as_script, harmless
from integrations.machines.supervisor.frames import CHUNK
from integrations.machines.supervisor.processes import processes

Write = Callable[[bytes], Awaitable[None]]

WIDTH, MOST_LINES = 72, 40
TIMED_OUT = 124
QUIET_SECONDS = 0.1
LAST_READS = 32  # more than a pipe and its reader hold


def question(folder: Path, reason: str, argv: Sequence[str]) -> list[str]:
    """Raises `Refused` if it cannot be shown whole and as it is."""
    script = as_script(argv)
    too_long = Refused(f"The command and its reason are too long to read: {MOST_LINES} lines of {WIDTH} at most.")
    if len(script) + len(reason) > WIDTH * MOST_LINES:
        raise too_long
    if not script.strip() or not script.replace("\n", "").replace("\t", "").isprintable():
        raise Refused("The command is empty, or holds characters that a terminal does not show.")
    why = [f"   > {line}" for line in textwrap.wrap(harmless(" ".join(reason.split())), WIDTH)]
    what = [
        f"{'' if start else number:>2} | {line[start : start + WIDTH]}"
        for number, line in enumerate(script.expandtabs().split("\n"), 1)
        for start in range(0, len(line) or 1, WIDTH)
    ]
    if len(why) + len(what) > MOST_LINES:
        raise too_long
    return [
        "Hushfix asks to run a command OUTSIDE the sandbox, with all your rights.",
        "It may have changed files in the folder, and it will see the output.",
        f"Folder: {folder}",
        "Its reason:",
        *why,
        "The command:",
        *what,
    ]


async def run(argv: Sequence[str], folder: Path, write: Write, minutes: float) -> int:
    """What the command started is killed when it ends, runs out of time or is cancelled."""
    output, (source, sink) = asyncio.StreamReader(), os.pipe()
    # A pipe of our own: with the process's, waiting for it would wait for whatever it left behind.
    with os.fdopen(sink, "wb") as theirs:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(output), os.fdopen(source, "rb")
        )
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=folder,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
            )
        except OSError as error:
            await write(f"The command could not be started: {error.strerror}\n".encode())
            return 127
    with closing(pipe):
        ending = asyncio.create_task(end(process, minutes))
        try:
            await pass_on(output, write, ending)
            status = await asyncio.shield(ending)
        finally:
            if process.returncode is None:
                kill_family(process.pid)
            await ending
    if status is None:
        await write(f"\nThe command was ended after {minutes:g} minutes, the limit on this computer.\n".encode())
        return TIMED_OUT
    return status if status >= 0 else 128 - status


async def end(process: asyncio.subprocess.Process, minutes: float) -> int | None:
    """Its status, or None if it ran out of time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(minutes * 60):
            await process.wait()
    status = process.returncode
    kill_family(process.pid)
    await process.wait()
    return status


async def pass_on(output: asyncio.StreamReader, write: Write, ending: asyncio.Task[int | None]) -> None:
    """Until the pipe ends or, since a daemon may hold it open, a little after the command."""
    last_reads = LAST_READS
    while last_reads:
        last_reads -= ending.done()
        data = None
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                data = await output.read(CHUNK)
        if data == b"":
            return
        if data:
            await write(data)


def kill_family(leader: int) -> None:
    """Its descendants, and their process groups."""
    family = [leader]
    with suppress(FileNotFoundError):  # no /proc
        table = processes()
        for elder in family:
            family += [pid for pid, (parent, _) in table.items() if parent == elder]
    for target in (*(-pid for pid in family), *family[1:]):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)
