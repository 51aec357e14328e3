"""What Slack makes of text: the composer's blocks, what a reader sees, and who is notified."""

import re
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
Namer = Callable[[str], str]

_TOKEN = re.compile(r"<((?:[@#!]|https?://|mailto:)[^<>\n]+)>")
_LOOSE_AMPERSAND = re.compile(r"&(?!amp;|lt;|gt;)")
_PING = re.compile(r"<(?:@|!subteam\^|!(?=here|channel|everyone))(\w+)[^<>]*>")
_BARE_PING = re.compile(r"(?<!\w)@(here|channel|everyone)\b")


def escape_typed(typed: str) -> str:
    """The `text` of a typed message. Tokens such as `<@U1>`, and entities, are taken as meant."""
    pieces = _TOKEN.split(_LOOSE_AMPERSAND.sub("&amp;", typed))
    return "".join(
        f"<{piece}>" if index % 2 else piece.replace("<", "&lt;").replace(">", "&gt;")
        for index, piece in enumerate(pieces)
    )


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _token_element(token: str) -> Json:
    target, _, label = _unescape(token).partition("|")
    if target.startswith("@"):
        return {"type": "user", "user_id": target[1:]}
    if target.startswith("#"):
        return {"type": "channel", "channel_id": target[1:]}
    if target.startswith("!subteam^"):
        return {"type": "usergroup", "usergroup_id": target.partition("^")[2]}
    if target.startswith("!"):
        return {"type": "broadcast", "range": target[1:]}
    return {"type": "link", "url": target} | ({"text": label} if label else {})


def _elements(text: str) -> list[Json]:
    return [
        _token_element(piece) if index % 2 else {"type": "text", "text": _unescape(piece)}
        for index, piece in enumerate(_TOKEN.split(text))
        if piece
    ]


def _styled_elements(text: str) -> list[Json]:
    return [
        element | ({"style": {"code": True}} if index % 2 else {})
        for index, piece in enumerate(re.split(r"`([^`\n]+)`", text))
        for element in _elements(piece)
    ]


def compose(text: str) -> list[Json]:
    """The rich text that Slack's composer sends along with an escaped `text`."""
    parts: list[tuple[str, list[Json]]] = []
    for fence_index, piece in enumerate(re.split(r"(?s)```\n?(.+?)\n?```\n?", text)):
        if fence_index % 2:
            parts.append(("rich_text_preformatted", _elements(piece)))
            continue
        for quote_index, lines in enumerate(re.split(r"(?m)((?:^&gt;.*\n?)+)", piece)):
            if quote_index % 2:
                quoted = re.sub(r"(?m)^&gt; ?", "", lines).rstrip("\n")
                parts.append(("rich_text_quote", _styled_elements(quoted)))
            else:
                parts.append(("rich_text_section", _styled_elements(lines)))
    elements = [{"type": kind, "elements": inner} for kind, inner in parts if inner]
    return [{"type": "rich_text", "block_id": "typed", "elements": elements}] if elements else []


def _shown_element(element: Json, name_of: Namer) -> str:
    match element:
        case {"type": "user", "user_id": target} | {"type": "usergroup", "usergroup_id": target}:
            return f"@{name_of(target)}"
        case {"type": "channel", "channel_id": target}:
            return f"#{name_of(target)}"
        case {"type": "broadcast", "range": target}:
            return f"@{target}"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
    return str(element.get("text") or element.get("url", ""))


def shown_text(mrkdwn: str, name_of: Namer) -> str:
    return "".join(_shown_element(element, name_of) for element in _elements(mrkdwn))


def shown_blocks(blocks: list[Json], name_of: Namer) -> str:
    """The characters that a reader sees, without styles or buttons."""
    lines = []
    for node in walk(blocks):
        match node.get("type"):
            case "rich_text_section" | "rich_text_quote" | "rich_text_preformatted":
                shown = "".join(_shown_element(element, name_of) for element in node["elements"])
                lines.append(shown.removesuffix("\n"))
            case "section" | "header" | "context":
                texts = [node.get("text"), *node.get("fields", []), *node.get("elements", [])]
                lines += [
                    shown_text(text["text"], name_of) if text["type"] == "mrkdwn" else text["text"]
                    for text in texts
                    if text and "text" in text
                ]
    return "\n".join(lines)


def walk(value: object) -> Iterator[Json]:
    """Every object inside a JSON value, outermost first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from walk(inner)


def notified(message: Json, link_names: bool = False) -> set[str]:
    """User and group ids, and "here", "channel" or "everyone". Where Slack is unclear, it notifies."""
    texts = [(message.get("text") or "", link_names)]
    pinged = set()
    for node in walk([message.get("blocks"), message.get("attachments")]):
        match node:
            case {"type": "user", "user_id": target} | {"type": "usergroup", "usergroup_id": target}:
                pinged.add(target)
            case {"type": "broadcast", "range": target}:
                pinged.add(target)
            case {"type": "mrkdwn" | "markdown", "text": text}:
                texts.append((text, not node.get("verbatim")))
    for text, links_bare_names in texts:
        pinged.update(_PING.findall(text), _BARE_PING.findall(text) if links_bare_names else ())
    return pinged
