"""The Source port for Slack."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Collection, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import aiohttp
import structlog

from bot.slack import history, posts
from bot.slack.channels import Channels
from bot.slack.client import SlackClient, SlackRefused, paged
from bot.slack.files import Files
from bot.slack.identity import Identity, identify
from bot.slack.keys import SOURCE_NAME, Address
from bot.slack.payloads import Json
from bot.slack.people import People
from bot.slack.triggers import Triggers
from engine.domain.audience import Audience
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Attachment, File, Mark, Post, Sender, Trigger

log = structlog.get_logger()

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
# `since` is on our clock and a message's ts on Slack's.
_CLOCK_SKEW = 300
_REACTIONS = {
    Mark.SEEN: "eyes",
    Mark.WORKING: "hammer_and_wrench",
    Mark.DONE: "white_check_mark",
    Mark.ASKED: "question",
    Mark.HELD: "double_vertical_bar",
    Mark.FAILED: "x",
}


class SlackSource:
    name = SOURCE_NAME

    def __init__(self, client: SlackClient, me: Identity, people: People, channels: Channels, files: Files) -> None:
        self.client = client
        self.me = me
        self.people = people
        self.channels = channels
        self.triggers = Triggers(me, people, channels, files)
        self._files = files
        self._direct_channels: dict[str, str] = {}

    def top_level(self, place_id: str) -> str:
        return Address(self.me.team_id, place_id).key

    def name_of(self, found: str) -> str | None:
        channel = self.channels.public_name(found)
        return f"#{channel}" if channel else self.people.name(found)

    def follow_groups(self, user_groups: Collection[str]) -> None:
        self.people.user_groups = tuple(user_groups)

    def thread_under(self, top_level_key: str, reference: str) -> str:
        return Address.parse(top_level_key, self.me.team_id)._replace(ts=reference).key

    async def sender(self, sender_id: str, channel: str) -> Sender:
        """In Slack, a person's standing is the same in every channel."""
        return await self.people.current(sender_id)

    async def audience(self, thread_key: str) -> Audience:
        place = await self._place(thread_key)
        return self.channels.audience(await self.channels.current(place.channel))

    async def history(self, thread_key: str) -> list[Trigger]:
        _, channel, ts = await self._place(thread_key)
        messages = await (history.thread(self.client, channel, ts) if ts else history.top_level(self.client, channel))
        return await self.triggers.from_history(messages, await self.channels.get(channel))

    async def fetch(self, trigger_key: str) -> Trigger | None:
        channel, ts = self._message(trigger_key)
        if not (message := await history.single(self.client, channel, ts)):
            return None
        [trigger] = await self.triggers.from_history([message], await self.channels.current(channel))
        return trigger

    async def download(self, file: File) -> bytes:
        return await self._files.download(file)

    async def send(self, thread_key: str, content: Post | Attachment, marker: str) -> str:
        place = await self._place(thread_key)
        if isinstance(content, Attachment):
            return await self._share_file(place, content, marker)
        post = posts.marked_post(content.text, marker, content.approval_id)
        return str((await self.client.chat_postMessage(channel=place.channel, thread_ts=place.ts, **post))["ts"])

    async def find(self, thread_key: str, marker: str, since: float) -> str | None:
        place = await self._place(thread_key)
        oldest = f"{max(since - _CLOCK_SKEW, 0):.6f}"
        async with aclosing(self._messages(place, oldest=oldest, include_all_metadata=True)) as messages:
            async for message in messages:
                # Anyone in the workspace can read a marker, and so post a copy of it.
                ours = self.me.wrote(message.get("user"), message.get("bot_id"))
                if ours and (reference := posts.reference_if_marked(message, marker)):
                    return reference
        return None

    async def revise(self, thread_key: str, reference: str, text: str) -> None:
        place = await self._place(thread_key)
        await self.client.chat_update(channel=place.channel, ts=reference, **posts.plain_post(text))

    async def mark(self, trigger_key: str, mark: Mark, replacing: Sequence[Mark]) -> None:
        channel, ts = self._message(trigger_key)
        # Adding comes first, so that a request never looks forgotten.
        await _unless(
            "already_reacted", self.client.reactions_add(channel=channel, timestamp=ts, name=_REACTIONS[mark])
        )
        for name in (_REACTIONS[old] for old in replacing if old is not mark):
            await _unless("no_reaction", self.client.reactions_remove(channel=channel, timestamp=ts, name=name))

    def _message(self, trigger_key: str) -> tuple[str, str]:
        _, channel, ts = Address.parse(trigger_key, self.me.team_id)
        if not ts:
            raise Refused(f"{trigger_key} is not a message.")
        return channel, ts

    async def _place(self, thread_key: str) -> Address:
        place = Address.parse(thread_key, self.me.team_id)
        if not place.is_person:
            return place
        if place.channel not in self._direct_channels:
            opened = await self.client.conversations_open(users=place.channel)
            self._direct_channels[place.channel] = opened["channel"]["id"]
        return place._replace(channel=self._direct_channels[place.channel])

    def _messages(self, place: Address, **filters: object) -> AsyncGenerator[Json, None]:
        """A thread from its root on, or a conversation's top level from the newest back."""
        if place.ts:
            return paged(self.client.conversations_replies, "messages", channel=place.channel, ts=place.ts, **filters)
        return paged(self.client.conversations_history, "messages", channel=place.channel, **filters)

    async def _share_file(self, place: Address, attachment: Attachment, marker: str) -> str:
        content = attachment.content or b"\n"  # Slack takes no empty file.
        slot = await self.client.files_getUploadURLExternal(filename=attachment.filename, length=len(content))
        await self.client.upload(slot["upload_url"], content)
        file = {"id": slot["file_id"], "title": posts.marked_title(attachment.filename, marker)}
        await self.client.files_completeUploadExternal(files=[file], channel_id=place.channel, thread_ts=place.ts)
        return str(slot["file_id"])


async def _unless(harmless_code: str, call: Awaitable[object]) -> None:
    try:
        await call
    except SlackRefused as refusal:
        if refusal.code not in (harmless_code, "message_not_found"):  # It may have been deleted.
            raise


async def _keep_warm(people: People, channels: Channels, lifetime: float) -> None:
    """Renews lookups before they expire, so that an event seldom waits for one."""
    while True:
        started = time.monotonic()
        for directory in (people, channels):
            try:
                await directory.refresh()
            except (Unavailable, Refused) as error:
                log.warning("slack lookups not renewed; events will make their own", reason=str(error))
            except Exception:
                log.exception("slack lookups not renewed; events will make their own")
        # A workspace that takes minutes to list is listed less often.
        await asyncio.sleep(max(lifetime * 0.75, (time.monotonic() - started) * 5))


@asynccontextmanager
async def connect_slack(
    bot_token: str,
    api_url: str | None = None,
    user_groups: Collection[str] = (),
    cache_seconds: float = 300,
    fresh_seconds: float = 5,
) -> AsyncIterator[SlackSource]:
    """Events are read with lookups up to `cache_seconds` old, `audience` and `fetch` up to `fresh_seconds`."""
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession(timeout=_TIMEOUT))
        client = SlackClient(bot_token, api_url, session)
        me = await identify(client, uses_groups=bool(user_groups))
        people = People(client, me, user_groups, cache_seconds)
        channels = Channels(client, people, cache_seconds, fresh_seconds)
        stack.push_async_callback(people.close)
        stack.push_async_callback(channels.close)
        stack.callback(asyncio.create_task(_keep_warm(people, channels, cache_seconds)).cancel)
        yield SlackSource(client, me, people, channels, Files(client, session))
