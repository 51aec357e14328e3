"""A Slack message, live or from history, as a Trigger."""

import asyncio
from dataclasses import replace

from bot.slack.channels import Channel, Channels
from bot.slack.content import Content
from bot.slack.files import Files
from bot.slack.identity import Identity
from bot.slack.keys import Address
from bot.slack.links import linked_keys, permalink
from bot.slack.payloads import Message
from bot.slack.people import People
from bot.slack.reading import Reader
from engine.domain.source import Details, Sender, SenderKind, Thread, Trigger

_MENTIONS = 20


class Triggers:
    def __init__(self, me: Identity, people: People, channels: Channels, files: Files) -> None:
        self._me = me
        self._people = people
        self._channels = channels
        self._files = files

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

    async def from_history(self, messages: list[Message], channel: Channel) -> list[Trigger]:
        senders = await asyncio.gather(*map(self._people.author, messages))
        return [await self._trigger(m, channel, sender) for m, sender in zip(messages, senders, strict=True)]

    async def _trigger(self, message: Message, channel: Channel, sender: Sender) -> Trigger:
        content = Content(message, sender.kind)
        await self._files.fill_in(content.shared_files)
        reader = Reader(self._people.name, self._channels.public_name)
        text, evidence = content.read(reader)
        if reader.unknown_users:
            await self._people.learn_names(reader.unknown_users)
            text, evidence = content.read(reader)

        # In history, a root that has replies carries its own ts as thread_ts.
        parent = message.thread_ts if message.thread_ts != message.ts else None
        root = parent or (None if channel.direct else message.ts)
        team = self._me.team_id
        mentions = tuple(
            (name, found) for found, name in reader.named.items() if found != self._me.user_id and name in text
        )
        return Trigger(
            key=Address(team, channel.id, message.ts).key,
            thread=Thread(
                Address(team, channel.id, root).key,
                channel.id,
                channel.name,
                self._channels.audience(channel),
            ),
            sender=sender,
            addressed=(channel.direct or content.mentions(self._me.user_id)) and sender.kind is not SenderKind.SELF,
            text=text,
            evidence=evidence,
            is_reply=root != message.ts,
            sent_at=float(message.ts),
            url=permalink(self._me, channel.id, message.ts, parent),
            details=Details(files=content.files, links=linked_keys(self._me, text), mentions=mentions[:_MENTIONS]),
        )
