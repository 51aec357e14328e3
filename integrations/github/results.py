"""The results of a commit's checks, from whichever of GitHub's three APIs the credential may read."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from engine.domain.forge import CheckState
from integrations.github.client import Missing, Need
from integrations.github.incoming.ci_payloads import CheckRun, Job, Status, WorkflowRun
from integrations.github.permissions import Permissions

FAILURES = frozenset({"failure", "timed_out", "error"})
READ_ACTIONS, READ_CHECKS, READ_STATUSES = "Actions: read", "Checks: read", "Commit statuses: read"

_STATES: dict[str | None, CheckState] = {
    None: CheckState.RUNNING,
    "success": CheckState.PASSED,
    "skipped": CheckState.SKIPPED,
    "neutral": CheckState.SKIPPED,
}
_PRECEDENCE = (CheckState.SKIPPED, CheckState.CUT_SHORT, CheckState.PASSED, CheckState.RUNNING, CheckState.FAILED)


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    conclusion: str | None
    """None while it runs."""
    at: datetime | None = None
    url: str = ""
    summary: str = ""
    job_id: int | None = None

    @property
    def state(self) -> CheckState:
        return CheckState.FAILED if self.failed else _STATES.get(self.conclusion, CheckState.CUT_SHORT)

    @property
    def failed(self) -> bool:
        return self.conclusion in FAILURES


def by_name(results: Iterable[Result]) -> dict[str, Result]:
    """Of two workflows that use one name, the failing one counts."""
    return {each.name: each for each in sorted(results, key=lambda each: _PRECEDENCE.index(each.state))}


class Results:
    def __init__(self, permissions: Permissions) -> None:
        self._client, self._repo = permissions.client, permissions.repo
        self._if_permitted = permissions.if_permitted

    async def runs(self, sha: str, with_passes: bool) -> list[Result] | None:
        """None if they may not be read."""
        runs = await self._if_permitted(READ_CHECKS, lambda: self._check_runs(sha))
        if runs is None:  # Every job is also a check run, so Actions adds nothing unless those are out of reach.
            runs = await self._if_permitted(READ_ACTIONS, lambda: self._jobs(sha, with_passes))
        return runs

    async def statuses(self, sha: str) -> list[Result] | None:
        return await self._if_permitted(READ_STATUSES, lambda: self._statuses(sha))

    async def unfinished_workflows(self, sha: str) -> list[Result]:
        """A job that needs another has no check until it starts, nor has a workflow that waits or cannot start."""
        runs = await self._if_permitted(READ_ACTIONS, lambda: self._workflow_runs(sha))
        results = by_name(Result(run.name, run.conclusion) for run in runs or ())
        return [each for each in results.values() if each.state in (CheckState.RUNNING, CheckState.CUT_SHORT)]

    async def _check_runs(self, sha: str) -> list[Result]:
        need = Need("list the checks of", READ_CHECKS)
        runs = await self._client.every(self._repo, f"/commits/{sha}/check-runs", CheckRun, need, inside="check_runs")
        latest = {(run.check_suite and run.check_suite.id, run.name): run for run in sorted(runs, key=lambda r: r.id)}
        return [
            Result(run.name, run.conclusion, run.completed_at, run.html_url, run.summary, run.job_id)
            for run in latest.values()
        ]

    async def _workflow_runs(self, sha: str) -> list[WorkflowRun]:
        need, query = Need("list the workflow runs of", READ_ACTIONS), {"head_sha": sha}
        try:
            runs = await self._client.every(self._repo, "/actions/runs", WorkflowRun, need, query, "workflow_runs")
        except Missing:  # A server without Actions.
            return []
        return list({(run.workflow_id, run.event): run for run in sorted(runs, key=lambda run: run.id)}.values())

    async def _jobs(self, sha: str, with_passes: bool) -> list[Result]:
        need = Need("list the workflow runs of", READ_ACTIONS)
        return [
            Result(job.name, job.conclusion, job.completed_at, job.html_url, "", job.id)
            for run in await self._workflow_runs(sha)
            if with_passes or run.conclusion != "success"
            for job in await self._client.every(self._repo, f"/actions/runs/{run.id}/jobs", Job, need, inside="jobs")
        ]

    async def _statuses(self, sha: str) -> list[Result]:
        need = Need("list the commit statuses of", READ_STATUSES)
        return [
            Result(each.context, each.conclusion, each.updated_at, each.target_url, each.description)
            for each in await self._client.every(self._repo, f"/commits/{sha}/status", Status, need, inside="statuses")
        ]
