"""The state of one workspace: its people, channels and messages."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from integrations.standins.slack import markup
from integrations.standins.slack.markup import Json


@dataclass
class User:
    id: str
    name: str
    team: str
    guest: bool = False
    deleted: bool = False
    enterprise: str | None = None
    bot_id: str | None = None

    def to_json(self) -> Json:
        profile = {"real_name": self.name, "display_name": self.name, "team": self.team}
        user: Json = {
            "id": self.id,
            "team_id": self.team,
            "name": self.name.lower(),
            "deleted": self.deleted,
            "is_bot": self.bot_id is not None,
            "is_restricted": self.guest,
            "is_ultra_restricted": False,
            "profile": profile | ({"bot_id": self.bot_id} if self.bot_id else {}),
        }
        if self.enterprise:
            user["enterprise_user"] = {"id": self.id, "enterprise_id": self.enterprise, "teams": [self.team]}
        return user


@dataclass
class Bot:
    id: str
    name: str
    app_id: str
    user_id: str


@dataclass(eq=False)
class Message:
    channel: str
    ts: str
    thread_ts: str | None
    sender: str
    raw: Json = field(repr=False)
    """The message as Slack stores it."""
    text: str = ""
    """What a person sees."""
    notified: set[str] = field(default_factory=set)
    reactions: set[str] = field(default_factory=set)
    files: dict[str, str] = field(default_factory=dict)
    acked: bool = False
    """Whether the app has acknowledged any event about it."""
    posted_at: float = field(default_factory=time.perf_counter)
    recipient: str | None = None
    """The one person who sees an ephemeral message."""

    @property
    def buttons(self) -> list[str]:
        nodes = markup.walk(self.raw.get("blocks"))
        return [node["text"]["text"] for node in nodes if node.get("type") == "button"]


@dataclass
class Channel:
    id: str
    name: str
    members: set[str]
    private: bool = False
    shared: bool = False
    pending_shared: bool = False
    group_dm: bool = False
    direct_with: str | None = None
    has_everyone: bool = False
    """Whether all full members are in it besides `members`, whenever they were added."""
    top_level: list[Message] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """As in an event's `channel_type`."""
        return "im" if self.direct_with else "mpim" if self.group_dm else "group" if self.private else "channel"

    def to_json(self) -> Json:
        if self.direct_with:
            return {"id": self.id, "is_im": True, "is_org_shared": False, "user": self.direct_with}
        return {
            "id": self.id,
            "name": self.name,
            "is_channel": True,
            "is_im": False,
            "is_mpim": self.group_dm,
            "is_private": self.private or self.group_dm,
            "is_archived": False,
            "is_shared": self.shared,
            "is_ext_shared": self.shared,
            "is_pending_ext_shared": self.pending_shared,
        }


class Workspace:
    def __init__(self, team: str, bot_user: str, enterprise: str | None) -> None:
        self.team = team
        self.enterprise = enterprise
        self.app = Bot("BBOT", "Hushfix", "ABOT", bot_user)
        self.bots = {self.app.id: self.app}
        self.users = {bot_user: User(bot_user, self.app.name, team, bot_id=self.app.id)}
        self.groups: dict[str, list[str]] = {}
        self.channels: dict[str, Channel] = {}
        self.messages: list[Message] = []
        self.ephemerals: list[Message] = []
        self.by_ts: dict[tuple[str, str], Message] = {}
        self.replies: dict[tuple[str, str], list[Message]] = defaultdict(list)
        # Each of the app's posts is listed under (None, None), (channel, None) and (channel, thread).
        self.app_posts: dict[tuple[str | None, str | None], list[Message]] = defaultdict(list)
        self._last_microsecond = 0

    def next_ts(self) -> str:
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_microsecond, 10**6))

    def name_of(self, target: str) -> str:
        known = self.users.get(target) or self.channels.get(target)
        return known.name if known else target

    def is_member(self, channel: Channel, user_id: str) -> bool:
        if user_id in channel.members:
            return True
        user = self.users.get(user_id)
        if not user or not channel.has_everyone or user.guest or user.bot_id:
            return False
        return user.team == self.team or channel.shared

    def direct_channel(self, user_id: str) -> Channel:
        channel_id = f"D{user_id[1:]}"
        if channel_id not in self.channels:
            members = {user_id, self.app.user_id}
            shared = self.users[user_id].team != self.team
            self.channels[channel_id] = Channel(channel_id, "", members, shared=shared, direct_with=user_id)
        return self.channels[channel_id]

    def authorship(self, sender_id: str, channel: Channel) -> Json:
        """The fields that say who wrote a message."""
        if bot := self.bots.get(sender_id):
            profile = {"id": bot.id, "name": bot.name, "app_id": bot.app_id, "team_id": self.team}
            ids = {"user": bot.user_id, "bot_id": bot.id, "app_id": bot.app_id, "team": self.team}
            return ids | {"bot_profile": profile}
        team = self.users[sender_id].team
        origin = {"user_team": team, "source_team": team} if channel.shared else {}
        return {"user": sender_id, "team": team} | origin

    def draft(self, sender_id: str, channel: Channel, thread_ts: str | None, fields: Json) -> Message:
        """A message that is in no history yet. A field given as None is left out."""
        raw: Json = {"type": "message", "ts": self.next_ts(), "thread_ts": thread_ts} | fields
        message = Message(channel.id, raw["ts"], thread_ts, sender_id, {})
        self.rewrite(message, raw)
        return message

    def rewrite(self, message: Message, fields: Json) -> None:
        raw = message.raw = {key: value for key, value in (message.raw | fields).items() if value is not None}
        message.notified |= markup.notified(raw)
        if raw.get("blocks"):
            message.text = markup.shown_blocks(raw["blocks"], self.name_of)
        else:
            message.text = markup.shown_text(raw.get("text", ""), self.name_of)

    def store(self, message: Message) -> None:
        self.messages.append(message)
        self.by_ts[message.channel, message.ts] = message
        if message.thread_ts:
            self.replies[message.channel, message.thread_ts].append(message)
        else:
            self.channels[message.channel].top_level.append(message)
        if message.sender == self.app.user_id:
            for key in {(None, None), (message.channel, None), (message.channel, message.thread_ts)}:
                self.app_posts[key].append(message)
