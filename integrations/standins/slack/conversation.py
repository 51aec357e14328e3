"""What people do with messages: write, edit and delete them."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from integrations.standins.server import LoopbackServer
from integrations.standins.slack import attachments, changes, markup
from integrations.standins.slack.delivery import Delivery
from integrations.standins.slack.markup import Json
from integrations.standins.slack.storage import Storage
from integrations.standins.slack.workspace import Message, Workspace


class Conversation(LoopbackServer):
    def __init__(self, workspace: Workspace, retry_delays: Sequence[float]) -> None:
        super().__init__()
        self.workspace = workspace
        self.delivery = Delivery(workspace, retry_delays, self.changed)
        self.storage = Storage(lambda: self.url)

    def add_message(
        self,
        sender_id: str,
        channel_id: str,
        text: str,
        thread: Message | None = None,
        age: float = 3600,
        **contents: Any,
    ) -> Message:
        """One from `age` seconds ago, but never before its thread's last. It can hold all that `say` takes."""
        ts = self.workspace.past_ts(channel_id, time.time() - age, thread)
        return self._write(sender_id, channel_id, text, thread, ts=ts, **contents)

    async def say(
        self,
        sender_id: str,
        channel_id: str,
        text: str,
        thread: Message | None = None,
        deliver: bool = True,
        files: Sequence[tuple[str, bytes]] = (),
        table: Sequence[Sequence[object]] = (),
        forward: Message | None = None,
        **extra_event_fields: Any,
    ) -> Message:
        """Type a message, with mentions as `<@U1>`. A person who is not in the channel joins it first.

        A link to another message gets its preview afterwards, in an event of its own.
        """
        workspace, channel = self.workspace, self.workspace.channels[channel_id]
        if deliver and sender_id not in workspace.bots and not workspace.is_member(channel, sender_id):
            await self.join(sender_id, channel_id)
        message = self._write(sender_id, channel_id, text, thread, files, table, forward, **extra_event_fields)
        if deliver:
            await self.delivery.announce(message)
            if previews := attachments.message_previews(workspace, message):
                await self._attach(message, previews)
        return message

    async def edit(self, message: Message, text: str) -> None:
        """A message that mentions the bot now goes out as app_mention too."""
        event = changes.edit(self.workspace, message, message.sender, self._typed(message.sender, text))
        events = [event]
        if self.workspace.app.user_id in markup.notified(message.raw) and event["channel_type"] != "im":
            events.append(message.raw | {"type": "app_mention", "channel": message.channel, "event_ts": message.ts})
        await self._publish(*events)

    async def preview(self, message: Message, title: str) -> None:
        """Slack adds a preview of the message's link."""
        await self._attach(message, [attachments.page_preview(message, title)])

    async def delete(self, message: Message) -> None:
        for file in message.raw.get("files", ()):
            self.storage.files.pop(file["id"], None)
        await self._publish(changes.delete(self.workspace, message))

    def permalink(self, message: Message) -> str:
        return attachments.permalink(message)

    async def join(self, user_id: str, channel_id: str) -> None:
        self.workspace.channels[channel_id].members.add(user_id)
        await self._emit_membership("member_joined_channel", user_id, channel_id)

    async def leave(self, user_id: str, channel_id: str) -> None:
        self.workspace.channels[channel_id].members.discard(user_id)
        await self._emit_membership("member_left_channel", user_id, channel_id)

    async def emit(self, event: Json) -> bool:
        """Deliver any event, with retries, and say whether the first attempt was acknowledged."""
        self.changed()
        return await self.delivery.publish(self.delivery.callback(event | {"event_ts": self.workspace.next_ts()}))

    def _write(
        self,
        sender_id: str,
        channel_id: str,
        text: str,
        thread: Message | None,
        files: Sequence[tuple[str, bytes]] = (),
        table: Sequence[Sequence[object]] = (),
        forward: Message | None = None,
        **extra_fields: Any,
    ) -> Message:
        workspace, channel = self.workspace, self.workspace.channels[channel_id]
        fields = workspace.authorship(sender_id, channel) | self._typed(sender_id, text)
        if sender_id not in workspace.bots:
            channel.members.add(sender_id)
        if files:
            shared = [self.storage.add(workspace.next_file_id(), name, content) for name, content in files]
            fields |= {"subtype": "file_share", "files": shared}
        attached = [attachments.table(table)] if table else []
        attached += [attachments.forward(workspace, forward)] if forward else []
        fields["attachments"] = _numbered(attached) or None
        thread_ts = (thread.thread_ts or thread.ts) if thread else None
        message = workspace.draft(sender_id, channel, thread_ts, fields | extra_fields)
        message.file_bytes = dict(files)
        workspace.store(message)
        self.changed()
        return message

    def _typed(self, sender_id: str, text: str) -> Json:
        escaped = markup.escape_typed(text)
        return {
            "text": escaped,
            "blocks": None if sender_id in self.workspace.bots else markup.compose(escaped) or None,
        }

    async def _attach(self, message: Message, previews: list[Json]) -> None:
        attached = _numbered([*message.raw.get("attachments", ()), *previews])
        await self._publish(changes.change(self.workspace, message, {"attachments": attached}))

    async def _publish(self, *events: Json) -> None:
        self.changed()
        if self.workspace.app.user_id in self.workspace.channels[events[0]["channel"]].members:
            await asyncio.gather(*(self.delivery.publish(self.delivery.callback(event)) for event in events))

    async def _emit_membership(self, kind: str, user_id: str, channel_id: str) -> None:
        team = self.workspace.users[user_id].team
        await self.emit({"type": kind, "user": user_id, "channel": channel_id, "channel_type": "C", "team": team})


def _numbered(attached: list[Json]) -> list[Json]:
    return [attachment | {"id": number} for number, attachment in enumerate(attached, start=1)]
