"""What the operator allows: the Policy, the repositories and the limits."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from engine.domain.audience import Audience, Circle
from engine.domain.source import Sender, SenderKind

RepoName = Annotated[str, StringConstraints(pattern=r"^[\w-]+/[\w.-]+$")]
Login = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,38}$", to_lower=True)]

BUILT_IN_RULES = {
    "fix-silently": (
        "Someone, or CI, reports or complains about specific wrong behaviour of the team's own software, such as a "
        "crash, an error or a wrong result, which a test could reproduce, and nobody says that they are on it."
    )
}


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Mode(StrEnum):
    OFF = "off"
    OBSERVE = "observe"
    SHADOW = "shadow"
    AUTO = "auto"


class Strength(StrEnum):
    EXPLICIT = "explicit"
    INFERRED = "inferred"
    NOT_ADMITTED = "not_admitted"


class ChannelPolicy(Table):
    mode: Mode | None = None
    repos: tuple[RepoName, ...] = ()
    """Private repositories granted to a channel that has guests or outsiders."""
    reply_in: str | None = None
    """A team channel. Hushfix then only listens here, and works and speaks there."""


_ORDINARY_CHANNEL = ChannelPolicy()


class Policy(Table):
    people: Literal["members"] | tuple[str, ...]
    admins: tuple[str, ...] = ()
    bots: tuple[str, ...] = ()
    mode: Mode = Mode.OBSERVE
    channels: dict[str, ChannelPolicy] = {}
    rules: dict[str, str | Literal[False]] = {}
    github_logins: dict[str, Login] = {}

    @property
    def active_rules(self) -> dict[str, str]:
        return {name: sentence for name, sentence in (BUILT_IN_RULES | self.rules).items() if sentence}

    def channel(self, channel: str) -> ChannelPolicy:
        return self.channels.get(channel, _ORDINARY_CHANNEL)

    def viewer(self, audience: Audience) -> Audience:
        has_guests = audience.circle in (Circle.SHARED, Circle.PRIVATE_SHARED)
        return replace(audience, granted=frozenset(self.channel(audience.scope).repos)) if has_guests else audience

    def reads(self, audience: Audience, other: Audience) -> bool:
        return self.viewer(audience).reads(other)

    def mode_in(self, channel: str) -> Mode:
        return self.channel(channel).mode or self.mode

    def strength(self, sender: Sender, addressed: bool) -> Strength:
        """The admission table."""
        ids = {sender.id, *sender.aliases}
        if sender.kind is SenderKind.MEMBER and (
            sender.listed or self.people == "members" or not ids.isdisjoint((*self.people, *self.admins))
        ):
            return Strength.EXPLICIT if addressed else Strength.INFERRED
        if sender.kind is SenderKind.SYSTEM or (sender.kind is SenderKind.BOT and not ids.isdisjoint(self.bots)):
            return Strength.INFERRED
        return Strength.NOT_ADMITTED


class Repo(Table):
    test: str
    setup: str = ""
    base: str | None = None
    """The branch that pull requests go to, if not the default one."""
    about: str = ""
    """One line that helps the Router choose between repositories."""
    allow_hosts: tuple[str, ...] = ()
    test_files: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()

    @field_validator("test")
    @classmethod
    def _has_placeholders(cls, command: str) -> str:
        if missing := [name for name in ("{targets}", "{report}") if name not in command]:
            raise ValueError(f"must contain {' and '.join(missing)}: pytest {{targets}} --junitxml={{report}}")
        return command


class Git(Table):
    branch_prefix: str = "hushfix/"
    name: str = Field(default="Hushfix", pattern=r"^[^<>\n\x00]+$")
    email: str = Field(default="hushfix@users.noreply.github.com", pattern=r"^[^<>\s\x00]+@[^<>\s\x00]+$")
    signing_key: Path | None = None

    @field_validator("branch_prefix")
    @classmethod
    def _starts_a_branch_name(cls, prefix: str) -> str:
        if not re.fullmatch(r"(\w[\w-]*/)*(\w[\w-]*)?", prefix, re.ASCII):
            raise ValueError('must be letters, digits, "-" and "_", in parts that end with "/", such as "bots/fix-"')
        return prefix


class Limits(Table):
    workers: int = Field(default=4, ge=1)
    steps: int = Field(default=120, ge=1)
    tokens: int = Field(default=5_000_000, ge=1)
    command_seconds: float = Field(default=1800, gt=0)
    silent_lines: int = Field(default=200, ge=1)
    unreviewed_silent_pulls: int = Field(default=3, ge=1)
    settle_seconds: float = Field(default=5, ge=0)
    approval_hours: float = Field(default=168, gt=0)
    idle_hours: float = Field(default=336, gt=0)
    ci_repairs: int = Field(default=3, ge=0)
