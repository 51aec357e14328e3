"""New messages, edits and deletions on their way to the Intake. Slack sends them in any order."""

import asyncio
import math
from dataclasses import dataclass, field

from bot.slack.keys import Address
from bot.slack.payloads import NEW_CONTENT, Change, Deletion, Json, Message, parse
from bot.slack.source import SlackSource
from engine.domain.source import Intake

# Far more than change in the few minutes for which Slack retries an event.
_CHANGES_REMEMBERED = 2000
_CONTENT = ("text", "blocks", "attachments", "files")

Version = tuple[float, float]
"""When it was edited, which Slack rounds to a second, and when the event was made, if Slack says."""
_DELETED: Version = (math.inf, math.inf)


@dataclass(slots=True)
class _Newest:
    version: Version
    message: Message | None
    storing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Messages:
    def __init__(self, source: SlackSource, intake: Intake) -> None:
        self._me = source.me
        self._triggers = source.triggers
        self._intake = intake
        self._changed: dict[str, _Newest] = {}

    async def on_event(self, event: Json, external: bool) -> None:
        subtype = event.get("subtype")
        if subtype == "message_deleted":
            deletion = parse(Deletion, event)
            await self._change(self._key(deletion.channel, deletion.deleted_ts), _DELETED, None, external)
        elif subtype == "message_changed":
            await self._on_change(parse(Change, event), external)
        elif subtype in NEW_CONTENT:
            message = parse(Message, event)
            # Editing a mention fires app_mention again, with no subtype.
            await (self._edit(message, 0, external) if message.edited else self._receive(message, external))

    async def _receive(self, message: Message, external: bool) -> None:
        trigger = await self._triggers.from_event(message, external)
        if not (overtaken := self._changed.get(trigger.key)):
            await self._intake.receive(trigger)
        elif overtaken.message:
            await self._intake.receive(await self._triggers.from_event(overtaken.message, external))
        # A change that was stored first found nothing to apply to.
        if newest := self._changed.get(trigger.key):
            await self._store(trigger.key, newest, external)

    async def _on_change(self, change: Change, external: bool) -> None:
        now, before = change.message, change.previous_message
        # A deleted root stays as a tombstone, to hold its replies.
        if now.get("subtype") == "tombstone":
            deletion = parse(Deletion, {"channel": change.channel, "deleted_ts": now.get("ts")})
            await self._change(self._key(change.channel, deletion.deleted_ts), _DELETED, None, external)
            return
        # A root also "changes" with its count of replies.
        same = before and not now.get("edited") and all(now.get(part) == before.get(part) for part in _CONTENT)
        if now.get("subtype") in NEW_CONTENT and not same:
            message = parse(Message, now | {"channel": change.channel, "channel_type": change.channel_type})
            await self._edit(message, float(change.ts), external)

    async def _edit(self, message: Message, event_time: float, external: bool) -> None:
        if not self._me.wrote(message.user, message.bot_id):
            version = (float(message.edited.ts) if message.edited else 0, event_time)
            await self._change(self._key(message.channel, message.ts), version, message, external)

    async def _change(self, key: str, version: Version, message: Message | None, external: bool) -> None:
        newest = self._changed[key] = self._changed.pop(key, _Newest(version, message))
        if len(self._changed) > _CHANGES_REMEMBERED:
            del self._changed[next(iter(self._changed))]
        # An older one is dropped: if the newer one could not be stored, Slack sends that again.
        if version >= newest.version:
            newest.version, newest.message = version, message
            await self._store(key, newest, external)

    async def _store(self, key: str, newest: _Newest, external: bool) -> None:
        async with newest.storing:
            if newest.message:
                await self._intake.amend(await self._triggers.from_event(newest.message, external))
            else:
                await self._intake.erase(key)

    def _key(self, channel: str, ts: str) -> str:
        return Address(self._me.team_id, channel, ts).key
