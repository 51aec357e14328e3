"""Tells the Intake when an event may have changed who can read a channel."""

import structlog

from bot.slack.client import SlackRefused
from bot.slack.payloads import Json
from bot.slack.source import SlackSource
from engine.domain.source import Intake

log = structlog.get_logger()


class Audiences:
    def __init__(self, source: SlackSource, intake: Intake) -> None:
        self._me = source.me
        self._people = source.people
        self._channels = source.channels
        self._intake = intake
        self._told_of_guest: dict[str, bool] = {}

    async def channel_changed(self, channel_id: str) -> None:
        self._channels.forget(channel_id)
        await self._tell(channel_id)

    async def member_moved(self, channel_id: str, user_id: str, joined: bool) -> None:
        self._channels.member_moved(channel_id, user_id, joined)
        # Full members come and go by the hundred, and change no Audience. The bot may have been away.
        if user_id == self._me.user_id or (await self._people.get(user_id)).guest:
            await self._tell(channel_id)

    async def user_changed(self, user: Json) -> None:
        person = await self._people.user_changed(user)
        # Another organisation's people are only in channels that are shared anyway.
        if not self._people.was_ever_guest(person.id) or self._me.rules_out(user.get("team_id")):
            return
        # Compared with what the Intake has been told, since a retried event finds the cache up to date.
        is_guest = person.guest and not person.deactivated
        if self._told_of_guest.get(person.id) != is_guest:
            for channel_id in sorted(await self._channels.shared_with(person.id)):
                await self.channel_changed(channel_id)
            self._told_of_guest[person.id] = is_guest

    async def _tell(self, channel_id: str) -> None:
        try:
            channel = await self._channels.get(channel_id)
        except SlackRefused as refusal:
            log.info("slack channel is out of sight", channel=channel_id, reason=str(refusal))
            return
        await self._intake.channel_changed(channel_id, self._channels.audience(channel))
