"""The parts of GitHub's JSON that Hushfix reads."""

from pydantic import AwareDatetime, BaseModel, Field

from engine.domain.forge import PullRequest


class Repo(BaseModel):
    full_name: str
    default_branch: str
    private: bool
    clone_url: str


class RepoId(BaseModel):
    id: int


class Branch(BaseModel):
    ref: str
    repo: RepoId | None = None
    """None once a fork is deleted."""


class Pull(BaseModel):
    number: int
    html_url: str
    state: str
    merged_at: str | None
    draft: bool = False
    head: Branch
    base: Branch

    def comes_from(self, branch: str) -> bool:
        return self.head.ref == branch and self.head.repo == self.base.repo

    def plain(self) -> PullRequest:
        return PullRequest(
            number=self.number,
            url=self.html_url,
            head=self.head.ref,
            state="open" if self.state == "open" else "merged" if self.merged_at else "closed",
            draft=self.draft,
        )


class User(BaseModel):
    type: str


class Review(BaseModel):
    state: str
    user: User | None
    """None once the account is deleted."""

    @property
    def submitted_by_person(self) -> bool:
        return self.state.upper() != "PENDING" and not (self.user and self.user.type == "Bot")


class Installation(BaseModel):
    id: int
    permissions: dict[str, str]


class InstallationToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: AwareDatetime
