"""A hosted repository, and what people do to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from integrations.standins.github import git
from integrations.standins.server import LoopbackServer

PERSON = "developer"


@dataclass(frozen=True)
class Review:
    author: str
    state: str
    commit: str


@dataclass
class Pull:
    number: int
    title: str
    body: str
    head: str
    base: str
    draft: bool
    url: str
    author: str
    head_sha: str
    fork: "Repo | None" = None
    state: Literal["open", "merged", "closed"] = "open"
    reviews: list[Review] = field(default_factory=list)


@dataclass(eq=False)
class Repo:
    server: LoopbackServer = field(repr=False)
    id: int
    name: str
    path: Path
    private: bool
    default_branch: str
    app_installed: bool = True
    supports_drafts: bool = True
    pulls: list[Pull] = field(default_factory=list)
    former_names: list[str] = field(default_factory=list)
    heads: dict[str, str] = field(default_factory=dict)
    """The branches as of the last push, for conditions that cannot await."""
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]

    @property
    def url(self) -> str:
        return f"{self.server.url}/{self.name}"

    @property
    def clone_url(self) -> str:
        return f"{self.url}.git"

    async def git(self, *arguments: str) -> str:
        """Run git in the hosted repository, and return its output unstripped."""
        return (await git.run_git(self.path, *arguments)).decode(errors="replace")

    async def branches(self) -> dict[str, str]:
        listing = await self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listing.splitlines())

    async def commit(self, files: Mapping[str, str], message: str, branch: str | None = None) -> str:
        """A person's push. A new branch starts from the default one."""
        branch = branch or self.default_branch
        heads = await self.branches()
        parent = heads.get(branch) or heads[self.default_branch]
        commit = await git.commit_files(self.path, branch, files, message, parent)
        await self.pushed()
        return commit

    def open_pull(
        self,
        head: str,
        base: str | None = None,
        *,
        title: str = "A change",
        body: str = "",
        draft: bool = False,
        author: str = PERSON,
        fork: "Repo | None" = None,
    ) -> Pull:
        number = len(self.pulls) + 1
        pull = Pull(
            number=number,
            title=title,
            body=body,
            head=head,
            base=base or self.default_branch,
            draft=draft,
            url=f"{self.url}/pull/{number}",
            author=author,
            head_sha=(fork or self).heads[head],
            fork=fork,
        )
        self.pulls.append(pull)
        self.server.changed()
        return pull

    def review(self, pull: Pull, author: str = "reviewer", state: str = "APPROVED") -> None:
        """An author whose name ends in `[bot]` is a bot. A `PENDING` review is not yet submitted."""
        pull.reviews.append(Review(author, state, pull.head_sha))
        self.server.changed()

    def close(self, pull: Pull) -> None:
        pull.state = "closed"
        self.server.changed()

    async def merge(self, pull: Pull) -> None:
        if pull.state != "open":
            raise ValueError(f"Pull request {pull.number} is {pull.state}")
        if pull.fork:
            await self.git("fetch", str(pull.fork.path), pull.head_sha)
        message = f"Merge pull request #{pull.number} from {(pull.fork or self).owner}/{pull.head}"
        await git.merge(self.path, pull.base, pull.head_sha, message)
        pull.state = "merged"
        await self.pushed()

    def rename(self, name: str) -> None:
        self.former_names.append(self.name)
        self.name = name
        for pull in self.pulls:
            pull.url = f"{self.url}/pull/{pull.number}"
        self.server.changed()

    async def pushed(self) -> None:
        """Open pull requests follow their branch, and close when it is deleted."""
        self.heads = await self.branches()
        for pull in self.pulls:
            if pull.state == "open" and not pull.fork:
                pull.head_sha = self.heads.get(pull.head, pull.head_sha)
                if pull.head not in self.heads or pull.base not in self.heads:
                    pull.state = "closed"
        self.server.changed()


def find_repo(repos: list[Repo], name: str) -> Repo | None:
    """As on GitHub, case does not matter, and an old name works until another repository takes it."""
    by_name = {old.lower(): repo for repo in repos for old in repo.former_names}
    by_name |= {repo.name.lower(): repo for repo in repos}
    return by_name.get(name.lower())
