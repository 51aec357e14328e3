"""The places in a person's folder from which their own git would take a hook or a setting. No git is run here."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

from engine.domain.errors import Refused

LONGEST_GITMODULES = 2**20


def find_repositories(folder: Path) -> list[Path]:
    """Each `.git`, folder or file, and each folder that git would take for one."""
    found = []
    for place, folders, files in os.walk(folder, onerror=refuse_if_hidden):
        names = {*folders, *files}
        if "HEAD" in names and ({"objects", "refs"} <= names or "commondir" in names):
            found.append(Path(place))
            folders.clear()
        elif ".git" in names:
            found.append(Path(place, ".git"))
            folders[:] = (name for name in folders if name != ".git")
    for path in found:
        if path == folder or ".git" in folder.parts:
            raise Refused(f"{folder} is itself a part of git's files. Check it, or use --read-only.")
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise Refused(
                f"{path} is a link or a special file, which cannot be protected. Check it, or use --read-only."
            )
    return found


def refuse_if_hidden(error: OSError) -> None:
    """A sandbox could lock a folder of ours so that its `.git` is missed, and the next sandbox unlock it."""
    if isinstance(error, FileNotFoundError):
        return
    with suppress(OSError):
        if Path(error.filename).lstat().st_uid != os.getuid():
            return
    raise Refused(f"{error.filename} cannot be searched for repositories: {error.strerror}.")


def hold_vacancies(folder: Path, held: ExitStack) -> None:
    """Put an empty `.git`, which git ignores, where the owner's git would trust one that a sandbox made."""
    for place in (folder, *submodules(folder)):
        with suppress(FileExistsError):
            (place / ".git").mkdir()
        held.callback(remove_if_empty, place / ".git")


def submodules(folder: Path) -> list[Path]:
    file = folder / ".gitmodules"
    if file.is_symlink() or not file.is_file():
        return []
    with file.open(errors="replace") as text:
        named = re.findall(r"^[ \t]*path[ \t]*=[ \t]*([^\0\n]+)$", text.read(LONGEST_GITMODULES), re.MULTILINE)
    places = (folder / name.strip().strip('"') for name in named)
    return [
        place
        for place in places
        if os.path.realpath(place) == str(place) and place.is_relative_to(folder) and place.is_dir()
        if ".git" not in place.parts
    ]


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
