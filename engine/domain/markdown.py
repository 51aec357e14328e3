"""Text for a Forge that stays text: it pings nobody, closes no issue and loads nothing."""

import re

from markdown_it import MarkdownIt

_CLOSES = re.compile(
    r"\b(clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?)\b(?=[\s:*_]*(?:[\w./-]*#\d|GH-\d|https?://))", re.I
)
_SKIPS_CI = re.compile(r"\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]|skip-checks:", re.IGNORECASE)
_KEPT_AS_IS = re.compile(r"(`[^`\n|]+`|https?://[\w./:%?=&#+~-]+)")
_MARKUP = re.compile(r"[\\`<&\[\]|_~]|^\s*(?:(?:[>*+-]|\d+[.)])\s*)*?#|^\s*[=-](?=[=-]*\s*$)", re.MULTILINE)
parser = MarkdownIt("commonmark", {"html": False})


def plain(text: str) -> str:
    """For a title or a commit message: it closes no issue, pings nobody and skips no CI."""
    return _unping(harmless(text))


def harmless(text: str) -> str:
    """Applies to code too, since a squash merge makes the whole description a commit message."""
    return _CLOSES.sub(r"\1 issue", _SKIPS_CI.sub("(CI keyword removed)", text))


def _unping(text: str) -> str:
    return re.sub(r"(?<![A-Za-z0-9])@(?=\w)", "@\u200b", text)


def inert(text: str) -> str:
    """A model's Markdown with its code, lists and emphasis, but no ping, image, HTML, hidden link or heading."""
    lines = harmless(text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    parts, done = [], 0
    for token in parser.parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            parts += [_prose("\n".join(lines[done : token.map[0]])), fenced(token.content, token.info)]
            done = token.map[1]
    parts.append(_prose("\n".join(lines[done:])))
    return "\n\n".join(part for part in parts if part)


def _prose(text: str) -> str:
    pieces = _KEPT_AS_IS.split(text.strip())
    escaped = [_unping(_MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", piece)) for piece in pieces[::2]]
    pieces[::2] = escaped
    # Two kept pieces that touch would be read differently: as one longer fence of backticks, or as one link.
    return "".join(piece or ("\u200b" if 0 < place < len(pieces) - 1 else "") for place, piece in enumerate(pieces))


def fenced(code: str, info: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{info if info.isalnum() else ''}\n{code.rstrip()}\n{fence}"
