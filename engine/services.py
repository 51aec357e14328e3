"""Everything that the engine's parts share, put together once by whoever starts it."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.domain.forge import Forge
from engine.domain.model import Model
from engine.domain.policy import Limits, Policy, Repo
from engine.domain.redaction import Redactor
from engine.domain.source import Source
from engine.outbox import Outbox
from engine.runtime import Runtime
from engine.store.database import Database
from engine.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class Workshop:
    """What work on repositories needs. A configuration without repositories has none."""

    forge: Forge
    workspaces: Workspaces


@dataclass(frozen=True)
class Services:
    database: Database
    runtime: Runtime
    outbox: Outbox
    redact: Redactor
    policy: Policy
    policy_version: int
    limits: Limits
    repos: Mapping[str, Repo]
    router_model: Model
    worker_model: Model
    sources: Mapping[str, Source]
    """The first is the one in which admins are reached."""
    optional_workshop: Workshop | None

    def source_of(self, key: str) -> Source:
        return self.sources[key.partition(":")[0]]

    def direct_thread(self, person_id: str) -> str:
        return next(iter(self.sources.values())).direct_thread(person_id)

    @property
    def forge(self) -> Forge:
        assert self.optional_workshop, "a Mandate's standing is checked first, and needs a repository"
        return self.optional_workshop.forge

    @property
    def workspaces(self) -> Workspaces:
        assert self.optional_workshop, "a Mandate's standing is checked first, and needs a repository"
        return self.optional_workshop.workspaces
