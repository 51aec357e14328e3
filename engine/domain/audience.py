"""Who can read a Thread, and so what a model working for it may be shown."""

from dataclasses import dataclass
from enum import StrEnum


class Circle(StrEnum):
    PUBLIC = "public"
    REPOSITORY = "repository"
    SHARED = "shared"
    TEAM = "team"
    PRIVATE = "private"
    # A private channel with guests: it reads as little as a shared one, and nobody else reads it.
    PRIVATE_SHARED = "private_shared"


_TEAM_READS = frozenset({Circle.PUBLIC, Circle.REPOSITORY, Circle.SHARED, Circle.TEAM})


@dataclass(frozen=True, slots=True)
class Audience:
    circle: Circle
    scope: str = ""
    """The repository's name or the channel's id; empty for public and team."""
    granted: frozenset[str] = frozenset()
    """Private repositories that it reads besides. Never stored: `Policy.viewer` adds today's."""

    @classmethod
    def parse(cls, key: str) -> "Audience":
        circle, _, scope = key.partition(":")
        return cls(Circle(circle), scope)

    def __str__(self) -> str:
        return f"{self.circle}:{self.scope}" if self.scope else str(self.circle)

    @property
    def is_private(self) -> bool:
        return self.circle not in _TEAM_READS

    @property
    def circles_read(self) -> frozenset[Circle]:
        """The circles that this Audience reads in full. It also reads itself."""
        return _TEAM_READS if self.circle in (Circle.TEAM, Circle.PRIVATE) else frozenset({Circle.PUBLIC})

    def reads(self, other: "Audience") -> bool:
        return (
            str(other) == str(self)
            or other.circle in self.circles_read
            or (other.circle is Circle.REPOSITORY and other.scope in self.granted)
        )


PUBLIC = Audience(Circle.PUBLIC)
TEAM = Audience(Circle.TEAM)
