"""Running a command in a sandbox, with bounds on its time and output."""

import asyncio
import re
from collections.abc import AsyncIterable, Sequence
from dataclasses import dataclass

from engine.domain.machine import Sandbox

_KEPT_BYTES = 2**19
_MAX_BYTES = 2**26
# The second form is how pytest writes the escape character into XML.
_COLOURS = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*[mK]")


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


class Output:
    """Keeps the start and the end of a stream."""

    def __init__(self, kept: int = _KEPT_BYTES) -> None:
        self._kept = kept
        self._start = bytearray()
        self._end = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._kept - len(self._start)
        self._start += chunk[:room]
        self._end += chunk[room:]
        del self._end[: -self._kept]

    @property
    def data(self) -> bytes:
        lost = self.size - len(self._start) - len(self._end)
        return bytes(self._start + (b"\n[%d bytes not kept]\n" % lost if lost else b"") + self._end)

    @property
    def text(self) -> str:
        return without_colours(self.data.decode(errors="replace"))


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None if the command was ended for passing a limit."""
    ending: str
    output: Output

    def tail(self, characters: int = 2000) -> str:
        return self.output.text[-characters:].strip()


async def run(
    sandbox: Sandbox,
    argv: Sequence[str],
    seconds: float,
    stdin: bytes | AsyncIterable[bytes] = b"",
    output: Output | None = None,
) -> Finished:
    output = output or Output()
    try:
        async with asyncio.timeout(seconds) as limit:

            def collect(chunk: bytes) -> None:
                output.add(chunk)
                if output.size > _MAX_BYTES and not limit.expired():
                    limit.reschedule(0)

            status = await sandbox.exec(argv, collect, stdin)
    except TimeoutError:
        reason = f"printing over {_MAX_BYTES >> 20} MB" if output.size > _MAX_BYTES else f"running for {seconds:g} s"
        return Finished(None, f"was killed after {reason}", output)
    return Finished(status, f"exited with status {status}", output)


def script(text: str, *arguments: str) -> list[str]:
    """Arguments reach the script as "$1" and so on, never as shell text."""
    return ["bash", "-c", text, "bash", *arguments]
