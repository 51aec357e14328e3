"""Earlier messages, read in a bounded number of calls however long the conversation is."""

from contextlib import aclosing, suppress

from bot.slack.client import LARGEST_PAGE, SlackClient, SlackRefused, next_cursor, paged
from bot.slack.payloads import NEW_CONTENT, Json, Malformed, Message, parse

HISTORY_LENGTH = 30
_PAGES_FROM_THE_START = 8
_PROBES = 14
_OUT_OF_SIGHT = ("access_denied", "channel_not_found", "not_in_channel", "thread_not_found")


async def top_level(client: SlackClient, channel: str) -> list[Message]:
    found: list[Message] = []
    seen = 0
    async with aclosing(paged(client.conversations_history, "messages", channel=channel)) as newest_first:
        async for raw in newest_first:
            found += _readable([raw], channel)
            seen += 1
            if len(found) == HISTORY_LENGTH or seen == LARGEST_PAGE:
                break
    return found[::-1]


async def thread(client: SlackClient, channel: str, root_ts: str) -> list[Message]:
    # By ts, because every page may start with the root.
    found: dict[str, Json] = {}
    cursor = None
    for _ in range(_PAGES_FROM_THE_START):
        page = await client.conversations_replies(channel=channel, ts=root_ts, cursor=cursor, limit=LARGEST_PAGE)
        found |= {raw["ts"]: raw for raw in page["messages"]}
        last_ts, count = map(found.get(root_ts, {}).get, ("latest_reply", "reply_count"))
        if not (cursor := next_cursor(page)) or (last_ts in found and len(found) > HISTORY_LENGTH):
            break
        if last_ts not in found and (count or 0) > len(page["messages"]) * _PAGES_FROM_THE_START:
            break
    if cursor and last_ts and last_ts not in found:
        found |= await _end_of_thread(client, channel, root_ts, max(map(float, found)), float(last_ts))
    root = [found.pop(root_ts)] if root_ts in found else []
    replies = sorted(found.values(), key=lambda raw: float(raw["ts"]))
    return _readable(root, channel) + _readable(replies[-LARGEST_PAGE:], channel)[-HISTORY_LENGTH:]


async def single(client: SlackClient, channel: str, ts: str) -> Message | None:
    """Unlike conversations.history, conversations.replies finds a reply too, and by its own ts."""
    try:
        page = await client.conversations_replies(channel=channel, ts=ts, oldest=ts, latest=ts, inclusive=True)
    except SlackRefused as refusal:
        if refusal.code not in _OUT_OF_SIGHT:
            raise
        return None
    return next((message for message in _readable(page["messages"], channel) if message.ts == ts), None)


async def _end_of_thread(client: SlackClient, channel: str, root_ts: str, start: float, end: float) -> dict[str, Json]:
    """Slack pages a thread from its start only, so its end is found by halving the time that is still unread."""
    found: dict[str, Json] = {}
    for _ in range(_PROBES):
        middle = (start + end) / 2
        page = await client.conversations_replies(
            channel=channel, ts=root_ts, oldest=f"{middle:.6f}", latest=f"{end:.6f}", inclusive=True, limit=LARGEST_PAGE
        )
        replies = {raw["ts"]: raw for raw in page["messages"] if raw["ts"] != root_ts}
        found |= replies
        if next_cursor(page):
            start = max(map(float, replies), default=middle)
        else:
            end = middle
        if sum(float(ts) >= end for ts in found) >= HISTORY_LENGTH or start >= end:
            break
    return found


def _readable(raws: list[Json], channel: str) -> list[Message]:
    messages = []
    for raw in raws:
        if raw.get("subtype") in NEW_CONTENT:
            with suppress(Malformed):
                messages.append(parse(Message, raw | {"channel": channel}))
    return messages
