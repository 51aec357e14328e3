"""The pull request's text. A model writes problem, cause and change; code writes the rest and lays it out."""

import re
from collections.abc import Mapping
from itertools import pairwise

from engine.domain.markdown import fenced, harmless, parser
from engine.domain.source import Event
from engine.domain.wording import counted, one_line
from engine.domain.work import StoredTrigger
from engine.proof.prover import Proof

_TEMPLATE_PATH = re.compile(r"(\.github/|docs/)?pull_request_template\.(md|txt)", re.IGNORECASE)
_TEMPLATE_CHARACTERS = 15_000
_LISTED = 20
_BLANK_TO_FILL = re.compile(r"\s*([*+-]|([*+-] )?(fixes|closes|resolves):? ?#( ?\(.*\))?)\s*", re.IGNORECASE)
_LABEL = re.compile(r".{1,60}:|\*\*.{1,60}\*\*:?")
_HEADINGS = {
    "Validation": r"\btest|validat|verif|\bqa\b|proof",
    "Cause": r"cause",
    "Problem": r"problem|\bwhy\b|motivation|context|background",
    "Change": r"(?<!type of )(?<!types of )(?<!breaking )change|solution|\bwhat\b|description|summary",
}


def find_template(files: Mapping[str, str]) -> str | None:
    """The id of its content."""
    return next((blob for path, blob in files.items() if _TEMPLATE_PATH.fullmatch(path)), None)


def validation(proof: Proof | None) -> str:
    if proof is None:
        return "**Not proven.** No test was shown to fail without this change and pass with it, nor was the suite run."
    named = counted(len(proof.failures), "test")
    rows = [
        f"| Base {proof.base[:10]}, with only the test files | {named} **failed** |",
        f"| Head {proof.head[:10]}, twice | {named} **passed** |",
    ]
    for folder, (passed, red) in proof.suites.items():
        broken = f" ({red} did not pass on the base either)" if red else ""
        rows.append(
            f"| {_suite(proof, folder)} on the head, also with the base's own test files | "
            f"{counted(passed, 'test')} passed before, and none broke{broken} |"
        )
    rows += [f"| {_suite(proof, folder)} | **Not run**: left to this repository's CI |" for folder in proof.left_to_ci]
    rows += [f"| {_suite(proof, folder)} | Not run: nothing it depends on changed |" for folder in proof.unaffected]
    failures = [f"{one_line(name)}\n    {message or 'failed'}" for name, message in proof.failures.items()]
    paragraphs = [
        "Hushfix ran the repository's test command in clean sandboxes.",
        "\n".join(["| Run | Result |", "|---|---|", *rows]),
        f"On the base:\n\n{_listing(failures)}",
    ]
    if proof.flaky:
        flaky = _listing([one_line(name) for name in proof.flaky])
        paragraphs.append(f"Set aside as flaky, having both failed and passed on the same code:\n\n{flaky}")
    return "\n\n".join(paragraphs)


def _suite(proof: Proof, folder: str) -> str:
    return f"Suite of `{folder}`" if folder else "Suite of the rest" if proof.has_paths else "Whole suite"


def _listing(entries: list[str]) -> str:
    more = f"\nand {len(entries) - _LISTED} more" if len(entries) > _LISTED else ""
    return fenced(harmless("\n".join(entries[:_LISTED])) + more)


def footer(origin: StoredTrigger, is_in_chat: bool, is_silent: bool, may_link_to_chat: bool, is_proven: bool) -> str:
    is_in_issue = False
    if origin.event is Event.CHECK_FAILED:
        occasion = "a failed check"
    else:
        occasion = f"{'a remark' if is_silent else 'a request'} in {'chat' if is_in_chat else origin.channel_name}"
        is_in_issue = not is_in_chat and not origin.details.pull
    if origin.url and (may_link_to_chat or not is_in_chat):
        occasion = f"[{occasion}]({origin.url})"
    closes = f" Fixes {origin.channel_name}." if is_in_issue and is_proven else ""
    return f"Opened by Hushfix{', unasked,' if is_silent else ''} after {occasion}. A model wrote the change.{closes}"


def lay_out(sections: Mapping[str, str], template: str, footer: str) -> str:
    """Each section goes under the template's heading for it. Those that it has none for come first."""
    places: dict[str, int] = {}
    # Comments are hints for whoever fills the template in, and could hide what is put after a heading.
    lines = re.sub(r"<!--.*?(-->|\Z)", "", template[:_TEMPLATE_CHARACTERS], flags=re.DOTALL).splitlines()
    lines = [line for line in lines if not _BLANK_TO_FILL.fullmatch(line)]
    tokens = parser.parse("\n".join(lines))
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
