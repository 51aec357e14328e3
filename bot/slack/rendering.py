"""Markdown as `rich_text`, in which text is literal: it is never parsed for mentions or markup."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from bot.slack.payloads import Json, storable

# Slack refuses blocks of about 13,000 characters, structure included, and an update's text of 4,000.
_MAX_BLOCK_LENGTH = 12_000
_MAX_FALLBACK_BYTES = 3900
_MAX_URL_LENGTH = 3000

_SECTION, _QUOTE, _CODE = "rich_text_section", "rich_text_quote", "rich_text_preformatted"
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_URL = re.compile(r"https?://[A-Za-z0-9][\w.~:/?#@!$&'()*+,;=%\[\]-]*", re.ASCII)

Run = tuple[str, frozenset[str]]
"""Text and its styles."""


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Anything else, such as `handlers[0](event)`, stays as written."""
        return url.startswith(("http://", "https://"))


# Each of these rules would swallow characters that matter in a path, a log or a piece of code.
_LOSSY_RULES = ["escape", "entity", "autolink", "html_inline", "html_block", "reference", "lheading", "hr"]
_MARKDOWN = _Markdown("commonmark").enable("strikethrough").disable(_LOSSY_RULES)


@dataclass(frozen=True, slots=True)
class Rendered:
    block: Json
    fallback: str
    """For notifications and screen readers. It is mrkdwn, so it is escaped."""


def render(markdown: str) -> Rendered:
    whole = storable(markdown)
    shown = whole[:_MAX_BLOCK_LENGTH]
    while True:
        paragraphs = _paragraphs(shown)
        if len(shown) < len(whole):
            notice = f"[{len(whole) - len(shown)} more characters do not fit in a Slack message]"
            paragraphs.append(_paragraph(_SECTION, [(notice, frozenset({"italic"}))]))
        excess = len(json.dumps(paragraphs, ensure_ascii=False)) / _MAX_BLOCK_LENGTH
        if excess <= 1:
            return Rendered({"type": "rich_text", "elements": paragraphs}, _fallback(paragraphs))
        shown = shown[: int(len(shown) / excess * 0.98)]


def _paragraphs(markdown: str) -> list[Json]:
    try:
        pieces = list(_pieces(SyntaxTreeNode(_MARKDOWN.parse(markdown)), _SECTION, ""))
    except RecursionError:  # Hundreds of nested asterisks.
        pieces = []
    paragraphs = []
    for kind, group in groupby(pieces, key=lambda piece: piece[0]):
        runs = [run for _, piece in group for run in piece]
        while runs and not runs[-1][0].strip("\n"):
            runs.pop()
        if any(text.strip() for text, _ in runs):
            paragraphs.append(_paragraph(kind, runs))
    return paragraphs or [_paragraph(_SECTION, [_plain(markdown.strip() or "(empty)")])]


def _plain(text: str) -> Run:
    return text, frozenset()


def _pieces(parent: SyntaxTreeNode, kind: str, indent: str) -> Iterator[tuple[str, list[Run]]]:
    """Rich text cannot nest, so Markdown's tree is laid flat. Neighbours of one kind are joined later."""
    for node in parent.children:
        match node.type:
            case "paragraph" | "heading":
                styles = frozenset({"bold"} if node.type == "heading" else ())
                runs = list(_runs(node.children[0], styles))
                yield kind, [*runs, _plain("\n" if node.hidden else "\n\n")]
            case "fence" | "code_block":
                yield _CODE, [_plain(node.content.removesuffix("\n")), _plain("\n\n")]
            case "blockquote":
                yield from _pieces(node, _QUOTE, indent)
            case "list_item":
                bullet = "•" if node.markup in "-*" else f"{node.info}{node.markup}"
                yield kind, [_plain(f"{indent}{bullet} " if node.children else f"{indent}{bullet}\n")]
                yield from _pieces(node, kind, indent + "    ")
            case _:  # A list.
                yield from _pieces(node, kind, indent)
                if not indent:
                    yield kind, [_plain("\n")]


def _runs(parent: SyntaxTreeNode, styles: frozenset[str]) -> Iterator[Run]:
    before = " "
    for node in parent.children:
        runs = list(_node_runs(node, styles, before))
        before = "".join(text for text, _ in runs)[-1:] or before
        yield from runs


def _node_runs(node: SyntaxTreeNode, styles: frozenset[str], before: str) -> Iterator[Run]:
    match node.type:
        case "softbreak" | "hardbreak":
            yield _plain("\n")
        case "code_inline":
            yield node.content, styles | {"code"}
        case "link" | "image":
            # The destination is always shown, so no label can pass for another address.
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = list(_runs(node, styles))
            if "".join(text for text, _ in label) in ("", url):
                yield url, styles
            else:
                yield from [*label, (f" ({url})", styles)]
        case "strong" | "em" | "s":
            # `__init__`, `2*3*4` and `src/*/tests/*.py` are not emphasis.
            if "_" not in node.markup and (before in " \n" or not before.isascii()):
                yield from _runs(node, styles | {_STYLES[node.type]})
            else:
                yield from [(node.markup, styles), *_runs(node, styles), (node.markup, styles)]
        case _:
            yield node.content, styles


def _paragraph(kind: str, runs: list[Run]) -> Json:
    elements: list[Json] = []
    for styles, group in groupby((run for run in runs if run[0]), key=lambda run: run[1]):
        text = "".join(text for text, _ in group)
        style = {"style": dict.fromkeys(sorted(styles), True)} if styles else {}
        parts = [{"type": "text", "text": text}] if kind == _CODE or "code" in styles else _linked(text)
        elements += [part | style for part in parts]
    return {"type": kind, "elements": elements}


def _linked(text: str) -> list[Json]:
    parts: list[Json] = []
    position = 0
    for match in _URL.finditer(text):
        if len(match[0]) <= _MAX_URL_LENGTH:
            url = _without_closing_punctuation(match[0])
            parts += [{"type": "text", "text": text[position : match.start()]}, {"type": "link", "url": url}]
            position = match.start() + len(url)
    parts.append({"type": "text", "text": text[position:]})
    return [part for part in parts if part.get("text") != ""]


def _without_closing_punctuation(url: str) -> str:
    openers = {")": "(", "]": "["}
    while (last := url[-1]) in ".,;:!?'*" or (last in openers and url.count(last) > url.count(openers[last])):
        url = url[:-1]
    return url


def _fallback(paragraphs: list[Json]) -> str:
    text = "\n".join("".join(part.get("text") or part["url"] for part in p["elements"]) for p in paragraphs)
    cut = html.escape(text, quote=False).encode()[:_MAX_FALLBACK_BYTES].decode(errors="ignore")
    return re.sub(r"&\w*$", "", cut)
