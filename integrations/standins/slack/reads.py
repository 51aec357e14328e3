"""The Web API methods that read."""

from collections.abc import Sequence
from typing import TypeVar

from integrations.standins.slack.arguments import SlackError, flag, joined_channel, visible_channel
from integrations.standins.slack.markup import Json
from integrations.standins.slack.storage import Storage
from integrations.standins.slack.workspace import SITE, Channel, Message, Workspace

T = TypeVar("T")

_LISTED_AS = {"channel": "public_channel", "group": "private_channel", "mpim": "mpim", "im": "im"}


class Reads:
    def __init__(self, workspace: Workspace, storage: Storage) -> None:
        self.page_size = 200
        """Slack may give fewer items than `limit` asks for."""
        self._workspace = workspace
        self._storage = storage

    def auth_test(self, _: Json) -> Json:
        workspace = self._workspace
        return {
            "url": f"{SITE}/",
            "team": "Stand-in",
            "user": workspace.app.name.lower(),
            "team_id": workspace.team,
            "user_id": workspace.app.user_id,
            "bot_id": workspace.app.id,
            "is_enterprise_install": False,
        } | ({"enterprise_id": workspace.enterprise} if workspace.enterprise else {})

    def users_info(self, args: Json) -> Json:
        if not (user := self._workspace.users.get(args.get("user", ""))):
            raise SlackError("user_not_found")
        return {"user": user.to_json()}

    def users_list(self, args: Json) -> Json:
        users = [user for user in self._workspace.users.values() if user.team == self._workspace.team]
        page, paging = self._page(users, args)
        return {"members": [user.to_json() for user in page]} | paging

    def bots_info(self, args: Json) -> Json:
        if not (bot := self._workspace.bots.get(args.get("bot", ""))):
            raise SlackError("bot_not_found")
        ids = {"id": bot.id, "app_id": bot.app_id, "user_id": bot.user_id}
        return {"bot": ids | {"name": bot.name, "deleted": self._workspace.users[bot.user_id].deleted}}

    def usergroups_users_list(self, args: Json) -> Json:
        if (users := self._workspace.groups.get(args.get("usergroup", ""))) is None:
            raise SlackError("no_such_subteam")
        return {"users": users}

    def users_conversations(self, args: Json) -> Json:
        types = args.get("types", "public_channel").split(",")
        if not set(types) <= set(_LISTED_AS.values()):
            raise SlackError("invalid_types")
        workspace = self._workspace
        user = args.get("user") or workspace.app.user_id
        joined = [
            channel
            for channel in workspace.channels.values()
            if workspace.is_member(channel, user) and _LISTED_AS[channel.kind] in types
            if channel.kind == "channel" or workspace.app.user_id in channel.members
        ]
        page, paging = self._page(joined, args)
        return {"channels": [channel.to_json() for channel in page]} | paging

    def files_info(self, args: Json) -> Json:
        if not (file := self._storage.files.get(args.get("file", ""))):
            raise SlackError("file_not_found")
        return {"file": file.info}

    def conversations_info(self, args: Json) -> Json:
        channel = visible_channel(self._workspace, args.get("channel"))
        count = {"num_members": len(self._members(channel))} if flag(args, "include_num_members") else {}
        return {"channel": channel.to_json() | count}

    def conversations_members(self, args: Json) -> Json:
        page, paging = self._page(self._members(visible_channel(self._workspace, args.get("channel"))), args)
        return {"members": page} | paging

    def conversations_history(self, args: Json) -> Json:
        channel = joined_channel(self._workspace, args.get("channel"))
        page, paging = self._page(_within(channel.top_level, args)[::-1], args)
        return self._messages(page, paging, args)

    def conversations_replies(self, args: Json) -> Json:
        channel = visible_channel(self._workspace, args.get("channel"))
        root = self._workspace.by_ts.get((channel.id, args.get("ts", "")))
        if not root or self._workspace.app.user_id not in channel.members:
            raise SlackError("thread_not_found")
        replies = self._workspace.replies.get((channel.id, root.ts), [])
        page, paging = self._page(_within(replies, args), args)
        # The root leads every page, whatever the time range. Asked for by its own ts, a reply comes alone.
        return self._messages([root, *page], paging, args)

    def _members(self, channel: Channel) -> list[str]:
        return [user for user in self._workspace.users if self._workspace.is_member(channel, user)]

    def _messages(self, page: Sequence[Message], paging: Json, args: Json) -> Json:
        messages = []
        for message in page:
            raw = dict(message.raw)
            if "metadata" in raw and not flag(args, "include_all_metadata"):
                raw["metadata"] = {"event_type": raw["metadata"]["event_type"]}
            if replies := self._workspace.replies.get((message.channel, message.ts)):
                raw |= {"thread_ts": message.ts, "reply_count": len(replies), "latest_reply": replies[-1].ts}
            messages.append(raw)
        return {"messages": messages, "has_more": bool(paging["response_metadata"]["next_cursor"])} | paging

    def _page(self, items: Sequence[T], args: Json) -> tuple[Sequence[T], Json]:
        label, _, offset = (args.get("cursor") or "offset:0").partition(":")
        if label != "offset" or not offset.isdecimal():
            raise SlackError("invalid_cursor")
        end = int(offset) + min(int(args.get("limit", 0)) or 100, self.page_size)
        cursor = f"offset:{end}" if end < len(items) else ""
        return items[int(offset) : end], {"response_metadata": {"next_cursor": cursor}}


def _within(messages: list[Message], args: Json) -> list[Message]:
    oldest = _bound(args.get("oldest", "0"), SlackError("invalid_ts_oldest"))
    latest = _bound(args.get("latest", "9" * 11), SlackError("invalid_ts_latest"))
    edges = (oldest, latest) if flag(args, "inclusive") else ()
    return [message for message in messages if oldest < (at := float(message.ts)) < latest or at in edges]


def _bound(ts: str, error: SlackError) -> float:
    seconds, _, fraction = ts.partition(".")
    if not (seconds + fraction).isdecimal() or len(fraction) > 6:
        raise error
    return float(ts)
