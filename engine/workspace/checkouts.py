"""Commits into a sandbox, and its files back out. Both ways objects travel as a pack on a pipe."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.domain.policy import Repo
from engine.workspace.commands import Output, run, script
from engine.workspace.mirror import Mirror

_SECONDS = 1800
_MAX_CHANGE_BYTES = 25 * 2**20
_COMMIT = re.compile(r"^[0-9a-f]{40}$", re.MULTILINE)

_FIRST = """set -e
git init -q
# A copy has new inodes and ctimes. Were git to mind those, it would write every file of it again.
git config core.checkStat minimal
git config core.trustctime false
git index-pack --stdin >/dev/null
git checkout -q -f -B "$2" "$1"
"""
# Unlike `checkout`, this looks only at the files that differ.
_ONWARD = """set -e
if [ "$1" != "$3" ]; then
  git index-pack --stdin >/dev/null
  git read-tree -m -u HEAD "$1" 2>/dev/null || git checkout -q -f "$1"
fi
git update-ref "refs/heads/$2" "$1"
git symbolic-ref HEAD "refs/heads/$2"
"""
# Prints a tree's id, then a pack. It writes nothing to .git, which may be read-only or in use.
_SNAPSHOT = """set -e
scratch=$(mktemp -d)
exec 2>"$scratch/errors"
trap '[ $? = 0 ] || cat "$scratch/errors"; rm -rf "$scratch"' EXIT
base=$1; shift
cp -p .git/index "$scratch/index"
export GIT_INDEX_FILE=$scratch/index GIT_OBJECT_DIRECTORY=$scratch GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
{add}
tree=$(git write-tree)
commit=$(git commit-tree --no-gpg-sign "$tree" -p "$base" -m snapshot </dev/null)
echo "$tree"
printf '%s\\n^%s\\n' "$commit" "$base" | git pack-objects --revs --stdout -q
"""
_EVERYTHING = _SNAPSHOT.format(add='git read-tree --reset "$1"\ngit add -A')
# A person's untracked files may be secrets that only their own git configuration ignores.
_TRACKED_AND_NAMED = _SNAPSHOT.format(add='git add -u\n[ $# = 0 ] || git --literal-pathspecs add -- "$@"')


class EnvironmentFailed(Exception):
    """The repository's own commands do not work, which no Worker can mend."""

    def __init__(self, summary: str, output: str) -> None:
        super().__init__(summary)
        self.output = output


@dataclass(frozen=True)
class Checkout:
    """One base commit of a repository, as it is worked on."""

    mirror: Mirror
    repo: Repo
    base: str
    files: dict[str, str]
    trusted: str
    """The commit that `setup` goes by. Unlike a pull request's, the team has accepted its files."""
    trusted_files: dict[str, str]
    machine: str = ""
    """The member of the pool on which its workspaces are made."""
    setup: str = ""
    """Changes with the command, the toolchain or a file that `setup` depends on."""


async def check_out(sandbox: Sandbox, mirror: Mirror, commit: str, branch: str, have: str | None = None) -> None:
    """`have` is the commit that the workspace holds, if it is not empty."""
    known = have if have == commit or (have and await mirror.has(have)) else None
    pack = b"" if have == commit else mirror.stream_pack(commit, known)
    finished = await run(sandbox, script(_ONWARD if have else _FIRST, commit, branch, have or ""), _SECONDS, pack)
    if finished.status != 0:
        raise EnvironmentFailed(f"Checking out {mirror.repo} in a sandbox {finished.ending}.", finished.tail())


async def snapshot(sandbox: Sandbox, mirror: Mirror, base: str, start: str) -> str:
    """Take a sandbox's files into the mirror, whatever was done to its branches and index, and return their tree.

    `start` is the commit that it was given.
    """
    return await _take(sandbox, mirror, script(_EVERYTHING, base, start))


async def snapshot_of_folder(sandbox: Sandbox, mirror: Mirror, base: str, new_files: Sequence[str]) -> tuple[str, str]:
    """For a person's own clone. Returns a commit of its files, and the commit of `base` that they began from."""
    listed = await run(sandbox, ["git", "rev-list", "--max-count=5000", "HEAD"], _SECONDS)
    known = await mirror.first_known(_COMMIT.findall(listed.output.text))
    if not (since := known and await mirror.merge_base(known, base)):
        raise Refused(f"this folder is no clone of {mirror.repo} that git can read here, so nothing can be carried.")
    tree = await _take(sandbox, mirror, script(_TRACKED_AND_NAMED, since, *new_files))
    return await mirror.commit(tree, [since], "A person's files\n"), since


async def _take(sandbox: Sandbox, mirror: Mirror, command: Sequence[str]) -> str:
    output = Output(kept=_MAX_CHANGE_BYTES)
    finished = await run(sandbox, command, _SECONDS, output=output)
    if output.size > _MAX_CHANGE_BYTES:
        raise Refused(f"The change is over {_MAX_CHANGE_BYTES >> 20} MB. Delete what you generated.")
    tree, _, pack = output.data.partition(b"\n")
    if finished.status != 0 or not re.fullmatch(rb"[0-9a-f]{40}", tree):
        raise Refused(f"git could not take the files: {finished.tail(500)}")
    await mirror.take(pack)
    return tree.decode()
