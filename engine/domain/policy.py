"""What the operator allows: the Policy, the repositories and the limits."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from engine.domain.audience import Audience, Circle
from engine.domain.source import Scope, Sender, SenderKind, Site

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


MODES = {
    Mode.OFF: "I act only when asked",
    Mode.OBSERVE: "I note bugs that I overhear, but act only when asked",
    Mode.SHADOW: "I try to fix bugs that I overhear, and publish a proven fix once it is approved",
    Mode.AUTO: "I try to fix bugs that I overhear, and open a pull request if I can prove the fix",
}


class Strength(StrEnum):
    EXPLICIT = "explicit"
    INFERRED = "inferred"
    NOT_ADMITTED = "not_admitted"


_Unasked = Literal["inferred", "not_admitted"]
RuleName = Annotated[str, StringConstraints(max_length=80)]
Rules = dict[RuleName, Annotated[str, StringConstraints(max_length=2000)] | Literal[False]]


class Admission(Table):
    """Changes to the admission table. Only a listed person can ever make a request."""

    requests: Strength | None = None
    """Listed people who address Hushfix."""
    chatter: Strength | None = None
    """Listed people who do not."""
    bots: _Unasked | None = None
    others: _Unasked | None = None


_ADMISSION = {"requests": "explicit", "chatter": "inferred", "bots": "inferred", "others": "not_admitted"}


class ScopePolicy(Table):
    mode: Mode | None = None
    admit: Admission = Admission()


class ChannelPolicy(ScopePolicy):
    repos: tuple[RepoName, ...] | None = None
    """The only repositories worked on from here. For a channel with guests it is also the grant to read them."""
    reply_in: str | None = None
    """A team channel. Hushfix then only listens here, and works and speaks there."""
    rules: Rules = {}
    scopes: dict[Scope, ScopePolicy] = {}


_ORDINARY_CHANNEL, _ORDINARY_SCOPE = ChannelPolicy(), ScopePolicy()
_Instruction = Annotated[str, StringConstraints(max_length=4000)]


class Instructions(Table):
    router: _Instruction = ""
    triage: _Instruction = ""
    worker: _Instruction = ""
    review: _Instruction = ""


class Policy(Table):
    people: Literal["members"] | tuple[str, ...]
    admins: tuple[str, ...] = ()
    bots: tuple[str, ...] = ()
    mode: Mode = Mode.OBSERVE
    channels: dict[str, ChannelPolicy] = {}
    rules: Rules = {}
    instructions: Instructions = Instructions()
    github_logins: dict[str, Login] = {}

    def channel(self, channel: str) -> ChannelPolicy:
        return self.channels.get(channel, _ORDINARY_CHANNEL)

    def _scope(self, site: Site) -> ScopePolicy:
        return self.channel(site.channel).scopes.get(site.scope, _ORDINARY_SCOPE) if site.scope else _ORDINARY_SCOPE

    def rules_in(self, channel: str) -> dict[str, str]:
        rules = BUILT_IN_RULES | self.rules | self.channel(channel).rules
        return {name: sentence for name, sentence in rules.items() if sentence}

    def viewer(self, audience: Audience) -> Audience:
        has_guests = audience.circle in (Circle.SHARED, Circle.PRIVATE_SHARED)
        return (
            replace(audience, granted=frozenset(self.channel(audience.scope).repos or ())) if has_guests else audience
        )

    def reads(self, audience: Audience, other: Audience) -> bool:
        return self.viewer(audience).reads(other)

    def opens(self, repo: str, to_channel: str) -> bool:
        repos = self.channel(to_channel).repos
        return repos is None or repo in repos or repo == to_channel

    def mode_in(self, site: Site) -> Mode:
        # Talk about code under review is full of faults that its author is about to fix.
        is_opt_in = site.scope in (Scope.PULLS, Scope.COMMENTS)
        return self._scope(site).mode or (Mode.OFF if is_opt_in else self.channel(site.channel).mode or self.mode)

    @property
    def has_auto(self) -> bool:
        tables = [table for channel in self.channels.values() for table in (channel, *channel.scopes.values())]
        return Mode.AUTO in (self.mode, *(table.mode for table in tables))

    def lists(self, sender: Sender) -> bool:
        ids = {sender.id, *sender.aliases}
        if sender.kind is SenderKind.MEMBER:
            return sender.listed or self.people == "members" or not ids.isdisjoint((*self.people, *self.admins))
        return sender.kind is SenderKind.SYSTEM or (sender.kind is SenderKind.BOT and not ids.isdisjoint(self.bots))

    def strength(self, sender: Sender, site: Site, addressed: bool, is_reply: bool = False) -> Strength:
        """The admission table."""
        if sender.kind is SenderKind.SELF:
            return Strength.NOT_ADMITTED
        if sender.kind is SenderKind.SYSTEM and site.scope is not Scope.CI:
            return Strength.INFERRED  # A fact such as a merge holds wherever it is stated.
        if not self.lists(sender):
            row = "others"
        else:
            row = "bots" if sender.kind is not SenderKind.MEMBER else "requests" if addressed else "chatter"
        set_here = getattr(self._scope(site).admit, row) or getattr(self.channel(site.channel).admit, row)
        strength = Strength(set_here or _ADMISSION[row])
        # Even where every new message is a request, people in its thread talk to each other.
        return Strength.INFERRED if strength is Strength.EXPLICIT and is_reply and not addressed else strength


def _inner_path(path: str) -> str:
    plain = path.removeprefix("./").removesuffix("/")
    if {"", ".", ".."} & set(plain.split("/")) or re.search(r"[*?\\\x00-\x1f]", plain):
        raise ValueError(f'{path!r} must be a path inside the repository, with no wildcard, such as "services/api"')
    return plain


class Part(Table):
    """How the code in one folder is tested. The commands run in that folder."""

    test: str
    start: str = ""
    """Starts what the tests need, and returns when that is ready."""
    suite: Literal["sandbox", "ci"] = "sandbox"
    depends_on: tuple[str, ...] | None = None
    """The only other paths whose change can break it. None: any can."""

    @field_validator("test")
    @classmethod
    def _has_placeholders(cls, command: str) -> str:
        if missing := [name for name in ("{targets}", "{report}") if name not in command]:
            raise ValueError(f"must contain {' and '.join(missing)}: pytest {{targets}} --junitxml={{report}}")
        return command

    @field_validator("depends_on")
    @classmethod
    def _are_paths(cls, paths: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return paths and tuple(map(_inner_path, paths))


class Repo(Part):
    test: str = ""
    setup: str = ""
    base: str | None = None
    """The branch that pull requests go to, if not the default one."""
    about: str = ""
    """One line that helps the Router choose between repositories."""
    setup_inputs: tuple[str, ...] = ()
    """More files whose change makes `setup` run again."""
    image: str | None = Field(default=None, min_length=1)
    machines: tuple[str, ...] = ()
    """The only members of the pool that may hold it. Without the key, any."""
    allow_hosts: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    """Named services for Workers and tests."""
    setup_services: tuple[str, ...] = ()
    test_files: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    ci_checks: tuple[str, ...] = ()
    """The checks that run a suite which is left to CI."""
    paths: dict[str, Part] = {}

    @field_validator("machines")
    @classmethod
    def _names_one(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise ValueError("must name a Machine. To allow any, leave the key out")
        return names

    @field_validator("paths")
    @classmethod
    def _are_folders(cls, parts: dict[str, Part]) -> dict[str, Part]:
        by_folder = {_inner_path(name): part for name, part in parts.items()}
        if len(by_folder) < len(parts):
            raise ValueError("names one folder twice")
        return by_folder

    @model_validator(mode="after")
    def _has_a_test(self) -> Self:
        if not self.test and not self.paths:
            raise ValueError("`test` is required, unless there are `paths` that each have one")
        if not self.test and (strays := [key for key in Part.model_fields if key in self.model_fields_set]):
            raise ValueError(f"`{strays[0]}` goes with a `test`, and the `paths` do not inherit it. Set it in each")
        return self

    @property
    def parts(self) -> dict[str, Part]:
        """By folder. The repository's own commands, if it has any, are under the empty name."""
        return {"": self, **self.paths} if self.test else self.paths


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


class Machines(Table):
    url: str | None = None
    """Where other Machines reach the service. Without it, none can join."""
    local: bool = True
    grace_seconds: float = Field(default=20, ge=0)
    """How long a Ticket waits for a lost member of the pool before it goes on elsewhere."""
    refresh_seconds: float = Field(default=300, gt=0)
    """How often base branches are fetched, so that `setup` has run before a Ticket needs it."""

    @field_validator("url")
    @classmethod
    def _can_be_joined(cls, url: str) -> str:
        if not re.fullmatch(r"(https://[\w.\[\]:-]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[\w./-]*)?", url):
            raise ValueError("must be an address such as https://hushfix.example.com. Plain http is only for localhost")
        return url.rstrip("/").removesuffix("/machines")

    @model_validator(mode="after")
    def _has_a_machine(self) -> "Machines":
        if not self.local and not self.url:
            raise ValueError("with local = false, set `url`, or no Machine could ever run anything")
        return self


class Limits(Table):
    workers: int = Field(default=4, ge=1)
    steps: int = Field(default=120, ge=1)
    tokens: int = Field(default=5_000_000, ge=1)
    command_seconds: float = Field(default=1800, gt=0)
    start_seconds: float = Field(default=300, gt=0)
    silent_lines: int = Field(default=200, ge=1)
    unreviewed_silent_pulls: int = Field(default=3, ge=1)
    settle_seconds: float = Field(default=5, ge=0)
    approval_hours: float = Field(default=168, gt=0)
    idle_hours: float = Field(default=336, gt=0)
    ci_repairs: int = Field(default=3, ge=0)
    ci_minutes: float = Field(default=180, gt=0)
    ci_settle_seconds: float = Field(default=60, gt=0)
    chatter_days: float = Field(default=30, ge=1)
    transcript_days: float = Field(default=365, ge=1)
