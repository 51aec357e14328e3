"""Every named service, behind the NamedServices port."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.domain.errors import Refused
from engine.domain.network import RemoteTool
from integrations.services.settings import DOMAIN, ServiceSettings

if TYPE_CHECKING:
    from integrations.services.gateway import Gateway
    from integrations.services.toolserver import ToolServer

_REGISTRY_NOTES = {
    "python": "A Python package index, which pip and uv already use.",
    "npm": "An npm registry, which npm and Yarn already use.",
}


@dataclass(frozen=True, slots=True)
class Directory:
    settings: Mapping[str, ServiceSettings] = field(default_factory=dict)
    gateways: dict[str, "Gateway"] = field(default_factory=dict)
    tool_servers: dict[str, "ToolServer"] = field(default_factory=dict)

    def address(self, name: str) -> str:
        return f"http://{name}{DOMAIN}{self.settings[name].rules.base}/"

    def advice(self, is_refused: Callable[[str], bool], names: Iterable[str]) -> str:
        """For a sandbox that was refused the real URL of one of its services."""
        behind = [name for name in names if name in self.gateways and is_refused(self.settings[name].url)]
        return "".join(f" The service {name} on that host is at {self.address(name)}." for name in behind)

    def describe(self, name: str, may_write: bool) -> str:
        if name not in self.gateways:
            return ""
        service, rules = self.settings[name], self.settings[name].rules
        sentences = [
            service.about.strip(),
            _REGISTRY_NOTES.get(service.kind, f"Reads: {rules.listed(rules.read)}."),
            f"Writes, each recorded: {rules.listed(rules.write)}." if may_write and rules.write else "Read-only.",
            "Send no key: it is added for you." if service.key_variable else "",
        ]
        return f"{self.address(name)} - {' '.join(filter(None, sentences))}"

    async def tools(self, name: str) -> list[RemoteTool]:
        return await self.tool_servers[name].tools() if name in self.tool_servers else []

    async def call(self, name: str, tool: str, arguments: Mapping[str, Any]) -> str:
        if name not in self.tool_servers:
            raise Refused(f"{name} is not an MCP server.")
        return await self.tool_servers[name].call(tool, arguments)


@asynccontextmanager
async def open_services(
    settings: Mapping[str, ServiceSettings], keys: Mapping[str, str], certificates: Path | None = None
) -> AsyncIterator[Directory]:
    """Connects to nothing yet. Raises `Unavailable` if `certificates` cannot be read."""
    directory = Directory(settings)
    async with AsyncExitStack() as stack:
        if settings:  # Without any, the start does not wait for these imports.
            from integrations.services.gateway import Gateway
            from integrations.services.toolserver import ToolServer
            from integrations.services.upstream import Connections, Upstream

            connections = Connections(stack, certificates)
            for name, service in settings.items():
                upstream = Upstream(name, service, keys.get(name), connections)
                if service.kind == "mcp":
                    directory.tool_servers[name] = ToolServer(upstream)
                else:
                    directory.gateways[name] = Gateway(upstream)
        yield directory
