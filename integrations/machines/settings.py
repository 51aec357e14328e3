"""The `[sandbox]` table of hushfix.toml."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator

from engine.domain.machine import HOME, WORKSPACE
from integrations.machines.addresses import Endpoint


class MachineSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    kind: Literal["auto", "docker", "bubblewrap"] = "auto"
    docker_host: str | None = None
    image: str | None = None
    memory_mb: int = Field(default=4096, ge=64)
    processes: int = Field(default=1024, ge=16)
    disk_mb: int = Field(default=20480, ge=1)
    budget_gb: float = Field(default=50, gt=0, allow_inf_nan=False)
    command_minutes: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    overlay: bool = True
    package_index: str | None = None
    npm_registry: str | None = None
    certificates: Path | None = None
    private_hosts: tuple[str, ...] = ()
    toolchain: tuple[Path, ...] = ()

    @property
    def named_hosts(self) -> tuple[Endpoint, ...]:
        """What `setup` may reach even at a private address."""
        indexes = (Endpoint.of_url(url) for url in (self.package_index, self.npm_registry) if url)
        return (*indexes, *map(Endpoint.parse, self.private_hosts))

    @field_validator("package_index", "npm_registry")
    @classmethod
    def _url_without_credentials(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if "@" in parts.netloc or parts.query:
                raise ValueError("must hold no user, password or query: credentials never enter a sandbox")
            Endpoint.of_url(url)
        return url

    @field_validator("private_hosts")
    @classmethod
    def _hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            Endpoint.parse(host)
        return hosts

    @field_validator("certificates")
    @classmethod
    def _expanded(cls, file: Path | None) -> Path | None:
        return file and file.expanduser()

    @field_validator("toolchain")
    @classmethod
    def _mountable(cls, folders: tuple[Path, ...]) -> tuple[Path, ...]:
        folders = tuple(folder.expanduser() for folder in folders)
        for folder in folders:
            if not folder.is_absolute() or ".." in folder.parts:
                raise ValueError(f"{folder} must be an absolute path")
            for own in map(Path, (WORKSPACE, HOME)):
                if folder.is_relative_to(own) or own.is_relative_to(folder):
                    raise ValueError(f"{folder} overlaps the sandbox's own {own}")
        return folders
