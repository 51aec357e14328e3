"""The Machine port: where commands run."""

from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from engine.domain.errors import Unavailable
from engine.domain.network import NO_NETWORK, Network

WORKSPACE = "/workspace"
HOME = "/home/worker"
LOCAL = "local"
"""The name of the Machine on the service's own host."""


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


@dataclass(frozen=True, slots=True)
class Disk:
    """In bytes, for all of a Machine's workspaces together."""

    used: int
    budget: int


class Machine(Protocol):
    """A member of the pool. It keeps named workspaces: the contents of WORKSPACE and HOME.

    Failures raise `Unavailable`. An image that cannot be had or used raises `Refused`.
    """

    async def toolchain(self, image: str | None = None) -> str:
        """Changes when a workspace made earlier may no longer work. Quick, after the first call for an image."""

    async def open(
        self, workspace: str, *, copy_of: str | None = None, image: str | None = None, network: Network = NO_NETWORK
    ) -> Sandbox:
        """Start a sandbox on `workspace`. If there is none yet, it starts empty, or as a copy of a sealed one."""

    async def seal(self, workspace: str, name: str) -> None:
        """Give a closed workspace a new name, whole or not at all. From then on it is only copied or removed."""

    async def workspaces(self) -> list[str]:
        """The sealed ones too."""

    async def remove(self, workspace: str) -> None:
        """Delete a workspace that no sandbox has open, if it exists. Its copies stay whole."""

    async def disk(self) -> Disk: ...


class Computer(Protocol):
    """A person's own Machine. What it allows is decided there. Calls raise `Unavailable` or `Refused`."""

    @property
    def folders(self) -> Mapping[str, bool]:
        """The name of each folder that its owner offers, and whether it may be written to."""

    async def open(self, folder: str, *, network: Network = NO_NETWORK) -> Sandbox:
        """Start a sandbox with that very folder as WORKSPACE. Its `.git` is read-only."""

    def outside(self, folder: str, reason: str) -> Sandbox:
        """Runs each command in the folder with no sandbox, if the owner agrees on that computer. It takes no input.

        Without consent the status is 126, and the output says why.
        """


class Offline(Unavailable):
    """The Machine that a Ticket needs is not connected."""


@dataclass(frozen=True, slots=True)
class Member:
    """A Machine that has been paired."""

    id: int
    name: str
    owner: str | None
    """The person whose computer it is. None for a member of the pool."""


class Roster(Protocol):
    """What the service's end of `hushfix machine join` calls. `Refused` is final, and its text is for that person."""

    async def pair(self, code: str, is_personal: bool, old_token: str | None) -> str:
        """Use up a one-time code, and return the token with which the Machine connects instead of its old one."""

    async def identify(self, token: str) -> Member: ...

    async def lend_machine(self, member: Member, machine: Machine) -> None:
        """Offer it to Tickets until this call is cancelled. Raises `Refused` once it is revoked."""

    async def lend_computer(self, member: Member, computer: Computer) -> None:
        """The same for a person's computer."""
