"""The little that differs between kinds of sandbox: how to start the supervisor, attached."""

import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from engine.domain.machine import WORKSPACE

SHARED = "/run/hushfix"
"""Where a sandbox sees the supervisor's code and the certificates."""

NOBODY = 65534


class User(NamedTuple):
    uid: int
    gid: int


def host_user() -> User:
    """Who commands run as, and who owns workspaces: the service's user, but never root."""
    return User(os.getuid(), os.getgid()) if os.getuid() else User(NOBODY, NOBODY)


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    mounts: tuple[Mount, ...]
    environment: Mapping[str, str]


class Link(Protocol):
    """The supervisor's stdin and stdout."""

    async def read(self) -> bytes:
        """The next bytes. At the end it raises OSError, with what was written to stderr."""

    async def write(self, data: bytes) -> None:
        """Queue all of `data` at once, then wait while the queue is long. Raises OSError."""


class Launcher(Protocol):
    kind: str
    identity: str
    """What the toolchain is made of."""
    user: User
    """Who commands run as, seen from inside."""
    advice: str
    """What to do when a sandbox does not start."""

    def launch(self, plan: Plan) -> AbstractAsyncContextManager[Link]:
        """Start a sandbox. Leaving the context ends its every process."""


def supervisor_command(python: str, memory_mb: int, *, become: int = 0, process_limit: int = 0) -> list[str]:
    start = f"import sys; sys.path.append({SHARED!r}); from supervisor.loop import main"
    return [python, "-ISBc", f"{start}; main({WORKSPACE!r}, {memory_mb}, {become}, {process_limit})"]
