"""Permalinks to other messages, and the previews that Slack adds for them."""

import re

from bot.slack.identity import Identity
from bot.slack.keys import Address
from bot.slack.payloads import Json, Message

MAX_LINKS = 5
_PERMALINK = re.compile(r"(https?://[\w.:-]+)/archives/([CDG][A-Z0-9]{1,39})/p([0-9]{10})([0-9]{6})\b", re.ASCII)


def permalink(me: Identity, channel: str, ts: str, parent_ts: str | None) -> str:
    url = f"{me.workspace_url}/archives/{channel}/p{ts.replace('.', '')}"
    return f"{url}?thread_ts={parent_ts}&cid={channel}" if parent_ts else url


def linked_keys(me: Identity, text: str) -> tuple[str, ...]:
    keys = (
        Address(me.team_id, channel, f"{seconds}.{fraction}").key
        for site, channel, seconds, fraction in _PERMALINK.findall(text)
        # In an enterprise, a link may carry the organisation's address or a sibling workspace's.
        if site.lower() == me.workspace_url or (me.enterprise_id and site.endswith(".slack.com"))
    )
    return tuple(dict.fromkeys(keys))[:MAX_LINKS]


def without_foreign_previews(message: Message) -> list[Json]:
    """The attachments, less previews of other channels' messages: the engine decides who may see those."""
    kept, dropping = [], False
    for attachment in message.attachments or ():
        # The attachments of a previewed message follow it, indented.
        dropping = (dropping and bool(attachment.get("indent"))) or _is_foreign_preview(attachment, message)
        if not dropping:
            kept.append(attachment)
    return kept


def _is_foreign_preview(attachment: Json, message: Message) -> bool:
    link = _PERMALINK.match(str(attachment.get("from_url") or attachment.get("original_url")))
    if not (link or attachment.get("is_msg_unfurl")):
        return False
    # A forward leaves no link in the text, so one that is there was pasted, whatever Slack calls it.
    if attachment.get("is_share") and not (link and link[0].removeprefix(link[1]) in (message.text or "")):
        return False
    return (attachment.get("channel_id") or (link and link[2])) != message.channel
