"""The keys under which the engine knows Slack's Threads and Triggers."""

from typing import NamedTuple

from engine.domain.errors import Refused

SOURCE_NAME = "slack"


class Address(NamedTuple):
    team: str
    channel: str
    """A channel's id, or a person's id for the direct messages with them."""
    ts: str | None = None

    @classmethod
    def parse(cls, key: str, team: str) -> "Address":
        source, *parts = key.split(":")
        if source != SOURCE_NAME or len(parts) not in (2, 3) or not all(parts) or parts[0] != team:
            raise Refused(f"{key} is not a place in the Slack workspace {team}.")
        return cls(*parts)

    @property
    def key(self) -> str:
        return ":".join(filter(None, (SOURCE_NAME, *self)))

    @property
    def is_person(self) -> bool:
        return self.channel.startswith(("U", "W"))
