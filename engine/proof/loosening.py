"""Whether a change to a test file does more than add to it. It reads indentation, and so fits most languages."""

import re
from itertools import groupby

_IMPORT = re.compile(r"\s*(import\s|from\s\S+\simport\s|use\s|(const|let|var)\s.*\brequire\()")
_COMMENT = re.compile(r"\s*(#(?!\[)|//)")
_NEW_TEST = re.compile(r"\s*(@|#\[|(async )?(def|fn|func|it|test|describe|context|public|void|t\.Run)\b)")
_ASSERTION = re.compile(r"\s*(assert|expect|self\.assert)")
_TOP_LEVEL_TEST = re.compile(r"(async )?(def test|class Test)\w*")


def first_loosening(diff: str) -> str | None:
    """The first line that removes, bypasses or replaces part of a test. `diff` shows the whole file."""
    body = diff.partition("\n@@")[2].split("\n")[1:]
    lines = [(line[0], line[1:].rstrip()) for line in body if line[1:].strip() and line[0] in " +-"]
    lines = [(sign, text) for sign, text in lines if not _IMPORT.match(text) and not _COMMENT.match(text)]
    runs = [(sign, [text for _, text in run]) for sign, run in groupby(lines, key=lambda line: line[0])]
    old_tests = {found[0] for sign, text in lines if sign == " " and (found := _TOP_LEVEL_TEST.match(text))}
    for (sign, run), (next_sign, following) in zip(runs, [*runs[1:], ("", [""])], strict=True):
        if sign == "-":
            # A last line may gain a comma or a line end.
            if len(run) > 1 or next_sign != "+" or following[0].rstrip(",") != run[0].rstrip(","):
                return run[0]
        elif sign == "+":
            if _gets_in_the_way(run, following[0]):
                return run[0]
            for text in run:
                if (found := _TOP_LEVEL_TEST.match(text)) and found[0] in old_tests:
                    return text
    return None


def _gets_in_the_way(added: list[str], following: str) -> bool:
    depth, next_depth = (len(line) - len(line.lstrip()) for line in (added[0], following))
    is_data = all(line.endswith((",", "(", "[", "{")) for line in added) and added[-1].endswith(",")
    if not following or is_data or all(map(_ASSERTION.match, added)):
        return False
    decorates = added[-1].lstrip().startswith("@")
    is_inside_a_body = next_depth == depth > 0 and not _NEW_TEST.match(added[0])
    return decorates or next_depth > depth or is_inside_a_body
