"""Who is who: members, guests, other organisations, bots and user groups."""

import asyncio
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import structlog

from bot.slack.cache import Cache
from bot.slack.client import PAGE_SIZE, SlackClient, SlackRefused, next_cursor
from bot.slack.identity import Identity
from bot.slack.manifest import BOT_NAME
from bot.slack.payloads import Message
from engine.domain.errors import Unavailable
from engine.domain.source import Sender, SenderKind

log = structlog.get_logger()

_SLACKBOT = "USLACKBOT"
_ROSTER_PATIENCE = 60.0
# A name is a nicety, so an event waits for only a few, and not for long.
_NAMES_PER_MESSAGE = 5
_NAME_PATIENCE = 0.5


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    guest: bool = False
    """A guest, or someone from another organisation."""
    deactivated: bool = False
    is_bot: bool = False
    bot_id: str | None = None


class People:
    def __init__(self, client: SlackClient, me: Identity, user_groups: Collection[str], lifetime: float) -> None:
        self.user_groups = tuple(user_groups)
        self._client = client
        self._me = me
        self._self = Sender(me.user_id, BOT_NAME, SenderKind.SELF, frozenset({me.bot_id}))
        self._people = Cache(self._load_person, lifetime)
        self._groups = Cache(self._load_group, lifetime)
        # One entry: the time at which users.list was last read to its end.
        self._roster = Cache(self._load_roster, lifetime)
        self._maybe_guests: set[str] = set()

    async def close(self) -> None:
        for cache in (self._roster, self._people, self._groups):
            await cache.close()

    async def refresh(self) -> None:
        await asyncio.gather(self._roster.refresh(""), *map(self._groups.refresh, self.user_groups))

    async def get(self, user_id: str) -> Person:
        return await self._people.get(user_id)

    async def author(self, message: Message) -> Sender:
        user_id = message.user
        if user_id == self._me.user_id or message.bot_id == self._me.bot_id:
            return self._self
        person = await self._people.get(user_id) if user_id else None
        foreign = self._me.rules_out(message.user_team or message.team)
        if person and not message.bot_id:
            return await self._sender(person, foreign)
        # Anyone can install a listed app elsewhere, or post through it with their own token.
        # Neither lends the app's standing to them, nor a person's standing to the app.
        aliases = {
            message.app_id or message.bot_profile.app_id,
            user_id if person and person.is_bot else None,
        }
        if foreign or (person and person.guest):
            aliases.clear()
        bot_id = str(message.bot_id)
        name = message.bot_profile.name or message.username or bot_id
        return Sender(bot_id, name, SenderKind.BOT, frozenset(filter(None, aliases)))

    async def current(self, sender_id: str, organisation: str | None = None) -> Sender:
        """Asks Slack, whatever is cached."""
        if sender_id in (self._me.user_id, self._me.bot_id):
            return self._self
        if sender_id.startswith("B"):
            return await self._current_bot(sender_id)
        groups = asyncio.gather(*map(self._groups.refresh, self.user_groups))
        person, members = await asyncio.gather(self._people.refresh(sender_id), groups)
        return _as_sender(person, self._me.rules_out(organisation), zip(self.user_groups, members, strict=True))

    def name(self, user_id: str) -> str | None:
        if user_id == self._me.user_id:
            return BOT_NAME
        person = self._people.peek(user_id)
        return person.name if person else None

    async def learn_names(self, user_ids: Collection[str]) -> None:
        lookups = map(self._people.get, sorted(user_ids)[:_NAMES_PER_MESSAGE])
        try:
            await asyncio.wait_for(asyncio.gather(*lookups, return_exceptions=True), _NAME_PATIENCE)
        except TimeoutError:
            log.debug("slack names are late; showing ids")

    async def learn(self, user_ids: Collection[str]) -> None:
        """Make these people known to `has_guest`. Only those whom the roster lacks cost a call each."""
        if any(self._people.peek(user_id) is None for user_id in user_ids) and not self._roster.peek(""):
            try:
                await asyncio.wait_for(self._roster.get(""), _ROSTER_PATIENCE)
            except TimeoutError:
                raise Unavailable("Slack's member list is still loading.") from None
        for user_id in user_ids:
            if self._people.peek(user_id) is None:
                await self._people.get(user_id)

    def has_guest(self, user_ids: frozenset[str]) -> bool:
        suspects = map(self._people.peek, self._maybe_guests & user_ids)
        return any(person is None or (person.guest and not person.deactivated) for person in suspects)

    async def user_changed(self, user: dict[str, Any]) -> None:
        # Most of these events are about a status or a picture. The others may be late or out of
        # order, so they only prompt a lookup.
        if self._person(user) != self._people.peek(user["id"]):
            self._people.forget(user["id"])
            await self._people.get(user["id"])

    def groups_changed(self) -> None:
        for group_id in self.user_groups:
            self._groups.forget(group_id)

    async def _sender(self, person: Person, foreign: bool) -> Sender:
        return _as_sender(person, foreign, [(group, await self._groups.get(group)) for group in self.user_groups])

    async def _current_bot(self, bot_id: str) -> Sender:
        try:
            bot = (await self._client.bots_info(bot=bot_id))["bot"]
        except SlackRefused as refusal:
            if refusal.code != "bot_not_found":
                raise
            return Sender(bot_id, bot_id, SenderKind.OUTSIDER)
        kind = SenderKind.OUTSIDER if bot.get("deleted") else SenderKind.BOT
        aliases = frozenset(filter(None, (bot.get("app_id"), bot.get("user_id"))))
        return Sender(bot_id, bot.get("name") or bot_id, kind, aliases)

    def _person(self, user: dict[str, Any]) -> Person:
        profile = user.get("profile") or {}
        enterprise = (user.get("enterprise_user") or {}).get("enterprise_id")
        ours = user.get("team_id") == self._me.team_id or (enterprise and enterprise == self._me.enterprise_id)
        restricted = user.get("is_restricted") or user.get("is_ultra_restricted") or user.get("is_stranger")
        slackbot = user["id"] == _SLACKBOT
        person = Person(
            id=user["id"],
            name=profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"],
            guest=bool(restricted or not ours) and not slackbot,
            deactivated=bool(user.get("deleted")),
            # Slackbot says whatever anyone puts in a reminder, and is not flagged as a bot.
            is_bot=bool(user.get("is_bot")) or slackbot,
            bot_id=profile.get("bot_id"),
        )
        if person.guest:
            self._maybe_guests.add(person.id)
        return person

    async def _load_person(self, user_id: str) -> Person:
        try:
            return self._person((await self._client.users_info(user=user_id))["user"])
        except SlackRefused as refusal:
            if refusal.code not in ("user_not_found", "user_not_visible"):
                raise
            return self._person({"id": user_id})

    async def _load_group(self, group_id: str) -> frozenset[str]:
        try:
            return frozenset((await self._client.usergroups_users_list(usergroup=group_id))["users"])
        except SlackRefused as refusal:
            # One mistyped group must not stop everyone's messages.
            log.warning("slack user group counts as empty", group=group_id, reason=str(refusal))
            return frozenset()

    async def _load_roster(self, _: str) -> float:
        cursor = None
        while True:
            asked_at = time.monotonic()
            try:
                page = await self._client.users_list(cursor=cursor, limit=PAGE_SIZE * 5)
            except Unavailable as error:
                if not error.retry_after:
                    raise
                # A big workspace is always throttled on the way; starting over would never finish.
                await asyncio.sleep(error.retry_after)
                continue
            for user in page["members"]:
                self._people.put(user["id"], self._person(user), asked_at)
            if not (cursor := next_cursor(page)):
                return asked_at


def _as_sender(person: Person, foreign: bool, groups: Iterable[tuple[str, frozenset[str]]]) -> Sender:
    if foreign or person.guest or person.deactivated:
        return Sender(person.id, person.name, SenderKind.OUTSIDER)
    if person.is_bot:
        return Sender(person.bot_id or person.id, person.name, SenderKind.BOT, frozenset({person.id}))
    aliases = frozenset(group for group, members in groups if person.id in members)
    return Sender(person.id, person.name, SenderKind.MEMBER, aliases)
