"""The Markdown that Hushfix posts."""

import html
import re

from engine.domain.errors import Refused
from engine.domain.source import Attachment, LineNote
from integrations.github import markers, words

_CUT = "\n\n_The rest was cut: it is too long for GitHub._"
_LONGEST_FENCE = 100


def post(text: str, marker: str, footer: str = "") -> str:
    ending = footer + markers.line(marker)
    room = markers.LONGEST_BODY - len(ending)
    if len(whole := _closed(text)) <= room:
        return whole + ending
    room -= len(_CUT)
    return _closed(text[: room - _LONGEST_FENCE])[:room] + _CUT + ending


def how_to_answer(handle: str, approval_id: int | None) -> str:
    if approval_id is None:
        return ""
    return f"\n\nTo answer, comment `@{handle} approve {approval_id}` or `@{handle} reject {approval_id}`."


def with_notes(text: str, notes: tuple[LineNote, ...]) -> str:
    """A review as one comment."""
    listed = (f"{_code(f'{note.path}:{note.line}')}\n\n{note.text}" for note in notes)
    return "\n\n".join(map(_closed, (text, *listed))).strip()


def attachment(file: Attachment, marker: str) -> str:
    try:
        text = file.content.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused(f"{file.filename} is not text, and GitHub has no way to upload a file to a comment.")
    fence, name = _backticks(text, at_least=3), html.escape(" ".join(file.filename.split()))
    lines = text.removesuffix("\n")
    body = f"<details><summary><code>{name}</code></summary>\n\n{fence}\n{lines}\n{fence}\n\n</details>"
    if len(body := body + markers.line(marker)) > markers.LONGEST_BODY:
        raise Refused(f"{file.filename} does not fit in a GitHub comment ({markers.LONGEST_BODY:,} characters).")
    return body


def _closed(text: str) -> str:
    """An open code block would swallow whatever follows."""
    return f"{text}\n{fence}" if (fence := words.open_fence(text)) else text


def _code(text: str) -> str:
    ticks = _backticks(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{' '.join(text.splitlines())}{padding}{ticks}"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
