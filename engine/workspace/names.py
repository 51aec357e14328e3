"""The names of workspaces. A Machine keeps nothing else about them, so a name says all that the engine has to know."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

_WARM = re.compile(r"setup-([0-9a-f]{10})-([0-9a-f]{10})-([0-9]{1,12})-([0-9a-f]{40})")


@dataclass(frozen=True, slots=True)
class Warm:
    """A sealed workspace in which `setup` has run."""

    family: str
    """The digest of its repository's name."""
    setup: str
    made_at: int
    commit: str

    @property
    def name(self) -> str:
        return f"setup-{self.family}-{self.setup}-{self.made_at}-{self.commit}"


def warm_among(names: Iterable[str]) -> list[Warm]:
    """The newest first."""
    found = [Warm(one[1], one[2], int(one[3]), one[4]) for one in map(_WARM.fullmatch, names) if one]
    return sorted(found, key=lambda warm: -warm.made_at)


def new_name(purpose: str) -> str:
    return f"{purpose}-{secrets.token_hex(6)}"


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:10]
