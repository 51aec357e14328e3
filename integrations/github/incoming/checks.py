"""The results of a commit's checks, from whichever of GitHub's three APIs the credential may read."""

from dataclasses import dataclass
from datetime import datetime

from engine.domain.errors import Unavailable
from integrations.github.api import RateLimited
from integrations.github.client import Missing, Need
from integrations.github.incoming.ci_payloads import CheckRun, Job, Status, WorkflowRun
from integrations.github.incoming.feed import Feed
from integrations.github.incoming.logs import LONGEST_EVIDENCE, READ_ACTIONS, job_log

FAILURES = frozenset({"failure", "timed_out", "error"})

_READ_CHECKS, _READ_STATUSES = "Checks: read", "Commit statuses: read"


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    conclusion: str | None
    """None while it runs."""
    at: datetime | None
    url: str
    summary: str
    job_id: int | None = None

    @property
    def failed(self) -> bool:
        return self.conclusion in FAILURES


class Checks:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    async def of(self, sha: str, with_passes: bool = False) -> dict[str, Result]:
        """The latest result under each name. Of two workflows that use one name, the failing one counts."""
        feed = self._feed
        runs = await feed.if_permitted(_READ_CHECKS, lambda: self._check_runs(sha))
        if runs is None:  # Every job is also a check run, so Actions adds nothing unless those are out of reach.
            runs = await feed.if_permitted(READ_ACTIONS, lambda: self._jobs(sha, with_passes))
        if runs is None:
            loss = f'Hushfix does not see failed checks there (for other CI systems an App needs "{_READ_CHECKS}")'
            await feed.warn_lacking(READ_ACTIONS, loss)
        statuses = await feed.if_permitted(_READ_STATUSES, lambda: self._statuses(sha))
        if statuses is None:
            await feed.warn_lacking(_READ_STATUSES, "Hushfix does not see failures that CI reports as a status")
        results = [*(statuses or ()), *(runs or ())]
        return {each.name: each for each in sorted(results, key=lambda each: (each.failed, not each.conclusion))}

    async def evidence(self, result: Result) -> str:
        feed, job_id = self._feed, result.job_id
        log = None
        try:
            if job_id is not None:
                log = await feed.if_permitted(READ_ACTIONS, lambda: job_log(feed.client, feed.repo, job_id))
                if log is None:
                    await feed.warn_lacking(READ_ACTIONS, "Hushfix cannot read the logs of failed jobs")
                    log = f"{result.summary}\n\nThe job's log could not be read: a permission is missing.".strip()
        except RateLimited:
            raise
        except (Missing, Unavailable) as error:  # Logs expire, and the failure is worth knowing without one.
            log = f"{result.summary}\n\nThe job's log could not be read: {error}".strip()
        return (log or result.summary)[:LONGEST_EVIDENCE]

    async def _check_runs(self, sha: str) -> list[Result]:
        feed, need = self._feed, Need("list the checks of", _READ_CHECKS)
        runs = await feed.client.every(feed.repo, f"/commits/{sha}/check-runs", CheckRun, need, inside="check_runs")
        latest = {(run.check_suite and run.check_suite.id, run.name): run for run in sorted(runs, key=lambda r: r.id)}
        return [
            Result(run.name, run.conclusion, run.completed_at, run.html_url, run.summary, run.job_id)
            for run in latest.values()
        ]

    async def _jobs(self, sha: str, with_passes: bool) -> list[Result]:
        feed, need = self._feed, Need("list the workflow runs of", READ_ACTIONS)
        try:
            query = {"head_sha": sha}
            runs = await feed.client.every(feed.repo, "/actions/runs", WorkflowRun, need, query, "workflow_runs")
        except Missing:  # A server without Actions.
            return []
        latest = {(run.workflow_id, run.event): run for run in sorted(runs, key=lambda run: run.id)}
        return [
            Result(job.name, job.conclusion, job.completed_at, job.html_url, "", job.id)
            for run in latest.values()
            if with_passes or run.conclusion != "success"
            for job in await feed.client.every(feed.repo, f"/actions/runs/{run.id}/jobs", Job, need, inside="jobs")
        ]

    async def _statuses(self, sha: str) -> list[Result]:
        feed, need = self._feed, Need("list the commit statuses of", _READ_STATUSES)
        return [
            Result(each.context, each.conclusion, each.updated_at, each.target_url, each.description)
            for each in await feed.client.every(feed.repo, f"/commits/{sha}/status", Status, need, inside="statuses")
        ]
