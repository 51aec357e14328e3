"""The parts of GitHub's JSON that Hushfix reads."""

from typing import Annotated, ClassVar

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from engine.domain.forge import PullRequest
from integrations.github import markers
from integrations.github.keys import Key

Text = Annotated[str, BeforeValidator(lambda value: str(value or "").replace("\0", ""))]
"""GitHub gives null for an empty text, and PostgreSQL stores no NUL."""


class Repo(BaseModel):
    full_name: str
    default_branch: str
    private: bool
    visibility: str | None = None
    clone_url: str

    @property
    def is_public(self) -> bool:
        return not self.private and self.visibility != "internal"


class User(BaseModel):
    login: str
    type: str = "User"

    @property
    def id(self) -> str:
        return f"@{self.login.lower()}"


GHOST = User(login="ghost")
Account = Annotated[User, BeforeValidator(lambda value: value or GHOST)]
"""GitHub gives null for a deleted account."""


class Permission(BaseModel):
    permission: str


class Identified(BaseModel):
    id: int


class Reaction(Identified):
    user: Account
    content: str


class Written(Identified):
    user: Account
    body: Text = ""
    html_url: str

    def is_ours(self, login: str) -> bool:
        """A token's owner also writes as themselves, and anyone can copy a marker, so it takes both."""
        return self.user.id == f"@{login}" and bool(markers.line_of(self.body))


class Comment(Written):
    created_at: AwareDatetime
    updated_at: AwareDatetime


class IssueComment(Comment):
    issue_url: str

    @property
    def number(self) -> int:
        return int(self.issue_url.rpartition("/")[2])

    @property
    def is_pull(self) -> bool:
        return self.html_url.split("/")[-2] == "pull"


class LineComment(Comment):
    pull_request_url: str
    pull_request_review_id: int | None = None
    in_reply_to_id: int | None = None
    path: str
    diff_hunk: Text = ""
    line: int | None = None
    start_line: int | None = None
    original_line: int | None = None
    original_start_line: int | None = None
    side: str | None = None
    is_pull: ClassVar[bool] = True

    @property
    def number(self) -> int:
        return int(self.pull_request_url.rpartition("/")[2])


class Review(Written):
    state: Annotated[str, BeforeValidator(lambda value: str(value).upper())]
    submitted_at: AwareDatetime | None = None

    @property
    def submitted_by_person(self) -> bool:
        return self.state != "PENDING" and self.user.type != "Bot"


class Opening(Comment):
    """What issues and pull requests have in common."""

    number: int
    title: Text
    state: str
    closed_at: AwareDatetime | None = None


class Issue(Opening):
    pull_request: dict[str, object] | None = None
    assignees: list[Account] | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None


class IssueEvent(Identified):
    event: str
    created_at: AwareDatetime
    assignee: User | None = None


class Branch(BaseModel):
    ref: str
    sha: str
    repo: Identified | None = None
    """None once a fork is deleted."""


class Pull(Opening):
    merged_at: AwareDatetime | None
    draft: bool = False
    head: Branch
    base: Branch
    mergeable: bool | None = None
    """None in listings, and while GitHub works it out."""
    requested_reviewers: list[Account] | None = None
    is_pull: ClassVar[bool] = True

    @property
    def from_fork(self) -> bool:
        return self.head.repo != self.base.repo

    def plain(self, repo: str) -> PullRequest:
        return PullRequest(
            number=self.number,
            url=self.html_url,
            head=self.head.ref,
            state="open" if self.state == "open" else "merged" if self.merged_at else "closed",
            draft=self.draft,
            thread_key=str(Key(repo, self.number)),
            base=self.base.ref,
            from_fork=self.from_fork,
            author=self.user.id,
            title=self.title,
            body=markers.without(self.body),
            commit=self.head.sha,
        )


class ChangedFile(BaseModel):
    filename: str
    previous_filename: str | None = None


class Rule(BaseModel):
    type: str


class Switch(BaseModel):
    enabled: bool


class Installation(BaseModel):
    id: int
    app_slug: str
    permissions: dict[str, str]


class InstallationToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: AwareDatetime
