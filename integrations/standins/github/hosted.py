"""A hosted repository's state, and what can be read from it."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from integrations.standins.github import diffs, git
from integrations.standins.github.records import Check, Comment, Commit, Issue, Pull, Review, now
from integrations.standins.github.webhooks import WebhookSender

PERSON = "developer"
NO_COMMIT = "0" * 40


@dataclass(eq=False, repr=False)
class Hosted:
    server: WebhookSender
    id: int
    name: str
    path: Path
    private: bool
    default_branch: str
    app_installed: bool = True
    supports_drafts: bool = True
    signatures_required: bool = False
    sends_webhooks: bool = True
    is_fork: bool = False
    permissions: dict[str, Literal["admin", "write", "read"]] = field(default_factory=dict)
    teams: set[str] | None = None
    """The slugs of the teams with access. None is every team."""
    next_number: int = 1
    issues: list[Issue] = field(default_factory=list)
    pulls: list[Pull] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    bot_comments: list[Comment | Review] = field(default_factory=list)
    """All that was written through REST, oldest first, even if since deleted. A review counts if it has a body."""
    former_names: list[str] = field(default_factory=list)
    heads: dict[str, str] = field(default_factory=dict)
    """The branches as of the last push, for conditions that cannot await."""
    signed: set[str] = field(default_factory=set)
    """People's commits, which count as signed without a key."""
    upstreams: set["Hosted"] = field(default_factory=set)
    """The repositories that have pull requests from this one."""
    created: datetime = field(default_factory=now)
    pushing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _ids: Counter[str] = field(default_factory=Counter)
    _indexing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __repr__(self) -> str:
        return f"<Repo {self.name}>"

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]

    @property
    def url(self) -> str:
        return f"{self.server.url}/{self.name}"

    @property
    def clone_url(self) -> str:
        return f"{self.url}.git"

    def new_id(self, kind: str) -> int:
        """As on GitHub, ids outgrow 32 bits, and things of different kinds can share one."""
        self._ids[kind] += 1
        return 5_000_000_000 + self.id * 1_000_000 + self._ids[kind]

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1

    def permission(self, login: str) -> str | None:
        return next((level for name, level in self.permissions.items() if name.lower() == login.lower()), None)

    def latest_checks(self) -> list[Check]:
        return list({check.run_id: check for check in self.checks}.values())

    async def git(self, *arguments: str) -> str:
        """Run git in the hosted repository, and return its output unstripped."""
        return (await git.run_git(self.path, *arguments)).decode(errors="replace")

    async def branches(self) -> dict[str, str]:
        listing = await self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listing.splitlines())

    async def find_commit(self, ref: str) -> Commit | None:
        if not re.fullmatch(r"\w[^\s~^:\0]*", ref) or ".." in ref:
            return None
        try:
            return (await self.log("-1", f"{ref}^{{commit}}"))[0]
        except git.GitError:
            return None

    async def log(self, *revisions: str) -> list[Commit]:
        """Oldest first."""
        listing = await self.git("log", "-z", "--reverse", "--format=%H%n%T%n%P%n%an%n%ae%n%aI%n%B", *revisions, "--")
        commits = []
        for entry in listing.split("\0")[:-1]:
            sha, tree, parents, name, email, date, message = entry.split("\n", 6)
            moment, signed = datetime.fromisoformat(date), sha in self.signed
            commits.append(Commit(sha, tree, parents.split(), name, email, moment, message.rstrip("\n"), signed))
        return commits

    async def files_changed(self, base: str, head: str) -> list[diffs.FileDiff]:
        try:
            base = (await self.git("merge-base", base, head)).strip()
        except git.GitError:
            base = git.EMPTY_TREE
        return await diffs.between(self.path, base, head)

    async def index_pulls(self) -> None:
        """Bring each pull request's ref, files and commits up to its head."""
        async with self._indexing:
            for pull in self.pulls:
                if (sha := pull.head_sha) == pull.indexed_sha:
                    continue
                if pull.fork:
                    await self.git("fetch", "--no-tags", str(pull.fork.path), sha)
                    self.signed |= pull.fork.signed
                await self.git("update-ref", f"refs/pull/{pull.number}/head", sha)
                pull.files = await self.files_changed(pull.base_sha, sha)
                pull.commits = (await self.git("rev-list", "--reverse", f"{pull.base_sha}..{sha}")).split()
                for comment in pull.line_comments:
                    if comment.anchor and comment.anchor.side == "RIGHT" and comment.path and comment.line:
                        old = comment.anchor.commit
                        comment.current_line = await diffs.follow_line(self.path, old, sha, comment.path, comment.line)
                pull.indexed_sha = sha

    async def mergeable(self, pull: Pull) -> bool | None:
        """The first request after either branch has moved only starts the test."""
        if pull.state != "open":
            return None
        pair = self.heads[pull.base], pull.head_sha
        if pair in pull.merge_tests:
            return pull.merge_tests[pair]
        pull.merge_tests[pair] = await git.merges_cleanly(self.path, *pair)
        return None


def find_repo(repos: Sequence[Hosted], name: str) -> Hosted | None:
    """As on GitHub, case does not matter, and an old name works until another repository takes it."""
    by_name = {old.lower(): repo for repo in repos for old in repo.former_names}
    by_name |= {repo.name.lower(): repo for repo in repos}
    return by_name.get(name.lower())
