"""Which part of a repository a named test belongs to, and which parts a change could break."""

import re
from collections.abc import Collection, Sequence

from engine.domain.errors import Refused
from engine.domain.paths import is_within
from engine.domain.policy import Repo
from engine.domain.wording import one_line

Targets = dict[str, list[str]]
"""By folder, the arguments for its `test` command."""

_MAX_TARGETS = 20
# Also safe where the operator's command passes its arguments through another shell, as `make` does.
_TARGET = re.compile(r"\./\.\.\.|(?:\./)?\w[\w./:#-]*(?:\[[\w .,:=+/-]*\])?")


def folder_of(path: str, repo: Repo) -> str | None:
    """The longest one wins."""
    return max((folder for folder in repo.parts if is_within(path, folder)), key=len, default=None)


def targets_by_folder(repo: Repo, names: Sequence[str]) -> Targets:
    if len(names) > _MAX_TARGETS:
        raise Refused(f"name at most {_MAX_TARGETS} tests.")
    targets = Targets()
    for name in names:
        if (folder := folder_of(name.removeprefix("./"), repo)) is None:
            raise Refused(
                f"no test command covers {one_line(name, 80)!r}. Give its path from /workspace, "
                f"in one of: {', '.join(repo.parts)}."
            )
        # Checked as the command gets it: without its folder, "api/-x" is an option.
        target = re.sub(rf"^(\./)?{re.escape(folder)}(/|$)", r"\1", name) if folder else name
        if len(target) > 300 or not _TARGET.fullmatch(target) or ".." in target.split("/") or " -" in target:
            raise Refused(
                f"{one_line(name, 80)!r} is no test name. Give a test file's relative path, or a pytest id such as "
                "tests/test_api.py::test_empty. It may hold no space, quote, option or shell syntax."
            )
        targets.setdefault(folder, []).append(target)
    return targets


def missing_paths(repo: Repo, files: Collection[str]) -> list[str]:
    named = {*repo.paths, *(needed for part in repo.parts.values() for needed in part.depends_on or ())}
    return sorted(name for name in named if not any(is_within(path, name) for path in files))


def affected(repo: Repo, changed: Collection[str], files: Collection[str]) -> set[str]:
    """Any change can break any part, unless its `depends_on` says otherwise. That carries through other parts."""
    missing = set(missing_paths(repo, files))  # A typo, or something that has moved, must not switch a suite off.
    found = {name for name, part in repo.parts.items() if part.depends_on is None or missing & set(part.depends_on)}
    found |= {folder for folder in repo.paths if any(is_within(path, folder) for path in changed)}
    found |= {""} if any(folder_of(path, repo) == "" for path in changed) else set()
    while more := {
        folder
        for folder, part in repo.parts.items()
        for needed in part.depends_on or ()
        if folder not in found and any(is_within(path, needed) for path in (*changed, *found))
    }:
        found |= more
    return found


def full_name(folder: str, test: str) -> str:
    return f"{folder}: {test}" if folder else test
