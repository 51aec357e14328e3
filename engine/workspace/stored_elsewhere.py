"""Submodules and Git LFS: content that a repository only points to. Hushfix neither fetches nor publishes it."""

from collections.abc import Sequence

from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.workspace.checkouts import Checkout
from engine.workspace.commands import run, script
from engine.workspace.mirror import Change

_SUBMODULE = "160000"
_NAMED = 10
_SECONDS = 120
# What is written inside a submodule's folder is in no snapshot, and would be left out without a word.
_TOUCHED = """for folder; do
  if [ -e "$folder/.git" ]; then found=$(git -C "$folder" status --porcelain -uno); else found=$(ls -A -- "$folder"); fi
  [ -z "$found" ] || printf '%s\\n' "$folder"
done 2>/dev/null"""


async def describe(checkout: Checkout) -> str:
    """By name, or empty if there are none."""
    mirror, files = checkout.mirror, checkout.files
    found = []
    if submodules := await mirror.submodules(checkout.base):
        found.append(f"submodules ({_some(submodules)}), which are empty unless `setup` fetches them")
    if await _uses_lfs(checkout) and (large := await mirror.in_lfs(checkout.base, list(files))):
        found.append(f"Git LFS files ({_some(large)}), which hold only their pointers")
    return f"{mirror.repo} has {', and '.join(found)}. No change to them can be published." if found else ""


async def check(checkout: Checkout, sandbox: Sandbox, tree: str, changes: Sequence[Change]) -> None:
    mirror = checkout.mirror
    submodules = await mirror.submodules(checkout.base)
    touched = [change.path for change in changes if change.mode == _SUBMODULE]
    if submodules:
        touched += (await run(sandbox, script(_TOUCHED, *submodules), _SECONDS)).output.text.splitlines()
    if touched:
        raise Refused(f"a change to a submodule or nested repository cannot be published: {_some(touched)}. Undo it.")
    written = [change.path for change in changes if int(change.mode)]
    may_have_lfs = await _uses_lfs(checkout) or any(path.endswith(".gitattributes") for path in written)
    if may_have_lfs and (large := await mirror.in_lfs(tree, written)):
        raise Refused(f"these belong in Git LFS, to which nothing can be published: {_some(large)}. Undo that.")


async def _uses_lfs(checkout: Checkout) -> bool:
    attributes = [blob for path, blob in checkout.files.items() if path.endswith(".gitattributes")]
    return any("filter=lfs" in text for text in await checkout.mirror.read_all(attributes))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
