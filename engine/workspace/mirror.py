"""The host's own bare copy of a repository: the only place where the host runs git.

Objects cross to and from sandboxes as packs on a pipe, so no hook or setting of theirs ever applies here.
"""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import Forge
from engine.domain.policy import Git

_GIT_SECONDS = 1800
_LISTINGS_KEPT = 3
# What git needs to find its helpers and to reach the Forge from behind a company's proxy.
_INHERITED = re.compile(r"PATH|TMPDIR|GIT_EXEC_PATH|GIT_SSL_CA\w+|SSL_CERT_\w+|(?i:(https?|all|no)_proxy)")
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_NO_SUCH_BRANCH = "couldn't find remote ref"
_LASTING_FAILURE = re.compile(rf"rejected\]|{_NO_SUCH_BRANCH}|not found|(error:|HTTP) 4(?!01|08|29)\d\d")


class GitError(Refused):
    pass


class BranchMoved(GitError):
    """Someone else has pushed since the commit was made."""


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    mode: str
    """After the change; all zeros for a deleted file."""
    blob: str
    lines: int | None
    """Added plus removed; None for a binary file."""


class Mirror:
    def __init__(self, folder: Path, repo: str, forge: Forge, settings: Git) -> None:
        self.repo = repo
        self._folder = folder
        self._forge = forge
        self._fetching = asyncio.Lock()
        self._fetched: dict[str, tuple[float, str]] = {}
        self._listing = asyncio.Lock()
        self._listings: dict[str, tuple[dict[str, str], list[str]]] = {}
        self._environment = {k: v for k, v in os.environ.items() if _INHERITED.fullmatch(k)} | _ENVIRONMENT
        for role in ("AUTHOR", "COMMITTER"):
            self._environment |= {f"GIT_{role}_NAME": settings.name, f"GIT_{role}_EMAIL": settings.email}
        self._signing_key = settings.signing_key

    async def fetch(self, branch: str) -> str:
        """Bring a branch up to date, and return its commit."""
        return await self._fetch(f"refs/heads/{branch}")

    async def fetch_base(self, branch: str) -> str | None:
        """It has seldom moved, and asking is several times quicker than a fetch."""
        if known := self._fetched.get(f"refs/heads/{branch}"):
            with suppress(Refused, Unavailable):
                if await self._forge.head(self.repo, branch) == known[1] and self._folder.exists():
                    return known[1]
        return await self.fetch_if_any(branch)

    async def fetch_pull(self, number: int) -> str:
        return await self._fetch(f"refs/pull/{number}/head")

    async def _fetch(self, ref: str) -> str:
        asked_at = time.monotonic()
        async with self._fetching:
            # One that began after this call is as new as its own would be.
            if ref in self._fetched and self._fetched[ref][0] >= asked_at:
                return self._fetched[ref][1]
            begun_at = time.monotonic()
            if not (self._folder / "HEAD").exists():
                self._fetched.clear()
                self._folder.mkdir(parents=True, exist_ok=True)
                await self._git("init", "--bare", "--quiet", "--template=")
            await self._talk_to_forge("fetch", "--no-tags", f"+{ref}:{ref}")
            self._fetched[ref] = begun_at, await self._text("rev-parse", "--verify", ref)
            return self._fetched[ref][1]

    async def fetch_if_any(self, branch: str) -> str | None:
        try:
            return await self.fetch(branch)
        except GitError as error:
            if _NO_SUCH_BRANCH in str(error):
                return None
            raise

    async def push(self, commit: str, branch: str) -> None:
        """Never forced, so a person's commit on the branch is safe."""
        try:
            await self._talk_to_forge("push", "--no-verify", f"{commit}:refs/heads/{branch}")
        except GitError as error:
            if re.search(r"\((fetch first|non-fast-forward)\)|cannot lock ref .* but expected", str(error)):
                raise BranchMoved(str(error)) from error
            raise

    async def stream_pack(self, commit: str, have: str | None) -> AsyncIterator[bytes]:
        """The objects that someone who has `have` lacks for `commit`."""
        async with self._start(("pack-objects", "--revs", "--stdout", "--quiet"), {}) as git:
            assert git.stdin and git.stdout and git.stderr
            git.stdin.write(f"{commit}\n^{have}\n".encode() if have else f"{commit}\n".encode())
            git.stdin.close()
            while chunk := await git.stdout.read(2**16):
                yield chunk
            if await git.wait():
                raise GitError(f"git pack-objects failed: {(await git.stderr.read()).decode(errors='replace')}")

    async def pack(self, commit: str, have: str) -> bytes:
        return b"".join([chunk async for chunk in self.stream_pack(commit, have)])

    async def take(self, pack: bytes) -> None:
        await self._git("unpack-objects", "--strict", "-q", stdin=pack)

    async def has(self, commit: str) -> bool:
        found = self._folder.exists() and await self._text("cat-file", "--batch-check", stdin=commit.encode())
        return bool(found) and not str(found).endswith("missing")

    async def first_known(self, commits: Sequence[str]) -> str | None:
        found = await self._text("cat-file", "--batch-check", stdin="\n".join(commits).encode())
        return next((line.split()[0] for line in found.splitlines() if line.split()[1] == "commit"), None)

    async def commit(self, tree: str, parents: Sequence[str], message: str, sign: bool = False) -> str:
        arguments = [tree, *(part for parent in parents for part in ("-p", parent))]
        if not (sign and self._signing_key):
            return await self._text("commit-tree", *arguments, stdin=message.encode())
        signing = _configured({"gpg.format": "ssh", "user.signingKey": str(self._signing_key)})
        return await self._text("commit-tree", "-S", *arguments, stdin=message.encode(), env=signing)

    async def tree(self, commit: str) -> str:
        return await self._text("rev-parse", f"{commit}^{{tree}}")

    async def message(self, commit: str) -> str:
        return await self._text("log", "--max-count=1", "--format=%B", commit)

    async def merge_base(self, one: str, other: str) -> str | None:
        return await self._text("merge-base", one, other, also_fine=1) or None

    async def includes(self, commit: str, ancestor: str) -> bool:
        if commit == ancestor:
            return True
        return (
            await self.has(commit) and await self.has(ancestor) and await self.merge_base(commit, ancestor) == ancestor
        )

    async def merge(self, ours: str, theirs: str, since: str) -> tuple[str, list[str]]:
        """The tree with what each has changed since a commit, and the files that hold conflict markers."""
        sides = [await self.commit(await self.tree(side), [since], side) for side in (ours, theirs)]
        output = await self._git(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", *sides, also_fine=1
        )
        tree, *conflicts = filter(None, os.fsdecode(output).split("\0"))
        return tree, conflicts

    async def log(self, old: str, new: str) -> str:
        return await self._text("log", "--first-parent", "--max-count=10", "--format=%h %s", f"{old}..{new}")

    async def apply(self, changes: Iterable[Change], onto: str) -> str:
        """A commit of `onto` with only these changes."""
        # Deletions first, in case a file replaces a folder.
        ordered = sorted(changes, key=lambda change: change.mode)
        entries = b"".join(os.fsencode(f"{change.mode} {change.blob}\t{change.path}\0") for change in ordered)
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self._git("read-tree", onto, env=index)
            await self._git("update-index", "-z", "--index-info", stdin=entries, env=index)
            return await self.commit(await self._text("write-tree", env=index), [onto], "Part of a change")

    async def changes(self, old: str, new: str) -> list[Change]:
        output = await self._git("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", old, new)
        fields = os.fsdecode(output).split("\0")[:-1]
        count = len(fields) // 3
        found = []
        for raw, path, counts in zip(
            fields[: 2 * count : 2], fields[1 : 2 * count : 2], fields[2 * count :], strict=True
        ):
            _, mode, _, blob, _ = raw.split()
            added, removed, _ = counts.split("\t", 2)
            found.append(Change(path, mode, blob, None if added == "-" else int(added) + int(removed)))
        return found

    async def diff(self, old: str, new: str, *paths: str, context: int = 3) -> str:
        patch = await self._git("diff-tree", f"-U{context}", "--no-renames", old, new, "--", *paths)
        return patch.decode(errors="replace")

    async def files(self, commit: str) -> dict[str, str]:
        """Each path, with the id of its content. Callers share it."""
        return (await self._list(commit))[0]

    async def submodules(self, commit: str) -> list[str]:
        return (await self._list(commit))[1]

    async def _list(self, commit: str) -> tuple[dict[str, str], list[str]]:
        async with self._listing:
            if not (found := self._listings.pop(commit, None)):
                lines = os.fsdecode(await self._git("ls-tree", "-r", "-z", commit)).split("\0")[:-1]
                entries = [line.split("\t", 1) for line in lines]
                files = {path: entry.rpartition(" ")[2] for entry, path in entries}
                found = files, [path for entry, path in entries if entry.startswith("160000")]
            self._listings = dict([*self._listings.items(), (commit, found)][-_LISTINGS_KEPT:])
            return found

    async def in_lfs(self, tree: str, paths: Sequence[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            index, asked = {"GIT_INDEX_FILE": f"{folder}/index"}, os.fsencode("".join(f"{path}\0" for path in paths))
            await self._git("read-tree", tree, env=index)
            answers = await self._git("check-attr", "--cached", "--stdin", "-z", "filter", stdin=asked, env=index)
        fields = os.fsdecode(answers).split("\0")
        return [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]

    async def read_all(self, blobs: Sequence[str]) -> list[str]:
        """With one process, however many they are."""
        rest = await self._git("cat-file", "--batch=%(objectsize)", stdin="\n".join(blobs).encode()) if blobs else b""
        texts = []
        while rest:
            size, _, rest = rest.partition(b"\n")
            texts.append(rest[: int(size)].decode("utf-8-sig", errors="replace"))
            rest = rest[int(size) + 1 :]
        return texts

    async def read(self, blob: str) -> str:
        return (await self.read_all([blob]))[0]

    async def _talk_to_forge(self, command: str, option: str, refspec: str) -> None:
        remote = await self._forge.remote(self.repo)
        # In the environment, the credential is neither on a disk nor in the list of processes.
        settings = {
            "http.extraHeader": f"Authorization: {remote.authorization}",
            "http.followRedirects": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "60",
            "gc.autoDetach": "false",
        }
        try:
            await self._git(command, "--quiet", option, "--", remote.url, refspec, env=_configured(settings))
        except GitError as error:
            if _LASTING_FAILURE.search(str(error)):
                raise
            raise Unavailable(str(error)) from error

    async def _text(self, *arguments: str, **options: Any) -> str:
        return (await self._git(*arguments, **options)).decode(errors="replace").strip()

    async def _git(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, also_fine: int = 0
    ) -> bytes:
        async with self._start(arguments, env or {}) as git, asyncio.timeout(_GIT_SECONDS):
            output, errors = await git.communicate(stdin)
        if git.returncode and git.returncode < 0:
            raise Unavailable(f"git was killed: signal {-git.returncode}, during {arguments[0]} for {self.repo}.")
        if git.returncode not in (0, also_fine):
            said = [line for line in errors.decode(errors="replace").splitlines() if not line.startswith("hint:")]
            raise GitError(f"git {arguments[0]} failed for {self.repo}: {' '.join(' '.join(said).split())[-600:]}")
        return output

    @asynccontextmanager
    async def _start(
        self, arguments: Iterable[str], env: Mapping[str, str]
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        pipe = asyncio.subprocess.PIPE
        git = await asyncio.create_subprocess_exec(
            "git",
            f"--git-dir={self._folder}",
            *("-c", "core.quotePath=false"),
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=self._folder,
            env={**self._environment, **env},
            start_new_session=True,  # A Ctrl-C meant for the service must not look like a failure of git.
        )
        try:
            yield git
        finally:
            if git.returncode is None:
                git.terminate()  # Unlike a kill, this lets git remove its lock files.
                await git.communicate()


def _configured(settings: Mapping[str, str]) -> dict[str, str]:
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
