"""Every named service, behind the NamedServices port."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from engine.domain.errors import Refused
from engine.domain.network import RemoteTool
from integrations.services.settings import DOMAIN, ServiceSettings


class Directory:
    def __init__(self, settings: Mapping[str, ServiceSettings]) -> None:
        self.settings = settings

    def describe(self, name: str, may_write: bool) -> str:
        service = self.settings[name]
        return "" if service.kind == "mcp" else f"http://{name}{DOMAIN}{service.rules.base}/ {service.about}"

    async def tools(self, name: str) -> list[RemoteTool]:
        return []

    async def call(self, name: str, tool: str, arguments: Mapping[str, Any]) -> str:
        raise Refused(f"{name} has no tool {tool}.")


@asynccontextmanager
async def open_services(
    settings: Mapping[str, ServiceSettings], keys: Mapping[str, str], certificates: Path | None = None
) -> AsyncIterator[Directory]:
    yield Directory(settings)
