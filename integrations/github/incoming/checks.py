"""A commit's checks as the watcher reads them: with their logs, and a warning of what it may not see."""

from engine.domain.errors import Unavailable
from integrations.github.api import RateLimited
from integrations.github.client import Missing
from integrations.github.incoming.feed import Feed
from integrations.github.incoming.logs import LONGEST_EVIDENCE, job_log
from integrations.github.results import READ_ACTIONS, READ_CHECKS, READ_STATUSES, Result, Results, by_name


class Checks:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._results = Results(feed.permissions)

    async def of(self, sha: str, with_passes: bool = False) -> dict[str, Result]:
        """The latest result under each name."""
        if (runs := await self._results.runs(sha, with_passes)) is None:
            loss = f'Hushfix does not see failed checks there (for other CI systems an App needs "{READ_CHECKS}")'
            await self._feed.warn_lacking(READ_ACTIONS, loss)
        if (statuses := await self._results.statuses(sha)) is None:
            await self._feed.warn_lacking(READ_STATUSES, "Hushfix does not see failures that CI reports as a status")
        return by_name([*(statuses or ()), *(runs or ())])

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
