import asyncio
import random
from contextlib import suppress
from pathlib import Path


async def shell(sandbox, script, stdin=b""):
    output = bytearray()
    status = await sandbox.exec(["bash", "-c", script], output.extend, stdin)
    return status, output.decode()


async def succeed(sandbox, script, stdin=b""):
    status, output = await shell(sandbox, script, stdin)
    assert status == 0, output
    return output.strip()


async def python(sandbox, program):
    return await succeed(sandbox, "python3 -", program.encode())


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Sleepers:
    """A `sleep` command whose processes can be counted from the host."""

    def __init__(self):
        self.command = f"sleep 900.{random.SystemRandom().randrange(10**12)}"

    def pids(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cmdline").read_bytes().split(b"\0")[:2] == self.command.encode().split():
                    found.append(int(process.name))
        return found

    def count(self):
        return len(self.pids())
