"""Watching the service's own descendants, on Linux. No other process is looked at, and none is signalled."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            found += map(int, listing.read_text().split())
    return found


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def arguments(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return []


@contextmanager
def exits(pids: list[int]) -> Iterator[list[asyncio.Future[float]]]:
    """When each process ends. The kernel says so, so nothing polls, and a reused id misleads nobody."""
    loop = asyncio.get_running_loop()

    def ended(descriptor: int, moment: asyncio.Future[float]) -> None:
        loop.remove_reader(descriptor)
        moment.set_result(time.perf_counter())

    with ExitStack() as stack:
        moments = [loop.create_future() for _ in pids]
        for pid, moment in zip(pids, moments, strict=True):
            descriptor = os.pidfd_open(pid)
            stack.callback(os.close, descriptor)
            loop.add_reader(descriptor, ended, descriptor, moment)
            stack.callback(loop.remove_reader, descriptor)
        yield moments
