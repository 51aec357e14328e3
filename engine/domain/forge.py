"""The Forge port: where repositories live and pull requests are opened."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Protocol


@dataclass(frozen=True, slots=True)
class Repository:
    name: str
    default_branch: str
    private: bool


@dataclass(frozen=True, slots=True)
class Remote:
    url: str
    """Holds no credential."""
    authorization: str = field(repr=False)
    """The value of the HTTP Authorization header; good for at least five more minutes."""


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    url: str
    head: str
    """The name of its branch."""
    state: Literal["open", "merged", "closed"]
    draft: bool
    thread_key: str
    base: str
    """The name of the branch that it goes to."""
    from_fork: bool
    author: str
    """A sender's id."""
    title: str
    body: str
    commit: str
    """The newest on its branch."""


class CheckState(StrEnum):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    CUT_SHORT = "cut short"
    """Cancelled, unable to start, or waiting for a person."""


class Forge(Protocol):
    """Calls raise `Unavailable` or `Refused`, and never repeat a write by themselves."""

    async def repository(self, repo: str) -> Repository: ...

    async def remote(self, repo: str) -> Remote: ...

    async def head(self, repo: str, branch: str) -> str:
        """Its newest commit."""

    async def find_pull(self, repo: str, branch: str) -> PullRequest | None:
        """The newest pull request from `branch`, in any state."""

    async def pull(self, repo: str, number: int) -> PullRequest: ...

    async def pulls_since(self, repo: str, since: float) -> list[PullRequest]:
        """Those opened after `since`, in any state. At most the newest hundred."""

    async def changed_files(self, repo: str, number: int) -> list[str]: ...

    async def checks(self, repo: str, commit: str) -> dict[str, CheckState]:
        """By name, as far as the credential can see. Cheap to repeat while nothing changes."""

    async def open_pull(self, repo: str, *, branch: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        """Open a pull request, or return the open one that `branch` already has."""

    async def update_pull(self, repo: str, number: int, *, title: str, body: str) -> None: ...

    async def is_reviewed(self, repo: str, number: int) -> bool:
        """Whether a person has submitted a review."""

    async def request_review(self, repo: str, number: int, reviewer: str) -> None:
        """`reviewer` is "@login" or "@organisation/team". Safe to repeat. `Refused` if they cannot review it."""

    async def demands_signatures(self, repo: str, branch: str) -> bool:
        """Whether only signed commits can be merged into `branch`, as far as the credential can see."""
