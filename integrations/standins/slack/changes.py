"""Edits and deletions: what they do to a message, and the events that tell of them."""

from integrations.standins.slack.markup import Json
from integrations.standins.slack.workspace import Message, Workspace

_TOMBSTONE = {"subtype": "tombstone", "text": "This message was deleted.", "user": "USLACKBOT", "hidden": True}


def change(workspace: Workspace, message: Message, fields: Json) -> Json:
    previous = message.raw
    workspace.rewrite(message, fields)
    return _event(workspace, message, "message_changed") | {"message": message.raw, "previous_message": previous}


def edit(workspace: Workspace, message: Message, editor: str, fields: Json) -> Json:
    # Slack gives the time of an edit in whole seconds.
    edited = {"user": editor, "ts": f"{workspace.next_ts().partition('.')[0]}.000000"}
    return change(workspace, message, fields | {"edited": edited})


def delete(workspace: Workspace, message: Message) -> Json:
    """A root with replies stays, as a tombstone."""
    if workspace.replies.get((message.channel, message.ts)):
        emptied = dict.fromkeys(message.raw.keys() - {"type", "ts"})
        return change(workspace, message, emptied | _TOMBSTONE | {"thread_ts": message.ts})
    workspace.remove(message)
    return _event(workspace, message, "message_deleted") | {"deleted_ts": message.ts, "previous_message": message.raw}


def _event(workspace: Workspace, message: Message, subtype: str) -> Json:
    now = workspace.next_ts()
    place = {"channel": message.channel, "channel_type": workspace.channels[message.channel].kind}
    return {"type": "message", "subtype": subtype, "hidden": True, "ts": now, "event_ts": now} | place
