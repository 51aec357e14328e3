"""The Web API methods that change something."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from integrations.standins.slack import blocks, changes, markup
from integrations.standins.slack.arguments import (
    SlackError,
    flag,
    joined_channel,
    structured,
    visible_channel,
)
from integrations.standins.slack.delivery import Delivery
from integrations.standins.slack.markup import Json
from integrations.standins.slack.storage import Storage
from integrations.standins.slack.workspace import Channel, Message, Workspace

MAX_UPDATE_TEXT = 4000


@dataclass
class _Upload:
    filename: str
    length: int
    content: bytes | None = None


class Writes:
    def __init__(self, workspace: Workspace, delivery: Delivery, storage: Storage, url: Callable[[], str]) -> None:
        self.keeps_metadata = True
        """Slack drops metadata that it dislikes, with only a warning."""
        self._workspace = workspace
        self._delivery = delivery
        self._storage = storage
        self._url = url
        self._uploads: dict[str, _Upload] = {}

    def apps_connections_open(self, _: Json) -> Json:
        return {"url": f"{self._url().replace('http', 'ws', 1)}/link?ticket={self._delivery.issue_ticket()}"}

    def conversations_open(self, args: Json) -> Json:
        if not args.get("users"):
            raise SlackError("users_list_not_supplied")
        if not (user := self._workspace.users.get(args["users"])):
            raise SlackError("user_not_found")
        if user.deleted:
            raise SlackError("user_disabled")
        return {"channel": {"id": self._workspace.direct_channel(user.id).id}}

    def chat_postMessage(self, args: Json) -> Json:
        channel = joined_channel(self._workspace, args.get("channel"))
        metadata = structured(args, "metadata", dict, SlackError("invalid_metadata_format"))
        if metadata and not (metadata.get("event_type") and isinstance(metadata.get("event_payload"), dict)):
            raise SlackError("invalid_metadata_schema")
        content = _content(args, too_long=SlackError("msg_blocks_too_long"))
        message = self._draft(channel, args, content | {"metadata": metadata if self.keeps_metadata else None})
        message.notified |= markup.notified(message.raw, flag(args, "link_names") or args.get("parse") == "full")
        self._post(message)
        return {"channel": channel.id, "ts": message.ts, "message": message.raw}

    def chat_postEphemeral(self, args: Json) -> Json:
        channel = joined_channel(self._workspace, args.get("channel"))
        if not self._workspace.is_member(channel, args.get("user", "")):
            raise SlackError("user_not_in_channel")
        message = self._draft(channel, args, _content(args, too_long=SlackError("msg_too_long")))
        message.recipient = args["user"]
        self._workspace.ephemerals.append(message)
        return {"message_ts": message.ts}

    def chat_update(self, args: Json) -> Json:
        message = self._message(args.get("channel"), args.get("ts"))
        if message.sender != self._workspace.app.user_id:
            raise SlackError("cant_update_message")
        content = _content(args, too_long=SlackError("msg_too_long"))
        if len(content["text"].encode()) > MAX_UPDATE_TEXT:
            raise SlackError("msg_too_long")
        event = changes.edit(self._workspace, message, self._workspace.app.id, content)
        self._delivery.in_background(self._delivery.publish(self._delivery.callback(event)))
        return {"channel": message.channel, "ts": message.ts, "text": content["text"]}

    def reactions_add(self, args: Json) -> Json:
        reactions = self._reactions(args)
        if args["name"] in reactions:
            raise SlackError("already_reacted")
        reactions.add(args["name"])
        return {}

    def reactions_remove(self, args: Json) -> Json:
        reactions = self._reactions(args)
        if args["name"] not in reactions:
            raise SlackError("no_reaction")
        reactions.remove(args["name"])
        return {}

    def files_getUploadURLExternal(self, args: Json) -> Json:
        length = str(args.get("length", ""))
        if not args.get("filename") or not length.isdecimal() or int(length) == 0:
            raise SlackError("missing_argument")
        file_id = self._workspace.next_file_id()
        self._uploads[file_id] = _Upload(args["filename"], int(length))
        return {"file_id": file_id, "upload_url": f"{self._url()}/upload/{file_id}"}

    def upload(self, file_id: str, content: bytes) -> web.Response:
        upload = self._uploads.get(file_id)
        if not upload or len(content) != upload.length:
            return web.Response(status=400, text="unknown file, or not the announced length")
        upload.content = content
        return web.Response(text=f"OK - {len(content)}")

    def files_completeUploadExternal(self, args: Json) -> Json:
        channel = joined_channel(self._workspace, args.get("channel_id"))
        files, contents = [], {}
        for file in structured(args, "files", list, SlackError("file_not_found")) or [{}]:
            upload = self._uploads.pop(file.get("id", ""), None)
            if not upload or upload.content is None:
                raise SlackError("file_not_found")
            files.append(self._storage.add(file["id"], upload.filename, upload.content, file.get("title")))
            contents[upload.filename] = upload.content
        # A shared file's message names the bot's user, and has no bot_id.
        plain_user = {"bot_id": None, "app_id": None, "bot_profile": None}
        content = {"subtype": "file_share", "text": args.get("initial_comment", ""), "files": files}
        message = self._draft(channel, args, content | plain_user)
        message.file_bytes = contents
        self._post(message)
        return {"files": [{"id": file["id"], "title": file["title"]} for file in files]}

    def _draft(self, channel: Channel, args: Json, content: Json) -> Message:
        workspace = self._workspace
        if thread_ts := args.get("thread_ts") or None:
            root = workspace.by_ts.get((channel.id, thread_ts))
            if not root or root.thread_ts:
                raise SlackError("cannot_reply_to_message")
        fields = workspace.authorship(workspace.app.id, channel) | content
        return workspace.draft(workspace.app.user_id, channel, thread_ts, fields)

    def _post(self, message: Message) -> None:
        self._workspace.store(message)
        self._delivery.in_background(self._delivery.announce(message))

    def _message(self, channel_id: object, ts: object) -> Message:
        channel = visible_channel(self._workspace, channel_id)
        if not (message := self._workspace.by_ts.get((channel.id, str(ts)))):
            raise SlackError("message_not_found")
        return message

    def _reactions(self, args: Json) -> set[str]:
        if not args.get("timestamp"):
            raise SlackError("no_item_specified")
        if not args.get("name") or ":" in args["name"]:
            raise SlackError("invalid_name")
        return self._message(args.get("channel"), args["timestamp"]).reactions


def _content(args: Json, too_long: SlackError) -> Json:
    given = structured(args, "blocks", list, SlackError("invalid_blocks_format"))
    if not given and not args.get("text"):
        raise SlackError("no_text")
    if given and (problem := blocks.problem_with(given)):
        raise SlackError("invalid_blocks", errors=[problem])
    if len(json.dumps(given, ensure_ascii=False)) > blocks.MAX_SERIALISED_LENGTH:
        raise too_long
    return {"text": args.get("text") or "", "blocks": given or None}
