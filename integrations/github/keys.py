"""The keys of Threads and Triggers."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from urllib.parse import quote

from engine.domain.errors import Refused

SOURCE = "github"

_KEY = re.compile(rf"{SOURCE}:([^:]+):(?:([0-9]+)|branch)(?::([a-z]+):(.+))?")


class Part(StrEnum):
    """What a Trigger's key names within its Thread."""

    OPENING = "opening"
    COMMENT = "comment"
    REVIEW = "review"
    LINE = "line"
    ASSIGNED = "assigned"
    PUSH = "push"
    CHECK = "check"
    CONFLICT = "conflict"
    MERGED = "merged"
    CLOSED = "closed"
    REOPENED = "reopened"


@dataclass(frozen=True, slots=True)
class Key:
    repo: str
    number: int | None
    """None for the base branch."""
    part: str = ""
    id: str = ""

    @classmethod
    def parse(cls, key: str) -> "Key":
        if not (found := _KEY.fullmatch(key)):
            raise Refused(f"{key!r} names nothing on GitHub.")
        repo, number, part, part_id = found.groups("")
        return cls(repo, int(number) if number else None, part, part_id)

    def at(self, part: Part, *ids: int | str) -> "Key":
        return replace(self, part=part, id=":".join(quote(str(each), safe="") for each in ids))

    @property
    def thread(self) -> "Key":
        return Key(self.repo, self.number)

    @property
    def numbered(self) -> int:
        if self.number is None:
            raise Refused(f"The base branch of {self.repo} is no issue or pull request, and takes no comments.")
        return self.number

    def __str__(self) -> str:
        thread = f"{SOURCE}:{self.repo}:{'branch' if self.number is None else self.number}"
        return f"{thread}:{self.part}:{self.id}" if self.part else thread
