"""The stand-in as a test drives it: set the scene, act as people, look at what happened."""

from collections.abc import Iterable, Sequence

from integrations.standins.slack import markup
from integrations.standins.slack.accounts import Bot, User
from integrations.standins.slack.conversation import Conversation
from integrations.standins.slack.reads import Reads
from integrations.standins.slack.webapi import SCOPE_OF_METHOD, WebApi
from integrations.standins.slack.workspace import Channel, Message, Workspace
from integrations.standins.slack.writes import Writes


class SlackStandin(Conversation):
    """`add_*` sets the scene and sends no event. The coroutines act, and tell the app."""

    def __init__(
        self,
        retry_delays: Sequence[float] = (0, 60, 300),
        team: str = "T1",
        bot_user: str = "UBOT",
        enterprise: str | None = None,
    ) -> None:
        super().__init__(Workspace(team, bot_user, enterprise), retry_delays)
        self.reads = Reads(self.workspace, self.storage)
        self.writes = Writes(self.workspace, self.delivery, self.storage, lambda: self.url)
        self.api = WebApi(self.workspace, self.reads, self.writes, self.storage, self.changed)
        self.bot_token = self.api.bot_token
        self.app_token = self.api.app_token
        self.signing_secret = self.delivery.signing_secret
        self.messages = self.workspace.messages
        self.ephemerals = self.workspace.ephemerals
        self.calls = self.api.calls
        self.app.router.add_route("*", "/api/{method}", self.api.serve_method)
        self.app.router.add_post("/upload/{file}", self.api.serve_upload)
        self.app.router.add_get("/files-pri/{file}/{name:.+}", self.api.serve_download)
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

    @property
    def serves_login_page(self) -> bool:
        """Whether a download gets what Slack gives a token that may not read files: a login page, with a 200."""
        return self.api.serves_login_page

    @serves_login_page.setter
    def serves_login_page(self, serves: bool) -> None:
        self.api.serves_login_page = serves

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
        """Fail the next calls of a method, "upload" or "download": with an error code, a status or "lost_answer"."""
        if method not in {*SCOPE_OF_METHOD, "upload", "download"}:
            raise ValueError(f"The stand-in has no method {method}.")
        self.api.failures[method].extend([how] * times)

    def bot_posts(self, channel: str | None = None, thread: Message | None = None) -> list[Message]:
        key = (thread.channel, thread.thread_ts or thread.ts) if thread else (channel, None)
        return list(self.workspace.app_posts.get(key, ()))

    async def deliver(self, message: Message, as_type: str = "message", retry: int = 0) -> bool:
        """Deliver one event about a message, once, and say whether it was acknowledged."""
        return not await self.delivery.attempt(self.delivery.message_callback(message, as_type), message, retry)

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

    async def change_user(self, user_id: str, guest: bool = False, deleted: bool = False) -> None:
        user = self.workspace.users[user_id]
        # A member who becomes a guest stays in their channels.
        for channel in self.workspace.channels.values():
            if guest and self.workspace.is_member(channel, user_id):
                channel.members.add(user_id)
        user.guest, user.deleted = guest, deleted
        await self.emit({"type": "user_change", "user": user.to_json()})

    async def share(self, channel_id: str, team: str = "T2") -> None:
        self.workspace.channels[channel_id].shared = True
        await self.emit({"type": "channel_shared", "channel": channel_id, "connected_team_id": team})

    async def unshare(self, channel_id: str, team: str = "T2") -> None:
        channel = self.workspace.channels[channel_id]
        channel.shared = False
        channel.members -= {user.id for user in self.workspace.users.values() if user.team == team}
        await self.emit({"type": "channel_unshared", "channel": channel_id, "previously_connected_team_id": team})

    async def make_private(self, channel_id: str) -> None:
        await self._convert(channel_id, "private")

    async def make_public(self, channel_id: str) -> None:
        await self._convert(channel_id, "public")

    async def _convert(self, channel_id: str, to: str) -> None:
        channel = self.workspace.channels[channel_id]
        channel.private = to == "private"
        notice = {"type": "message", "subtype": f"channel_convert_to_{to}", "text": f"made this channel *{to}*."}
        await self.emit(notice | {"channel": channel_id, "channel_type": channel.kind, "ts": self.workspace.next_ts()})
