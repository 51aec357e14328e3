"""What Slack attaches to a message: pasted tables, forwards and the previews of links."""

import re
from collections.abc import Sequence

from integrations.standins.slack.markup import Json
from integrations.standins.slack.workspace import SITE, Message, Workspace

_PERMALINK = re.compile(re.escape(SITE) + r"/archives/(\w+)/p(\d+)(\d{6})")
_URL = re.compile(r"https?://[^\s<>|]+")


def permalink(message: Message) -> str:
    url = f"{SITE}/archives/{message.channel}/p{message.ts.replace('.', '')}"
    return f"{url}?thread_ts={message.thread_ts}&cid={message.channel}" if message.thread_ts else url


def table(rows: Sequence[Sequence[object]]) -> Json:
    cells = [[_cell(value) for value in row] for row in rows]
    return {"fallback": "[no preview available]", "blocks": [{"type": "table", "block_id": "pasted", "rows": cells}]}


def forward(workspace: Workspace, message: Message) -> Json:
    return _quotation(workspace, message) | {"is_share": True}


def page_preview(message: Message, title: str) -> Json:
    link = _URL.search(message.raw.get("text", ""))
    addresses = dict.fromkeys(("from_url", "original_url", "title_link"), link[0].replace("&amp;", "&")) if link else {}
    return {"title": title, "fallback": title} | addresses


def message_previews(workspace: Workspace, message: Message) -> list[Json]:
    """Slack previews whatever the sender can read, even to a channel that cannot."""
    previews = []
    for channel_id, seconds, fraction in dict.fromkeys(_PERMALINK.findall(message.raw.get("text", ""))):
        if linked := workspace.by_ts.get((channel_id, f"{seconds}.{fraction}")):
            channel = workspace.channels[channel_id]
            if channel.kind == "channel" or workspace.is_member(channel, message.sender):
                previews.append(_quotation(workspace, linked))
    return previews


def _quotation(workspace: Workspace, message: Message) -> Json:
    author, raw = workspace.name_of(message.sender), message.raw
    quotation = {
        "is_msg_unfurl": True,
        "is_reply_unfurl": bool(message.thread_ts),
        "from_url": permalink(message),
        "channel_id": message.channel,
        "channel_team": workspace.team,
        "ts": message.ts,
        "author_id": message.sender,
        "author_name": author,
        "text": raw.get("text"),
        "fallback": f"{author}: {raw.get('text', '')}",
        "files": raw.get("files"),
        "message_blocks": raw.get("blocks") and [{"message": {"blocks": raw["blocks"]}}],
    }
    return {key: value for key, value in quotation.items() if value}


def _cell(value: object) -> Json | None:
    if isinstance(value, int | float):
        return {"type": "raw_number", "value": value}
    return {"type": "raw_text", "text": str(value)} if value else None
