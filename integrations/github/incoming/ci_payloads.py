"""The parts of GitHub's JSON about commits and their checks that Hushfix reads."""

from datetime import datetime

from pydantic import AwareDatetime, BaseModel

from integrations.github.payloads import Identified, Text


class Sha(BaseModel):
    sha: str


class BranchHead(BaseModel):
    commit: Sha


class Signature(BaseModel):
    name: Text = ""
    date: AwareDatetime | None = None


class GitCommit(BaseModel):
    message: Text
    author: Signature | None = None
    committer: Signature | None = None


class Commit(Sha):
    commit: GitCommit
    parents: list[Sha]

    @property
    def author_name(self) -> str:
        return (self.commit.author or Signature()).name[:100] or "an unnamed author"

    @property
    def subject(self) -> str:
        return self.commit.message.partition("\n")[0][:200]

    @property
    def committed_at(self) -> datetime | None:
        return (self.commit.committer or Signature()).date


class Job(Identified):
    name: Text
    conclusion: str | None = None
    completed_at: AwareDatetime | None = None
    html_url: Text = ""


class Output(BaseModel):
    title: Text = ""
    summary: Text = ""
    text: Text = ""


class App(BaseModel):
    slug: str = ""


class CheckRun(Job):
    output: Output = Output()
    app: App | None = None
    check_suite: Identified | None = None

    @property
    def summary(self) -> str:
        return "\n\n".join(filter(None, (self.output.title, self.output.summary, self.output.text)))

    @property
    def job_id(self) -> int | None:
        """An Actions job and its check run have the same id."""
        return self.id if self.app and self.app.slug == "github-actions" else None


class WorkflowRun(Identified):
    workflow_id: int
    name: Text = ""
    event: str
    conclusion: str | None = None


class Status(BaseModel):
    context: Text
    state: str
    description: Text = ""
    target_url: Text = ""
    updated_at: AwareDatetime

    @property
    def conclusion(self) -> str | None:
        return None if self.state == "pending" else self.state
