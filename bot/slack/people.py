"""Who is who: members, guests, other organisations, bots and user groups."""

import asyncio
import math
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import structlog

from bot.slack.cache import Cache
from bot.slack.client import PAGE_SIZE, SlackClient, SlackRefused, next_cursor
from bot.slack.identity import Identity
from bot.slack.manifest import BOT_NAME
from bot.slack.payloads import Message
from bot.slack.person import Person, as_person, as_sender
from engine.domain.errors import Unavailable
from engine.domain.source import Sender, SenderKind

log = structlog.get_logger()

_ROSTER_PATIENCE = 60.0
_RECHECK_PATIENCE = 2.0
# A name is a nicety, so an event waits for only a few, and not for long.
_NAMES_PER_MESSAGE = 5
_NAME_PATIENCE = 0.5


class People:
    def __init__(self, client: SlackClient, me: Identity, user_groups: Collection[str], lifetime: float) -> None:
        self.user_groups = tuple(user_groups)
        self._client = client
        self._me = me
        self._self = Sender(me.user_id, BOT_NAME, SenderKind.SELF, frozenset({me.bot_id}))
        self._people = Cache(self._load_person, lifetime)
        self._groups = Cache(self._load_group, lifetime)
        # One entry, once users.list has been read to its end: whether it is short.
        self._roster = Cache(self._load_roster, lifetime)
        self._maybe_guests: set[str] = set()

    async def close(self) -> None:
        for cache in (self._roster, self._people, self._groups):
            await cache.close()

    async def refresh(self) -> None:
        await asyncio.gather(self._roster.refresh(""), *map(self._groups.refresh, self.user_groups))

    async def get(self, user_id: str, max_age: float = math.inf) -> Person:
        return await self._people.get(user_id, max_age)

    async def recheck_guests(self, max_age: float) -> None:
        """Only in a small workspace, where one quick call tells. A large one relies on events and on `refresh`."""
        if self._roster.peek(""):
            with suppress(TimeoutError, Unavailable):
                await asyncio.wait_for(self._roster.get("", max_age), _RECHECK_PATIENCE)

    async def author(self, message: Message) -> Sender:
        user_id = message.user
        if self._me.wrote(user_id, message.bot_id):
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
        return as_sender(person, self._me.rules_out(organisation), zip(self.user_groups, members, strict=True))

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
        if any(self._people.peek(user_id) is None for user_id in user_ids) and self._roster.peek("") is None:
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

    def was_ever_guest(self, user_id: str) -> bool:
        return user_id in self._maybe_guests

    async def user_changed(self, user: dict[str, Any]) -> Person:
        # Most of these events are about a status or a picture. The others may be late or out of
        # order, so they only prompt a lookup.
        if (person := self._person(user)) == self._people.peek(person.id):
            return person
        self._people.forget(person.id)
        return await self._people.get(person.id)

    def groups_changed(self) -> None:
        for group_id in self.user_groups:
            self._groups.forget(group_id)

    async def _sender(self, person: Person, foreign: bool) -> Sender:
        return as_sender(person, foreign, [(group, await self._groups.get(group)) for group in self.user_groups])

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
        person = as_person(user, self._me)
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

    async def _load_roster(self, _: str) -> bool:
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
            if not (following := next_cursor(page)):
                return cursor is None and len(page["members"]) <= PAGE_SIZE
            cursor = following
