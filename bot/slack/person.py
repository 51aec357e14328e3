"""One account, as Slack's directory describes it and as the engine sees it."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.slack.identity import Identity
from bot.slack.payloads import Json
from engine.domain.source import Sender, SenderKind

_SLACKBOT = "USLACKBOT"


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    guest: bool = False
    """A guest, or someone from another organisation."""
    deactivated: bool = False
    is_bot: bool = False
    bot_id: str | None = None


def as_person(user: Json, me: Identity) -> Person:
    profile = user.get("profile") or {}
    enterprise = (user.get("enterprise_user") or {}).get("enterprise_id")
    ours = user.get("team_id") == me.team_id or (enterprise and enterprise == me.enterprise_id)
    restricted = user.get("is_restricted") or user.get("is_ultra_restricted") or user.get("is_stranger")
    slackbot = user["id"] == _SLACKBOT
    return Person(
        id=user["id"],
        name=profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"],
        guest=bool(restricted or not ours) and not slackbot,
        deactivated=bool(user.get("deleted")),
        # Slackbot says whatever anyone puts in a reminder, and is not flagged as a bot.
        is_bot=bool(user.get("is_bot")) or slackbot,
        bot_id=profile.get("bot_id"),
    )


def as_sender(person: Person, foreign: bool, groups: Iterable[tuple[str, frozenset[str]]]) -> Sender:
    if foreign or person.guest or person.deactivated:
        return Sender(person.id, person.name, SenderKind.OUTSIDER)
    if person.is_bot:
        return Sender(person.bot_id or person.id, person.name, SenderKind.BOT, frozenset({person.id}))
    aliases = frozenset(group for group, members in groups if person.id in members)
    return Sender(person.id, person.name, SenderKind.MEMBER, aliases)
