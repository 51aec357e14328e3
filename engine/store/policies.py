"""Policy versions, which Decisions and Mandates cite."""

import time
from collections.abc import Collection

import sqlalchemy as sa

from engine.domain.overrides import Tree, Version, as_tree, merged
from engine.domain.policy import Policy
from engine.store.database import Reader, Transaction
from engine.store.tables import policies

_AFTER = sa.select(policies).where(policies.c.id > sa.bindparam("after")).order_by(policies.c.id.desc()).limit(1)


async def add(tx: Transaction, base: Tree, overrides: Tree, repos: Collection[str], author: str) -> Version:
    content = as_tree(Policy.model_validate(merged(base, overrides)))
    values = {"content": content, "base": base, "overrides": overrides, "repos": sorted(repos), "author": author}
    await tx.insert(policies, created_at=time.time(), **values)
    return (await history(tx, 1))[0]


async def newest(reader: Reader, after: int = 0) -> Version | None:
    return await reader.record(Version, _AFTER, after=after)


async def history(reader: Reader, limit: int) -> list[Version]:
    """The newest first."""
    return await reader.records(Version, sa.select(policies).order_by(policies.c.id.desc()).limit(limit))
