"""A Slack message, live or from history, as a Trigger."""

import asyncio
import re
from dataclasses import replace

from bot.slack.channels import Channel, Channels
from bot.slack.identity import Identity
from bot.slack.keys import Address
from bot.slack.payloads import Json, Message, storable
from bot.slack.people import People
from bot.slack.reading import Reader, mrkdwn_mentions, rich_text_mentions
from engine.domain.source import Sender, SenderKind, Thread, Trigger


class Triggers:
    def __init__(self, me: Identity, people: People, channels: Channels) -> None:
        self._me = me
        self._people = people
        self._channels = channels

    async def from_event(self, message: Message, external: bool) -> Trigger:
        channel = await self._channels.get(message.channel)
        sender = await self._people.author(message)
        # The event may know more than the cache: a change can be missed, or reach another replica.
        seen = replace(
            channel,
            private=channel.private or message.channel_type in ("group", "mpim", "im"),
            external=channel.external or external,
        )
        if sender.kind is SenderKind.OUTSIDER and not seen.external and sender.id not in seen.members:
            seen = replace(seen, members=seen.members | {sender.id})
        if seen != channel:
            self._channels.forget(channel.id)
        return await self._trigger(message, seen, sender)

    async def from_history(self, messages: list[Message], channel_id: str) -> list[Trigger]:
        channel = await self._channels.get(channel_id)
        senders = await asyncio.gather(*map(self._people.author, messages))
        return [await self._trigger(m, channel, sender) for m, sender in zip(messages, senders, strict=True)]

    async def _trigger(self, message: Message, channel: Channel, sender: Sender) -> Trigger:
        typed = _typed_blocks(message, sender)
        reader = Reader(self._people.name, self._channels.public_name)
        text, evidence = _read(reader, message, typed)
        if reader.unknown_users:
            await self._people.learn_names(reader.unknown_users)
            text, evidence = _read(reader, message, typed)
        if typed:
            mentioned = rich_text_mentions(typed, self._me.user_id)
        else:
            mentioned = mrkdwn_mentions(message.text or "", self._me.user_id)

        # In history, a root that has replies carries its own ts as thread_ts.
        parent = message.thread_ts if message.thread_ts != message.ts else None
        root = parent or (None if channel.direct else message.ts)
        team = self._me.team_id
        url = f"{self._me.workspace_url}/archives/{channel.id}/p{message.ts.replace('.', '')}"
        return Trigger(
            key=Address(team, channel.id, message.ts).key,
            thread=Thread(
                Address(team, channel.id, root).key,
                channel.id,
                channel.name,
                self._channels.audience(channel),
            ),
            sender=sender,
            addressed=(channel.direct or mentioned) and sender.kind is not SenderKind.SELF,
            text=text,
            evidence=evidence,
            is_reply=root != message.ts,
            sent_at=float(message.ts),
            url=f"{url}?thread_ts={parent}&cid={channel.id}" if parent else url,
        )


def _typed_blocks(message: Message, sender: Sender) -> list[Json]:
    """The blocks that hold the sender's own words. Another bot's are in `text` alone."""
    if sender.kind is SenderKind.BOT:
        return []
    return [block for block in message.blocks or () if block.get("type") == "rich_text"]


def _read(reader: Reader, message: Message, typed: list[Json]) -> tuple[str, str]:
    text = reader.blocks(typed) if typed else reader.mrkdwn(message.text or "")
    other_blocks = reader.blocks([block for block in message.blocks or () if block not in typed])
    evidence = [
        # Slack echoes a bot's plain text as a block, with other markup.
        other_blocks if other_blocks and _letters(other_blocks) != _letters(text) else "",
        *map(reader.attachment, message.attachments or ()),
        "\n".join(map(reader.file, message.files or ())),
    ]
    return storable(text).strip(), storable("\n\n".join(filter(None, evidence)))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)
