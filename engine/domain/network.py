"""What a sandbox may reach, and the port to named services."""

from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from engine.domain.model import ToolSpec


class Warden(Protocol):
    """Watches over one Worker's use of the network."""

    def refused(self, reason: str) -> None:
        """The proxy has turned a request down. Many programs do not show why."""

    async def reading(self, service: str) -> None:
        """Called before each request to a named service, a write too."""

    def writing(self, service: str, action: str) -> AbstractAsyncContextManager[None]:
        """Around a write such as "POST /orders". Entering records it, or raises `Refused`.

        Leave it normally once the outcome is known: an answer has come, or nothing was sent. Leaving it with an
        exception or a cancellation means that nobody knows.
        """


@dataclass(frozen=True, slots=True)
class Network:
    """Always through the proxy, in the service. By default, nothing."""

    setup: bool = False
    """The public internet and the private hosts that the operator names, with their package index."""
    hosts: Collection[str] = ()
    """Looked at for each connection, since an Approval can add one."""
    services: tuple[str, ...] = ()
    warden: Warden | None = None
    """Without one, every service is read-only."""


NO_NETWORK = Network()


@dataclass(frozen=True, slots=True)
class RemoteTool:
    spec: ToolSpec
    writes: bool


class NamedServices(Protocol):
    """The operator's services. No key comes back from any call."""

    def describe(self, name: str, may_write: bool) -> str:
        """For a Worker: its address in a sandbox, what it is, and what may be called. Empty for an MCP server."""

    async def tools(self, name: str) -> list[RemoteTool]:
        """An MCP server's tools on the allow-list, and none for another service. Raises `Unavailable`."""

    async def call(self, name: str, tool: str, arguments: Mapping[str, Any]) -> str:
        """The result as text, also if the tool reports an error.

        Raises `Refused` if the call certainly had no effect, and `Unavailable` if it may have had one.
        """
