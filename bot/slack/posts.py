"""The bot's own messages: their buttons, and the markers by which it finds them again."""

import hashlib

from bot.slack.payloads import Json
from bot.slack.rendering import render

APPROVE, REJECT = "hushfix_approve", "hushfix_reject"
_METADATA_TYPE = "hushfix_post"


def _tag(marker: str) -> str:
    """Short and plain enough for a block's id or a file's title."""
    return hashlib.sha256(marker.encode()).hexdigest()[:12]


def plain_post(text: str) -> Json:
    rendered = render(text)
    return {"text": rendered.fallback, "blocks": [rendered.block], "parse": "none"}


def marked_post(text: str, marker: str, approval_id: int | None) -> Json:
    post = plain_post(text)
    # Slack may drop metadata with only a warning, so the block carries the marker too.
    post["blocks"][0]["block_id"] = _tag(marker)
    if approval_id is not None:
        buttons = [
            _button("Approve", APPROVE, "primary", approval_id),
            _button("Reject", REJECT, "danger", approval_id),
        ]
        post["blocks"].append({"type": "actions", "elements": buttons})
    metadata = {"event_type": _METADATA_TYPE, "event_payload": {"marker": marker}}
    return post | {"metadata": metadata, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def marked_title(filename: str, marker: str) -> str:
    """A shared file takes no metadata, so its title carries the marker."""
    return f"{filename} ({_tag(marker)})"


def reference_if_marked(message: Json, marker: str) -> str | None:
    tag = _tag(marker)
    for file in message.get("files") or ():
        if (file.get("title") or "").endswith(f"({tag})"):
            return str(file["id"])
    in_metadata = (message.get("metadata") or {}).get("event_payload") == {"marker": marker}
    in_block = any(block.get("block_id") == tag for block in message.get("blocks") or ())
    return message["ts"] if in_metadata or in_block else None


def _button(label: str, action_id: str, style: str, approval_id: int) -> Json:
    text = {"type": "plain_text", "text": label}
    return {"type": "button", "text": text, "action_id": action_id, "style": style, "value": str(approval_id)}
