"""Bare repositories, worked by a git that knows nothing of the user's configuration."""

import asyncio
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

Identity = tuple[str, str]
"""A name and an email address."""

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

# No HOME either, so the user's ignore and attribute files stay unread.
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "developer",
    "GIT_AUTHOR_EMAIL": "developer@example.com",
    "GIT_COMMITTER_NAME": "developer",
    "GIT_COMMITTER_EMAIL": "developer@example.com",
}
_SETTINGS = [
    "gc.auto=0",
    "maintenance.auto=false",
    "receive.autoGc=false",
    "receive.hideRefs=refs/pull",
    "uploadpack.allowAnySHA1InWant=true",
    "uploadpack.allowFilter=true",
]


class GitError(Exception):
    pass


async def run_git(
    folder: Path, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    done = await asyncio.to_thread(
        subprocess.run,
        ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
        cwd=folder,
        env={"PATH": os.pathsep.join(os.get_exec_path()), **_ENVIRONMENT, **(env or {})},
        input=stdin,
        capture_output=True,
        start_new_session=True,  # Out of reach of a Ctrl-C in the demo.
    )
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise GitError(f"git {' '.join(map(str, arguments))}: {said}")
    return done.stdout


async def create(bare: Path, branch: str, source: Mapping[str, str] | Path) -> None:
    await _init(bare, branch)
    if not isinstance(source, Path):
        await commit_files(bare, branch, source, "Initial commit", parent=None)
    elif (source / ".git").exists() or ((source / "HEAD").is_file() and (source / "objects").is_dir()):
        await _copy_history(bare, branch, source.resolve())
    else:
        await _commit_folder(bare, branch, source.resolve(), ["add", "--all"], "Initial commit", parent=None)


async def commit_files(
    bare: Path, branch: str, files: Mapping[str, str], message: str, parent: str | None, author: Identity | None = None
) -> str:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in files.items():
            path = (folder / name).resolve()
            if not path.is_relative_to(folder):
                raise ValueError(f"{name} is outside the repository")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        overlay = ["-c", "core.fileMode=false", "add", "--force", "--ignore-removal", "."]
        return await _commit_folder(bare, branch, folder, overlay, message, parent, author)


async def merge(bare: Path, base: str, commit: str, message: str) -> None:
    with TemporaryDirectory() as scratch:
        clone = Path(scratch)
        await run_git(clone, "clone", "--shared", "--branch", base, bare, ".")
        await run_git(clone, "merge", "--no-ff", "--message", message, commit)
        await run_git(clone, "push", "origin", f"HEAD:refs/heads/{base}")


async def merges_cleanly(bare: Path, base: str, head: str) -> bool:
    try:
        await run_git(bare, "merge-tree", "--write-tree", base, head)
    except GitError as error:
        if "CONFLICT" not in str(error) and "unrelated histories" not in str(error):
            raise
        return False
    return True


async def _init(bare: Path, branch: str) -> None:
    bare.mkdir(parents=True)
    await run_git(bare, "init", "--bare", "--template=", f"--initial-branch={branch}")


async def _commit_folder(
    bare: Path,
    branch: str,
    folder: Path,
    add: list[str],
    message: str,
    parent: str | None,
    author: Identity | None = None,
) -> str:
    with TemporaryDirectory() as scratch:
        env = {"GIT_DIR": str(bare), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{scratch}/index"}
        if parent:
            await run_git(folder, "read-tree", parent, env=env)
        await run_git(folder, *add, env=env)
        tree = (await run_git(folder, "write-tree", env=env)).decode().strip()
    parents = ["-p", parent] if parent else []
    env = {"GIT_AUTHOR_NAME": author[0], "GIT_AUTHOR_EMAIL": author[1]} if author else {}
    commit = (await run_git(bare, "commit-tree", tree, *parents, "-m", message, env=env)).decode().strip()
    await run_git(bare, "update-ref", f"refs/heads/{branch}", commit)
    return commit


async def _copy_history(bare: Path, branch: str, source: Path) -> None:
    fetch: list[str | Path] = ["fetch", "--no-tags", "--update-shallow", source, f"HEAD:refs/heads/{branch}"]
    if (await run_git(source, "rev-parse", "--is-shallow-repository")).strip() == b"false":
        await run_git(bare, *fetch)
        return
    # GitHub never serves a shallow repository, and a plain fetch would reject one. Replaying the
    # history turns the cut into a real root: the trees stay the same, the commit ids do not.
    with TemporaryDirectory() as scratch:
        shallow = Path(scratch) / "shallow.git"
        await _init(shallow, branch)
        await run_git(shallow, *fetch)
        history = await run_git(shallow, "fast-export", "--reencode=yes", f"refs/heads/{branch}")
    await run_git(bare, "fast-import", "--quiet", stdin=history)
