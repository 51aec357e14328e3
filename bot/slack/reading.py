"""Slack's mrkdwn, blocks and attachments as plain Markdown.

Slack adds block types all the time, so an unknown or odd node gives what text it has, never an error.
"""

import re
from collections.abc import Callable, Iterable

from bot.slack.files import name_of, why_unreadable
from bot.slack.payloads import Json

_TOKEN = re.compile(r"<((?:[@#!]|[a-z][a-z0-9+.-]*:)[^<>|\s]*)(?:\|([^<>]*))?>")
_LONG_QUOTE = re.compile(r"(?ms)^(?:&gt;|>){3} ?(.*)")
_CODE_OR_QUOTE = re.compile(r"(?m)```[\s\S]*?```|`[^`\n]+`|^[ \t]*(?:&gt;|>).*")
_MARKS = {"code": "`", "bold": "**", "italic": "_", "strike": "~~"}
_NO_PREVIEW = "[no preview available]"
_FILE_PREVIEW_LENGTH = 500


def _nodes(value: object) -> list[Json]:
    return [node for node in value if isinstance(node, dict)] if isinstance(value, list) else []


def _string(node: Json, *keys: str) -> str:
    """The first of `keys` that holds text or a number."""
    values = (node.get(key) for key in keys)
    return next((str(value) for value in values if isinstance(value, str | int | float) and value != ""), "")


def _lines(parts: Iterable[str]) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part.strip())


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _link(url: str, label: str) -> str:
    if not url or not label:
        return url or label
    # Slack links a typed "setup.py" or mail address by itself; the sender wrote only the label.
    return label if url in (label, f"http://{label}", f"mailto:{label}") else f"{label} ({url})"


def mrkdwn_mentions(text: str, user_id: str) -> bool:
    """Whether `text` mentions the user outside quotes and code."""
    own_words = _CODE_OR_QUOTE.sub(" ", _LONG_QUOTE.sub("", text))
    return any(target == f"@{user_id}" for target, _ in _TOKEN.findall(own_words))


def rich_text_mentions(nodes: object, user_id: str) -> bool:
    """Whether rich text mentions the user outside quotes and code."""
    for node in _nodes(nodes):
        match node:
            case {"type": "rich_text_quote" | "rich_text_preformatted"} | {"border": 1} | {"style": {"code": True}}:
                continue
            case {"type": "user", "user_id": mentioned} if mentioned == user_id:
                return True
        if rich_text_mentions(node.get("elements"), user_id):
            return True
    return False


class Reader:
    def __init__(self, user_name: Callable[[str], str | None], channel_name: Callable[[str], str | None]) -> None:
        self.unknown_users: set[str] = set()
        self.named: dict[str, str] = {}
        """The people, groups and channels met so far: by id, as the text shows them."""
        self._user_name = user_name
        self._channel_name = channel_name

    def mrkdwn(self, text: str) -> str:
        text = _LONG_QUOTE.sub(lambda quote: _quoted(quote[1]), text)
        text = _TOKEN.sub(lambda token: self._token(token[1], token[2] or ""), text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def blocks(self, blocks: object) -> str:
        return _lines(map(self._block, _nodes(blocks)))

    def attachment(self, attachment: Json) -> str:
        title = _link(_string(attachment, "title_link"), _string(attachment, "title"))
        fields = [
            ": ".join(filter(None, (_string(field, "title"), _string(field, "value"))))
            for field in _nodes(attachment.get("fields"))
        ]
        forwarded = [wrapper.get("message") for wrapper in _nodes(attachment.get("message_blocks"))]
        # A forward's `text` lacks its tables.
        text = _lines(self.blocks(message.get("blocks")) for message in _nodes(forwarded))
        text = text or self.mrkdwn(_string(attachment, "text"))
        body = _lines(
            [
                self.mrkdwn(_string(attachment, "pretext")),
                self.mrkdwn(title),
                text,
                *map(self.mrkdwn, fields),
                self.blocks(attachment.get("blocks")),
                *map(self.file, _nodes(attachment.get("files"))),
            ]
        ) or self.mrkdwn(_string(attachment, "fallback").replace(_NO_PREVIEW, ""))
        author = _string(attachment, "author_name", "author_subname")
        if attachment.get("is_msg_unfurl") or attachment.get("is_share"):
            author = f"{'Forwarded' if attachment.get('is_share') else 'Linked message'} from {author or 'someone'}:"
        return _lines([author, body, self.mrkdwn(_string(attachment, "footer"))])

    def file(self, file: Json, preview: bool = True) -> str:
        if why := why_unreadable(file):
            return f"File: {name_of(file)} (cannot be opened: {why})"
        start = _string(file, "preview")[:_FILE_PREVIEW_LENGTH] if preview else ""
        return _lines([f"File: {name_of(file)}", _quoted(start)])

    def _user(self, user_id: str, label: str = "") -> str:
        name = self._user_name(user_id)
        if name is None and user_id.isalnum():
            self.unknown_users.add(user_id)
        return self._name(user_id, f"@{name or label or user_id}")

    def _name(self, found: str, name: str) -> str:
        self.named[found] = name
        return name

    def _token(self, target: str, label: str) -> str:
        match target[0]:
            case "@":
                return self._user(target[1:], label)
            case "#":
                return self._name(target[1:], f"#{label or self._channel_name(target[1:]) or target[1:]}")
            case "!" if label and target.startswith("!subteam^"):
                return self._name(target.partition("^")[2], label)
            case "!":
                return label or f"@{target[1:].removeprefix('subteam^')}"
        return _link(target, label)

    def _block(self, node: Json) -> str:
        match node.get("type"):
            case "rich_text_section":
                return self._inline(node)
            case "rich_text_quote":
                return _quoted(self._inline(node))
            case "rich_text_preformatted":
                code = self._inline(node).strip("\n")
                return f"```\n{code}\n```"
            case "rich_text_list":
                return self._list(node)
            case "table":
                return self._table(node.get("rows"))
            case "mrkdwn":
                return self.mrkdwn(_string(node, "text"))
            case "image":
                return f"Image: {_string(node, 'alt_text')}"
            case "button":
                url = _string(node, "url")
                return _link(url, self.blocks([node.get("text")])) if url else ""
        inner = [self.blocks([node.get("title"), node.get("text")]), self.blocks(node.get("fields"))]
        return _lines([_string(node, "text", "value"), *inner, self.blocks(node.get("elements"))])

    def _table(self, rows: object) -> str:
        # An empty cell may be null, and still holds its column.
        listed = [row for row in rows if isinstance(row, list) and row] if isinstance(rows, list) else []
        cells = [[self.blocks([cell]).replace("\n", " ").replace("|", "\\|") for cell in row] for row in listed]
        if cells:
            cells[0] += [""] * (max(map(len, cells)) - len(cells[0]))
            cells.insert(1, ["---"] * len(cells[0]))
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)

    def _list(self, node: Json) -> str:
        indent, offset = (value if isinstance(value, int) else 0 for value in map(node.get, ("indent", "offset")))
        items = _lines(
            "  " * min(indent, 8) + (f"{number}. " if node.get("style") == "ordered" else "- ") + self._inline(item)
            for number, item in enumerate(_nodes(node.get("elements")), start=offset + 1)
        )
        return _quoted(items) if node.get("border") == 1 else items

    def _inline(self, node: Json) -> str:
        return "".join(_styled(self._element(part), part.get("style")) for part in _nodes(node.get("elements")))

    def _element(self, element: Json) -> str:
        match element.get("type"):
            case "user":
                return self._user(_string(element, "user_id"))
            case "channel":
                return self._token(f"#{_string(element, 'channel_id')}", "")
            case "usergroup" | "broadcast":
                return f"@{_string(element, 'usergroup_id', 'range')}"
            case "emoji":
                return f":{_string(element, 'name')}:"
        return _link(_string(element, "url"), _string(element, "text", "fallback", "value"))


def _styled(text: str, style: object) -> str:
    words = marked = text.strip()
    if not words or not isinstance(style, dict):
        return text
    for name, mark in _MARKS.items():
        if style.get(name):
            marked = f"{mark}{marked}{mark}"
    return text.replace(words, marked, 1)
