"""The state of one workspace: its people, channels and messages."""

import time
from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field

from integrations.standins.slack import markup
from integrations.standins.slack.accounts import Bot, User
from integrations.standins.slack.markup import Json

SITE = "https://standin.slack.example"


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
    file_bytes: dict[str, bytes] = field(default_factory=dict, repr=False)
    """Its files, by name."""
    acked: bool = False
    """Whether the app has acknowledged any event about it."""
    posted_at: float = field(default_factory=time.perf_counter)
    recipient: str | None = None
    """The one person who sees an ephemeral message."""

    @property
    def files(self) -> dict[str, str]:
        """Its files, read as text."""
        return {name: content.decode(errors="replace") for name, content in self.file_bytes.items()}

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
        return _ts(self._last_microsecond)

    def past_ts(self, channel_id: str, at: float, thread: Message | None) -> str:
        microsecond = int(at * 10**6)
        if thread:
            last = (self.replies.get((channel_id, thread.thread_ts or thread.ts)) or [thread])[-1]
            microsecond = max(microsecond, int(last.ts.replace(".", "")) + 1)
        while (channel_id, _ts(microsecond)) in self.by_ts:
            microsecond += 1
        self._last_microsecond = max(self._last_microsecond, microsecond)
        return _ts(microsecond)

    def next_file_id(self) -> str:
        return f"F{self.next_ts().replace('.', '')}"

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
        insort(self._neighbours(message), message, key=lambda stored: float(stored.ts))
        if message.sender == self.app.user_id:
            for key in {(None, None), (message.channel, None), (message.channel, message.thread_ts)}:
                self.app_posts[key].append(message)

    def remove(self, message: Message) -> None:
        del self.by_ts[message.channel, message.ts]
        for listed in (self.messages, self._neighbours(message), *self.app_posts.values()):
            if message in listed:
                listed.remove(message)

    def _neighbours(self, message: Message) -> list[Message]:
        if message.thread_ts:
            return self.replies[message.channel, message.thread_ts]
        return self.channels[message.channel].top_level


def _ts(microsecond: int) -> str:
    return "{}.{:06}".format(*divmod(microsecond, 10**6))
