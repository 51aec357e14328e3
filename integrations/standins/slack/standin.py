"""The stand-in as a test drives it: set the scene, act as people, look at what happened."""

from collections.abc import Iterable, Sequence
from typing import Any

from integrations.standins.server import LoopbackServer
from integrations.standins.slack import markup
from integrations.standins.slack.delivery import Delivery
from integrations.standins.slack.markup import Json
from integrations.standins.slack.reads import Reads
from integrations.standins.slack.webapi import SCOPE_OF_METHOD, WebApi
from integrations.standins.slack.workspace import Bot, Channel, Message, User, Workspace
from integrations.standins.slack.writes import Writes


class SlackStandin(LoopbackServer):
    """`add_*` sets the scene and sends no event. The coroutines act, and tell the app."""

    def __init__(
        self,
        retry_delays: Sequence[float] = (0, 60, 300),
        team: str = "T1",
        bot_user: str = "UBOT",
        enterprise: str | None = None,
    ) -> None:
        super().__init__()
        self.workspace = Workspace(team, bot_user, enterprise)
        self.delivery = Delivery(self.workspace, retry_delays, self.changed)
        self.reads = Reads(self.workspace)
        self.writes = Writes(self.workspace, self.delivery, lambda: self.url)
        self.api = WebApi(self.workspace, self.reads, self.writes, self.changed)
        self.bot_token = self.api.bot_token
        self.app_token = self.api.app_token
        self.signing_secret = self.delivery.signing_secret
        self.messages = self.workspace.messages
        self.ephemerals = self.workspace.ephemerals
        self.calls = self.api.calls
        self.app.router.add_route("*", "/api/{method}", self.api.serve_method)
        self.app.router.add_post("/upload/{file}", self.api.serve_upload)
        self.app.router.add_get("/link", self.delivery.serve_socket)

    async def stop(self) -> None:
        await self.delivery.close()
        await super().stop()
        # Requests that were still being served may have started more deliveries.
        await self.delivery.close()

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/"

    @property
    def request_url(self) -> str | None:
        """Where events go over HTTP. Without it they go over Socket Mode."""
        return self.delivery.request_url

    @request_url.setter
    def request_url(self, url: str | None) -> None:
        self.delivery.request_url = url

    @property
    def connected(self) -> bool:
        return bool(self.delivery.sockets)

    def add_user(
        self,
        user_id: str,
        name: str,
        guest: bool = False,
        team: str | None = None,
        enterprise: str | None = None,
    ) -> None:
        self.workspace.users[user_id] = User(user_id, name, team or self.workspace.team, guest, False, enterprise)

    def add_bot(self, bot_id: str, name: str) -> None:
        """Bot "B1" has the app "AB1" and the user "UB1"."""
        bot = self.workspace.bots[bot_id] = Bot(bot_id, name, f"A{bot_id}", f"U{bot_id}")
        self.workspace.users[bot.user_id] = User(bot.user_id, name, self.workspace.team, bot_id=bot_id)

    def add_group(self, group_id: str, members: Iterable[str]) -> None:
        self.workspace.groups[group_id] = list(members)

    def add_channel(
        self,
        channel_id: str,
        name: str,
        private: bool = False,
        shared: bool = False,
        members: Iterable[str] | None = None,
        group_dm: bool = False,
    ) -> None:
        """The bot is always in it. Without `members`, so is everyone but the guests."""
        everyone, listed = members is None, {self.workspace.app.user_id, *(members or ())}
        channel = Channel(channel_id, name, listed, private, shared, group_dm=group_dm, has_everyone=everyone)
        self.workspace.channels[channel_id] = channel

    def direct_channel(self, user_id: str) -> str:
        return self.workspace.direct_channel(user_id).id

    def fail(self, method: str, how: str | int, times: int = 1) -> None:
        """Fail the next calls of a method, or of "upload": with an error code, a status or "lost_answer"."""
        if method not in {*SCOPE_OF_METHOD, "upload"}:
            raise ValueError(f"The stand-in has no method {method}.")
        self.api.failures[method].extend([how] * times)

    def bot_posts(self, channel: str | None = None, thread: Message | None = None) -> list[Message]:
        key = (thread.channel, thread.thread_ts or thread.ts) if thread else (channel, None)
        return list(self.workspace.app_posts.get(key, ()))

    async def say(
        self,
        sender_id: str,
        channel_id: str,
        text: str,
        thread: Message | None = None,
        deliver: bool = True,
        **extra_event_fields: Any,
    ) -> Message:
        """Type a message, with mentions as `<@U1>`. A person who is not in the channel joins it first."""
        workspace, channel = self.workspace, self.workspace.channels[channel_id]
        fields = workspace.authorship(sender_id, channel) | {"text": markup.escape_typed(text)}
        if sender_id not in workspace.bots:
            fields["blocks"] = markup.compose(fields["text"]) or None
            if deliver and not workspace.is_member(channel, sender_id):
                await self.join(sender_id, channel_id)
            channel.members.add(sender_id)
        thread_ts = (thread.thread_ts or thread.ts) if thread else None
        message = workspace.draft(sender_id, channel, thread_ts, fields | extra_event_fields)
        workspace.store(message)
        self.changed()
        if deliver:
            await self.delivery.announce(message)
        return message

    async def deliver(self, message: Message, as_type: str = "message", retry: int = 0) -> bool:
        """Deliver one event about a message, once, and say whether it was acknowledged."""
        return not await self.delivery.attempt(self.delivery.message_callback(message, as_type), message, retry)

    async def emit(self, event: Json) -> bool:
        """Deliver any event, with retries, and say whether the first attempt was acknowledged."""
        self.changed()
        return await self.delivery.publish(self.delivery.callback(event | {"event_ts": self.workspace.next_ts()}))

    async def click(self, user_id: str, message: Message, label: str) -> bool:
        """Press a button, and say whether the app acknowledged it. Slack does not retry a click."""
        actions = [
            button | {"block_id": block.get("block_id", "buttons"), "action_ts": self.workspace.next_ts()}
            for block in message.raw.get("blocks", [])
            for button in markup.walk(block)
            if button.get("type") == "button" and button["text"]["text"] == label
        ]
        if not actions:
            raise ValueError(f"The message has no button {label!r}, only {message.buttons}.")
        user = self.workspace.users[user_id]
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        return not await self.delivery.attempt(
            {
                "type": "block_actions",
                "user": {"id": user.id, "name": user.name, "team_id": user.team},
                "team": {"id": self.workspace.team},
                "api_app_id": self.workspace.app.app_id,
                "container": container | ({"thread_ts": message.thread_ts} if message.thread_ts else {}),
                "channel": {"id": message.channel, "name": self.workspace.name_of(message.channel)},
                "message": message.raw,
                "actions": actions[:1],
            }
        )

    async def join(self, user_id: str, channel_id: str) -> None:
        self.workspace.channels[channel_id].members.add(user_id)
        await self._emit_membership("member_joined_channel", user_id, channel_id)

    async def leave(self, user_id: str, channel_id: str) -> None:
        self.workspace.channels[channel_id].members.discard(user_id)
        await self._emit_membership("member_left_channel", user_id, channel_id)

    async def change_user(self, user_id: str, guest: bool = False, deleted: bool = False) -> None:
        user = self.workspace.users[user_id]
        user.guest, user.deleted = guest, deleted
        await self.emit({"type": "user_change", "user": user.to_json()})

    async def share(self, channel_id: str, team: str = "T2") -> None:
        self.workspace.channels[channel_id].shared = True
        await self.emit({"type": "channel_shared", "channel": channel_id, "connected_team_id": team})

    async def _emit_membership(self, kind: str, user_id: str, channel_id: str) -> None:
        team = self.workspace.users[user_id].team
        await self.emit({"type": kind, "user": user_id, "channel": channel_id, "channel_type": "C", "team": team})
