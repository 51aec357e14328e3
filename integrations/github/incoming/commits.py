"""Commits and the heads of branches."""

from urllib.parse import quote

from integrations.github.client import Need
from integrations.github.incoming.feed import Feed
from integrations.github.payloads import BranchHead, Commit

_NEED = Need("read the commits of", "Contents: read")


async def branch_head(feed: Feed, branch: str) -> str:
    need = Need(f"read the branch {branch} of", _NEED.permission)
    return (await feed.client.get(feed.repo, f"/branches/{quote(branch)}", BranchHead, need)).commit.sha


async def latest_commits(feed: Feed, start: str, count: int) -> list[Commit]:
    """`start` and its ancestors. Unlike a single commit, a listing comes without diffs."""
    return await feed.client.first(feed.repo, "/commits", Commit, _NEED, {"sha": start}, count)
