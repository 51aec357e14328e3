"""Everything that the engine's parts share, put together once by whoever starts it."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.domain.errors import Refused
from engine.domain.forge import Forge
from engine.domain.model import Minds
from engine.domain.network import NamedServices
from engine.domain.policy import Git, Limits, Policy, Repo
from engine.domain.redaction import Redactor
from engine.domain.source import Chat, Source
from engine.outbox import Outbox
from engine.runtime import Runtime
from engine.steering import Steering
from engine.store.database import Database
from engine.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class Workshop:
    """What work on repositories needs. A configuration without repositories has none."""

    forge: Forge
    workspaces: Workspaces
    named: NamedServices


@dataclass(frozen=True)
class Services:
    database: Database
    runtime: Runtime
    outbox: Outbox
    redact: Redactor
    steering: Steering
    limits: Limits
    repos: Mapping[str, Repo]
    minds: Minds
    git: Git
    forge_handle: str
    """The name by which people mention Hushfix on the Forge."""
    chat: Chat
    sources: Mapping[str, Source]
    """By name, the chat among them."""
    optional_workshop: Workshop | None

    @property
    def policy(self) -> Policy:
        return self.steering.policy

    @property
    def policy_version(self) -> int:
        return self.steering.version.id

    def source_of(self, key: str) -> Source:
        name = key.partition(":")[0]
        if name not in self.sources:
            raise Refused(f"Hushfix is no longer connected to {name}.")
        return self.sources[name]

    def is_chat(self, key: str) -> bool:
        return key.partition(":")[0] == self.chat.name

    @property
    def _workshop(self) -> Workshop:
        assert self.optional_workshop, "a Mandate's standing is checked first, and needs a repository"
        return self.optional_workshop

    @property
    def forge(self) -> Forge:
        return self._workshop.forge

    @property
    def workspaces(self) -> Workspaces:
        return self._workshop.workspaces

    @property
    def named(self) -> NamedServices:
        return self._workshop.named
