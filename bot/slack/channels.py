"""What kind of place a channel is, and so its Audience."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from bot.slack.cache import Cache
from bot.slack.client import PAGE_SIZE, SlackClient, SlackRefused, paged
from bot.slack.members import Members
from bot.slack.people import People
from engine.domain.audience import TEAM, Audience, Circle

# Refreshing this many in one go stays inside the rate limit of conversations.info.
_KEPT_WARM = 40
_ALL_KINDS = "public_channel,private_channel,mpim,im"


@dataclass(frozen=True, slots=True)
class Channel:
    id: str
    name: str
    direct: bool
    private: bool
    external: bool
    members: frozenset[str]
    """Left empty for an external channel, whose Audience does not depend on them."""


class Channels:
    def __init__(self, client: SlackClient, people: People, lifetime: float, fresh_for: float) -> None:
        self._client = client
        self._people = people
        self._fresh_for = fresh_for
        self._members = Members(client, lifetime)
        self._channels = Cache(self._load, lifetime)

    async def close(self) -> None:
        await self._channels.close()

    async def refresh(self) -> None:
        """Look up the bot's channels ahead of their next message."""
        listing = await self._client.users_conversations(types=_ALL_KINDS, exclude_archived=True, limit=PAGE_SIZE)
        channels_first = sorted(listing["channels"], key=lambda channel: bool(channel.get("is_im")))
        for channel in channels_first[:_KEPT_WARM]:
            await self._channels.refresh(channel["id"])

    async def get(self, channel_id: str) -> Channel:
        return await self._channels.get(channel_id)

    async def current(self, channel_id: str) -> Channel:
        """As it was a few seconds ago at most, whatever events were missed."""
        known = self._channels.peek(channel_id)
        if known and known.direct:
            # Nobody joins a direct conversation. Only its person's standing can change.
            await asyncio.gather(*(self._people.get(member, self._fresh_for) for member in known.members))
            return known
        channel, _ = await asyncio.gather(
            self._channels.get(channel_id, self._fresh_for), self._people.recheck_guests(self._fresh_for)
        )
        return channel

    async def shared_with(self, user_id: str) -> set[str]:
        """The bot's channels that this person is in, or was last seen in."""
        found = self._members.channels_with(user_id)
        with suppress(SlackRefused):
            # Theirs include public channels that the bot is not in.
            found |= await self._joined_by(user_id) & await self._joined_by(None)
        return found

    def member_moved(self, channel_id: str, user_id: str, joined: bool) -> None:
        self._members.moved(channel_id, user_id, joined)
        self.forget(channel_id)

    def forget(self, channel_id: str) -> None:
        self._channels.forget(channel_id)

    def public_name(self, channel_id: str) -> str | None:
        channel = self._channels.peek(channel_id)
        return channel.name if channel and not channel.private else None

    def audience(self, channel: Channel) -> Audience:
        if channel.external or self._people.has_guest(channel.members):
            return Audience(Circle.PRIVATE_SHARED if channel.private else Circle.SHARED, channel.id)
        return Audience(Circle.PRIVATE, channel.id) if channel.private else TEAM

    async def _joined_by(self, user_id: str | None) -> set[str]:
        listed = paged(self._client.users_conversations, "channels", user=user_id, types=_ALL_KINDS)
        return {channel["id"] async for channel in listed}

    async def _load(self, channel_id: str) -> Channel:
        info = (await self._client.conversations_info(channel=channel_id, include_num_members=True))["channel"]
        direct = bool(info.get("is_im"))
        external = any(map(info.get, ("is_ext_shared", "is_pending_ext_shared", "pending_shared")))
        if direct:
            members = frozenset({info["user"]})
            await self._people.get(info["user"], self._fresh_for)
        elif external:
            members = frozenset()
        else:
            members = await self._members.of(channel_id, info.get("num_members"))
            await self._people.learn(members)
        # Only a channel that says so is public.
        private = direct or bool(info.get("is_mpim")) or info.get("is_private") is not False
        return Channel(channel_id, info.get("name") or "direct message", direct, private, external, members)
