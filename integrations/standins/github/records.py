"""What a repository holds besides its files."""

import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from integrations.standins.github.diffs import Anchor, FileDiff

if TYPE_CHECKING:
    from integrations.standins.github.hosted import Hosted

CheckKind = Literal["actions", "check", "status"]


def now() -> datetime:
    """GitHub counts in whole seconds, so many things happen at the same time."""
    return datetime.now(UTC).replace(microsecond=0)


def account_id(login: str) -> int:
    """Also the id of the App's installation on that account."""
    return zlib.crc32(login.lower().encode())


@dataclass(frozen=True)
class Reaction:
    id: int
    author: str
    content: str
    created: datetime = field(default_factory=now)


@dataclass(frozen=True)
class IssueEvent:
    id: int
    kind: str
    actor: str
    details: dict[str, object]
    created: datetime = field(default_factory=now)


@dataclass(eq=False, kw_only=True)
class Post:
    author: str
    body: str
    by_bot: bool = False
    """Made through REST, with the token or as the App."""
    created: datetime = field(default_factory=now, repr=False)
    updated: datetime = field(default_factory=now, repr=False, compare=False)
    reacted: list[Reaction] = field(default_factory=list, repr=False)

    @property
    def reactions(self) -> set[str]:
        return {reaction.content for reaction in self.reacted}


@dataclass(kw_only=True)
class Issue(Post):
    number: int
    url: str
    title: str
    state: Literal["open", "merged", "closed"] = "open"
    closed: datetime | None = field(default=None, repr=False)
    assignees: list[str] = field(default_factory=list)
    comments: list["Comment"] = field(default_factory=list)
    history: list[IssueEvent] = field(default_factory=list, repr=False)


@dataclass(kw_only=True)
class Pull(Issue):
    head: str
    base: str
    draft: bool
    head_sha: str
    base_sha: str
    """As on GitHub, where the base was when the head last moved."""
    fork: "Hosted | None" = field(default=None, repr=False)
    merge_sha: str | None = None
    reviews: list["Review"] = field(default_factory=list)
    line_comments: list["Comment"] = field(default_factory=list)
    """Replies included."""
    requested_reviewers: list[str] = field(default_factory=list)
    files: list[FileDiff] = field(default_factory=list, repr=False, compare=False)
    commits: list[str] = field(default_factory=list, repr=False, compare=False)
    indexed_sha: str = field(default="", repr=False, compare=False)
    """The head that `files`, `commits` and `refs/pull/N/head` stand for."""
    merge_tests: dict[tuple[str, str], bool] = field(default_factory=dict, repr=False, compare=False)


@dataclass(eq=False, kw_only=True)
class Comment(Post):
    """In the conversation, or, with a `review`, on a line."""

    id: int
    issue: Issue = field(repr=False)
    review: "Review | None" = field(default=None, repr=False)
    path: str | None = None
    line: int | None = None
    anchor: Anchor | None = field(default=None, repr=False)
    current_line: int | None = field(default=None, repr=False)
    """Where later pushes have moved the line; None once one has changed it."""
    parent: "Comment | None" = field(default=None, repr=False)
    replies: list["Comment"] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Review:
    id: int
    pull: Pull = field(repr=False)
    author: str
    state: str
    body: str
    commit: str
    by_bot: bool = False
    comments: list[Comment] = field(default_factory=list)
    created: datetime = field(default_factory=now, repr=False)


@dataclass(eq=False, kw_only=True)
class Check:
    """One attempt. With Actions, the job and its check run share the id."""

    id: int
    run_id: int
    """Of the check suite and the workflow run, which later attempts keep."""
    attempt: int
    kind: CheckKind
    sha: str
    branch: str | None
    name: str
    conclusion: str | None = None
    has_job: bool = True
    """False while its workflow waits, and so shows no check run."""
    log: str = field(default="", repr=False)
    created: datetime = field(default_factory=now, repr=False)
    updated: datetime = field(default_factory=now, repr=False)


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: list[str]
    name: str
    email: str
    date: datetime
    message: str
    signed: bool
