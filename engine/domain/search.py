"""What a search asks for, and what it finds."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    THREAD = "thread"
    TICKET = "ticket"
    """With its pull request, and what was said in the Threads that it owns."""
    MEMORY = "memory"


@dataclass(frozen=True, slots=True)
class Query:
    words: str
    kinds: frozenset[Kind] = frozenset(Kind)
    since: float | None = None
    until: float | None = None
    without: frozenset[int] = frozenset()
    """Triggers to leave out, such as the question itself."""


@dataclass(frozen=True, slots=True)
class Hit:
    kind: Kind
    id: int
    messages: tuple[int, ...] = ()
    """The Triggers that match, the best first."""
