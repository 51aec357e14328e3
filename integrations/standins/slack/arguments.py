"""A Web API call's arguments, and the error that refuses them."""

import json
from typing import Any

from integrations.standins.slack.markup import Json
from integrations.standins.slack.workspace import Channel, Workspace


class SlackError(Exception):
    """Becomes an answer with `ok: false`."""

    def __init__(self, code: str, **details: object) -> None:
        super().__init__(code)
        self.answer = {"ok": False, "error": code, **details}


def flag(args: Json, name: str) -> bool:
    return str(args.get(name)).lower() in ("1", "true")


def structured(args: Json, name: str, kind: type, error: SlackError) -> Any:
    """An argument that a JSON body nests, and that a query or form carries as a JSON string."""
    value = args.get(name)
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise error from None
    if value is not None and not isinstance(value, kind):
        raise error
    return value


def visible_channel(workspace: Workspace, channel_id: object) -> Channel:
    channel = workspace.channels.get(str(channel_id))
    if not channel or (channel.kind != "channel" and workspace.app.user_id not in channel.members):
        raise SlackError("channel_not_found")
    return channel


def joined_channel(workspace: Workspace, channel_id: object) -> Channel:
    channel = visible_channel(workspace, channel_id)
    if workspace.app.user_id not in channel.members:
        raise SlackError("not_in_channel")
    return channel
