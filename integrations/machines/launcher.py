"""The little that differs between kinds of sandbox: how to start the supervisor, attached."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from engine.domain.machine import WORKSPACE
from integrations.machines.settings import MachineSettings

SHARED = "/run/hushfix"
"""Where a sandbox sees the supervisor's code and the certificates."""

NOBODY = 65534
SPARE_PROCESSES = 64
"""The kernel allows this many beyond `processes`, so that the supervisor can see the limit being passed."""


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
    lowers: tuple[Path, ...] = ()
    """If there are any, this is an overlay: `source` takes the changes to these, of which the first is on top."""

    def overlay_options(self, work: Path) -> str:
        """Without redirect_dir, no folder of a lower layer can be renamed. Without volatile, closing syncs the disk."""
        upper, workdir, *lowers = (
            re.sub(r"[\\,:]", r"\\\g<0>", str(path)) for path in (self.source, work, *self.lowers)
        )
        features = "redirect_dir=on,index=off,metacopy=off,volatile"
        return f"lowerdir={':'.join(lowers)},upperdir={upper},workdir={workdir},{features}"


@dataclass(frozen=True, slots=True)
class Plan:
    mounts: tuple[Mount, ...]
    environment: Mapping[str, str]
    pins_mounts: bool
    """Whether commands are denied the namespaces in which they could move what a read-only mount covers."""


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
    may_overlay: bool
    """Whether overlays are worth a trial."""

    async def with_image(self, image: str) -> "Launcher":
        """Raises `Refused` if the image cannot be had."""

    def launch(self, plan: Plan) -> AbstractAsyncContextManager[Link]:
        """Start a sandbox. Leaving the context ends its every process."""


def supervisor_command(
    python: str, settings: MachineSettings, plan: Plan, on_disk: Sequence[str], *, become: int = 0, process_cap: int = 0
) -> list[str]:
    """`on_disk` are the folders, as the sandbox sees them, whose growth counts against `disk_mb`."""
    start = f"import sys; sys.path.append({SHARED!r}); from supervisor.loop import main"
    limits = (settings.memory_mb, settings.processes, settings.disk_mb, settings.command_minutes or 0, list(on_disk))
    return [python, "-ISBc", f"{start}; main({WORKSPACE!r}, {become}, {process_cap}, {plan.pins_mounts}, {limits!r})"]
