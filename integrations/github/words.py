"""What a piece of GitHub Markdown shows, and whom it mentions."""

import re
from collections.abc import Collection, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

_MARKDOWN = MarkdownIt("commonmark")
_COMMENT = r"<!--(?:-?>|.*?(?:-->|\Z))"
_HTML_COMMENT = re.compile(_COMMENT, re.DOTALL)
_CODE_OR_COMMENT = re.compile(rf"(?P<kept>\\.|(?<!`)(`+)(?!`).+?(?<!`)\2(?!`))|{_COMMENT}", re.DOTALL)
_TAG = re.compile(r"<(/?)([a-z][a-z0-9]*)\b[^<>]*>", re.IGNORECASE)
_NOT_OWN_WORDS = frozenset({"blockquote", "code", "pre", "tt", "a"})


def visible(text: str) -> str:
    """Without HTML comments, which no reader sees. Inside code they are shown, and stay."""
    text = re.sub(r"\r\n?", "\n", text)
    if "<!--" not in text:
        return text.strip()
    lines = text.split("\n")
    for token in reversed(_MARKDOWN.parse(text)):
        if token.map and token.type in ("html_block", "inline"):
            span = slice(*token.map)
            source = "\n".join(lines[span])
            if token.type == "html_block":
                lines[span] = [_HTML_COMMENT.sub("", source)]
            elif any(child.type == "html_inline" and "<!--" in child.content for child in token.children or ()):
                lines[span] = [_CODE_OR_COMMENT.sub(lambda found: found["kept"] or "", source)]
    return "\n".join(lines).strip()


def mentions(text: str, names: Collection[str]) -> bool:
    """Whether the writer's own words mention one of `names`: not a quotation, code, a link or a longer name."""
    alternatives = "|".join(map(re.escape, names))
    mention = re.compile(rf"(?<![\w/@`+=-])@(?:{alternatives})(?![\w@-]|[/.]\w)", re.ASCII | re.IGNORECASE)
    return "@" in text and any(map(mention.search, _own_words(text)))


def open_fence(text: str) -> str:
    """The fence that would close the code block in which `text` ends, if it does."""
    last = _MARKDOWN.parse(f"{text}\n\nend")[-1]
    return last.markup if last.type == "fence" else ""


def _own_words(text: str) -> Iterator[str]:
    depth = 0
    for token in _flat(_MARKDOWN.parse(text)):
        if token.type in ("html_block", "html_inline"):
            html, position = _HTML_COMMENT.sub("", token.content), 0
            for tag in _TAG.finditer(html):
                if not depth:
                    yield html[position : tag.start()]
                if tag[2].lower() in _NOT_OWN_WORDS:
                    depth = max(0, depth + (-1 if tag[1] else 1))
                position = tag.end()
            if not depth:
                yield html[position:]
        elif token.tag in _NOT_OWN_WORDS:
            depth = max(0, depth + token.nesting)
        elif token.type == "text" and not depth:
            yield token.content


def _flat(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or ()) if token.type == "inline" else (token,)
