"""Commits and the heads of branches."""

from collections.abc import AsyncIterator

from integrations.github.client import Need
from integrations.github.incoming.ci_payloads import Commit
from integrations.github.incoming.feed import Feed

_READ_CONTENTS = "Contents: read"


async def read_commit(feed: Feed, sha: str) -> Commit:
    need = Need(f"read the commit {sha[:7]} of", _READ_CONTENTS)
    # The page is one of changed files, which are not needed.
    return await feed.client.get(feed.repo, f"/commits/{sha}", Commit, need, {"per_page": "1"})


async def lineage(feed: Feed, sha: str, count: int) -> AsyncIterator[str]:
    """A branch's head and its earlier heads, without the commits that were merged into it."""
    yield sha
    for _ in range(count - 1):
        if not (parents := (await read_commit(feed, sha)).parents):
            return
        yield (sha := parents[0].sha)
