"""The parts of GitHub's JSON about checks that Hushfix reads."""

from pydantic import AwareDatetime, BaseModel

from integrations.github.payloads import Identified, Text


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
