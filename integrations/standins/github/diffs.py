"""Diffs as GitHub shows them, and where in one a comment may sit."""

import re
from dataclasses import dataclass
from pathlib import Path

from integrations.standins.github.git import run_git

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_STATUS = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


@dataclass(frozen=True)
class Anchor:
    commit: str
    side: str
    position: int
    hunk: str
    """From the hunk's header down to the line."""


@dataclass(frozen=True)
class FileDiff:
    path: str
    former_path: str
    status: str
    blob: str
    patch: str
    """Empty for a binary file and for a mere rename."""

    def count(self, sign: str) -> int:
        return sum(row.startswith(sign) for row in self.patch.split("\n"))

    def anchor(self, commit: str, line: int, side: str) -> Anchor | None:
        rows, start, number = self.patch.split("\n"), 0, 0
        for position, row in enumerate(rows):
            if header := _HUNK.match(row):
                start, number = position, int(header[3 if side == "RIGHT" else 1])
            elif row.startswith((" ", "+" if side == "RIGHT" else "-")):
                if number == line:
                    return Anchor(commit, side, position, "\n".join(rows[start : position + 1]))
                number += 1
        return None


async def between(bare: Path, old: str, new: str) -> list[FileDiff]:
    compare = ["diff-tree", "-r", "--find-renames", old, new]
    fields = iter((await run_git(bare, *compare, "-z")).decode(errors="replace").split("\0")[:-1])
    text = (await run_git(bare, *compare, "--patch")).decode(errors="replace")
    sections = iter(re.split(r"^diff --git ", text, flags=re.MULTILINE)[1:])
    files = []
    for entry in fields:
        _, _, old_blob, blob, letter = entry.split()
        former = next(fields)
        path = next(fields) if letter[0] == "R" else former
        if letter == "T":  # Shown as a removal and then an addition.
            next(sections)
        section = next(sections)
        patch = section[hunk.start() :].removesuffix("\n") if (hunk := _HUNK.search(section)) else ""
        files.append(FileDiff(path, former, _STATUS[letter[0]], old_blob if letter == "D" else blob, patch))
    return files


async def follow_line(bare: Path, old: str, new: str, path: str, line: int) -> int | None:
    """The line's number in `new`, unless it was changed."""
    patch = await run_git(bare, "--literal-pathspecs", "diff", "--unified=0", old, new, "--", path)
    moved = line
    for hunk in _HUNK.finditer(patch.decode(errors="replace")):
        start, removed, added = int(hunk[1]), int(hunk[2] or 1), int(hunk[4] or 1)
        if start <= line < start + removed:
            return None
        if start < line:
            moved += added - removed
    return moved
