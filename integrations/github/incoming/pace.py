"""How often each thing is read. The request budget follows from these numbers."""

import math
from dataclasses import dataclass

_USUAL_TICK = 10.0
_FEW_REPOS = 5


@dataclass(frozen=True, slots=True)
class Pace:
    tick: float
    """Seconds between two looks for new comments and reviews."""
    repos: int

    @property
    def ticks_a_sweep(self) -> int:
        """A sweep looks at what is less urgent: edits, the base branch, and who can see the repository."""
        seconds = 30 if self.repos <= _FEW_REPOS else 60
        return math.ceil(seconds / max(self.tick, _USUAL_TICK))

    @property
    def heads_a_tick(self) -> int:
        """Of each repository, for their checks."""
        return max(1, min(5, 20 // self.repos)) * math.ceil(self.tick / _USUAL_TICK)

    @property
    def merge_wait(self) -> float:
        """GitHub starts to work out whether a pull request can merge only when it is asked."""
        return min(self.tick, 2.0)

    @property
    def merge_refill(self) -> float:
        """Once a burst is spent, the seconds between two such questions."""
        return 2 * min(self.tick, _USUAL_TICK)

    @property
    def permission_retry(self) -> float:
        return 60 * min(self.tick, _USUAL_TICK)

    def check_wait(self, quiet: float, running: bool) -> float:
        """The longer a commit's checks have not changed, the less often they are read."""
        return min(quiet / 4, max(self.tick, min(self.tick, _USUAL_TICK) * (6 if running else 60)))

    def retry_wait(self, failures: int) -> float:
        return min(self.tick * 2.0 ** min(failures - 1, 5), max(self.tick, 120))
