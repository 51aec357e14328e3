"""What the headers of GitHub's answers tell: how much quota is left, and what time it is there."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from integrations.github.api import Answer, RateLimited

# Watching stops short of the limit, so that answers and pull requests can still go out.
_RESERVED_SHARE = 0.02


class Gauges:
    def __init__(self, by_owner: bool) -> None:
        self._by_owner = by_owner
        self._resting_until: dict[str, float] = {}
        self.skew = 0.0
        """Seconds to add to this machine's clock to get GitHub's. It errs on the early side."""

    def note(self, repo: str, answer: Answer) -> None:
        headers, now = answer.headers, time.time()
        with suppress(KeyError, ValueError):
            stated = parsedate_to_datetime(headers["date"]).timestamp()
            # The header has whole seconds, and was written at some moment during the request.
            self.skew = 0.0 if answer.asked_at - 1 <= stated <= now else stated - now
        with suppress(KeyError, ValueError):
            if int(headers["x-ratelimit-remaining"]) < _RESERVED_SHARE * int(headers["x-ratelimit-limit"]):
                self.rest(repo, int(headers["x-ratelimit-reset"]) - now - self.skew)

    def rest(self, repo: str, seconds: float) -> None:
        self._resting_until[self._account(repo)] = time.monotonic() + seconds

    def require_quota(self, repo: str) -> None:
        """For work that can wait. One repository's limit holds for all that share its quota."""
        if (wait := self._resting_until.get(self._account(repo), 0.0) - time.monotonic()) > 0:
            raise RateLimited(wait)

    def _account(self, repo: str) -> str:
        return repo.partition("/")[0].lower() if self._by_owner else ""
