"""The pull request's text. A model writes problem, cause and change; code writes the rest and lays it out."""

import re
from collections.abc import Mapping
from itertools import pairwise

from markdown_it import MarkdownIt

from engine.domain.wording import counted, one_line
from engine.proof.prover import Proof

_TEMPLATE_PATH = re.compile(r"(\.github/|docs/)?pull_request_template\.(md|txt)", re.IGNORECASE)
_TEMPLATE_CHARACTERS = 15_000
_BLANK_TO_FILL = re.compile(r"\s*([*+-]|([*+-] )?(fixes|closes|resolves):? ?#( ?\(.*\))?)\s*", re.IGNORECASE)
_LABEL = re.compile(r".{1,60}:|\*\*.{1,60}\*\*:?")
_HEADINGS = {
    "Validation": r"\btest|validat|verif|\bqa\b|proof",
    "Cause": r"cause",
    "Problem": r"problem|\bwhy\b|motivation|context|background",
    "Change": r"(?<!type of )(?<!types of )(?<!breaking )change|solution|\bwhat\b|description|summary",
}
_CLOSES = re.compile(
    r"\b(clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?)\b(?=[\s:*_]*(?:[\w./-]*#\d|GH-\d|https?://))", re.I
)
_SKIPS_CI = re.compile(r"\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]|skip-checks:", re.IGNORECASE)
_KEPT_AS_IS = re.compile(r"(`[^`\n|]+`|https?://[\w./:%?=&#+~-]+)")
_MARKUP = re.compile(r"[\\`<&\[\]|_~]|^\s*(?:(?:[>*+-]|\d+[.)])\s*)*?#|^\s*[=-](?=[=-]*\s*$)", re.MULTILINE)
_markdown = MarkdownIt("commonmark", {"html": False})


def find_template(files: Mapping[str, str]) -> str | None:
    """The id of its content."""
    return next((blob for path, blob in files.items() if _TEMPLATE_PATH.fullmatch(path)), None)


def plain(text: str) -> str:
    """For a title or a commit message: it closes no issue, pings nobody and skips no CI."""
    return _unping(_harmless(text))


def _harmless(text: str) -> str:
    """Applies to code too, since a squash merge makes the whole description a commit message."""
    return _CLOSES.sub(r"\1 issue", _SKIPS_CI.sub("(CI keyword removed)", text))


def _unping(text: str) -> str:
    return re.sub(r"(?<![A-Za-z0-9])@(?=\w)", "@\u200b", text)


def inert(text: str) -> str:
    """A model's Markdown with its code, lists and emphasis, but no ping, image, HTML, hidden link or heading."""
    lines = _harmless(text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    parts, done = [], 0
    for token in _markdown.parse("\n".join(lines)):
        if token.type == "fence" and token.map:
            parts += [_prose("\n".join(lines[done : token.map[0]])), _fenced(token.content, token.info)]
            done = token.map[1]
    parts.append(_prose("\n".join(lines[done:])))
    return "\n\n".join(part for part in parts if part)


def _prose(text: str) -> str:
    pieces = _KEPT_AS_IS.split(text.strip())
    escaped = [_unping(_MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", piece)) for piece in pieces[::2]]
    pieces[::2] = escaped
    # Two kept pieces that touch would be read differently: as one longer fence of backticks, or as one link.
    return "".join(piece or ("\u200b" if 0 < place < len(pieces) - 1 else "") for place, piece in enumerate(pieces))


def _fenced(code: str, info: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{info if info.isalnum() else ''}\n{code.rstrip()}\n{fence}"


def validation(proof: Proof | None) -> str:
    if proof is None:
        return "**Not proven.** No test was shown to fail without this change and pass with it, nor was the suite run."
    shown = list(proof.failures.items())[:20]
    failures = "\n".join(f"{one_line(name)}\n    {message or 'failed'}" for name, message in shown)
    more = f"\nand {len(proof.failures) - len(shown)} more" if len(proof.failures) > len(shown) else ""
    named = counted(len(proof.failures), "test")
    broken = f" ({proof.broken_on_base} did not pass on the base either)" if proof.broken_on_base else ""
    return (
        "Hushfix ran the repository's test command in clean sandboxes.\n\n"
        "| Run | Result |\n|---|---|\n"
        f"| Base {proof.base[:10]}, with only the test files | {named} **failed** |\n"
        f"| Head {proof.head[:10]}, twice | {named} **passed** |\n"
        f"| Whole suite on the head, also with the base's own test files | "
        f"{counted(proof.still_passing, 'test')} passed before, and none broke{broken} |\n\n"
        f"On the base:\n\n{_fenced(_harmless(failures) + more)}"
    )


def lay_out(sections: Mapping[str, str], template: str, footer: str) -> str:
    """Each section goes under the template's heading for it. Those that it has none for come first."""
    places: dict[str, int] = {}
    # Comments are hints for whoever fills the template in, and could hide what is put after a heading.
    lines = re.sub(r"<!--.*?(-->|\Z)", "", template[:_TEMPLATE_CHARACTERS], flags=re.DOTALL).splitlines()
    lines = [line for line in lines if not _BLANK_TO_FILL.fullmatch(line)]
    tokens = _markdown.parse("\n".join(lines))
    for opening, inline in pairwise(tokens):
        is_label = opening.type == "paragraph_open" and not opening.level and _LABEL.fullmatch(inline.content)
        if opening.map and (opening.type == "heading_open" or is_label):
            name = next((n for n, words in _HEADINGS.items() if re.search(words, inline.content, re.I)), None)
            if name:
                places.setdefault(name, opening.map[1] - 1)
    unplaced = {name: text for name, text in sections.items() if name not in places}
    for name, line in places.items():
        lines[line] += f"\n\n{sections[name]}\n"
    if "Problem" in places and "Cause" in unplaced:
        lines[places["Problem"]] += f"\n**Cause.**\n\n{unplaced.pop('Cause')}\n"
    own = [f"## {name}\n\n{text}" for name, text in unplaced.items()]
    first = [part for part in own if not part.startswith("## Validation")]
    parts = [*first, "\n".join(lines).strip(), *own[len(first) :], f"---\n{footer}"]
    return "\n\n".join(part for part in parts if part)
