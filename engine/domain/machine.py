"""The Machine port: where commands run."""

from collections.abc import AsyncIterable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

WORKSPACE = "/workspace"
HOME = "/home/worker"


@dataclass(frozen=True, slots=True)
class Network:
    """What a sandbox may reach, always through the proxy. By default, nothing."""

    setup: bool = False
    """The public internet and the private hosts that the operator names, with their package index."""
    hosts: tuple[str, ...] = ()


NO_NETWORK = Network()


class Sandbox(Protocol):
    async def exec(
        self,
        argv: Sequence[str],
        on_output: Callable[[bytes], None],
        stdin: bytes | AsyncIterable[bytes] = b"",
    ) -> int:
        """Run a command in WORKSPACE, stream its stdout and stderr as one, and return its exit status.

        Returns when the command exits, even if it left processes behind; those live until `close`.
        Cancelling the call kills the command and all its descendants. Calls may overlap.
        Raises `Unavailable` if the sandbox is gone.
        """

    async def close(self) -> None:
        """End every process. The workspace stays."""


class Machine(Protocol):
    """Keeps named workspaces: the contents of WORKSPACE and HOME. Failures raise `Unavailable`."""

    @property
    def toolchain(self) -> str:
        """Changes when a workspace made earlier may no longer work, as with a new image."""

    async def open(self, workspace: str, *, copy_of: str | None = None, network: Network = NO_NETWORK) -> Sandbox:
        """Start a sandbox on `workspace`. If there is none yet, it starts empty, or as a whole copy."""

    async def workspaces(self) -> list[str]: ...

    async def remove(self, workspace: str) -> None:
        """Delete a workspace that no sandbox has open, if it exists."""
