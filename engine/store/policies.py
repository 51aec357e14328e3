"""Policy versions, which Decisions and Mandates cite."""

import time

import sqlalchemy as sa

from engine.domain.policy import Policy
from engine.store.database import Transaction
from engine.store.tables import policies


async def version_of(tx: Transaction, policy: Policy) -> int:
    """The newest version if it is this Policy, or else a new one."""
    content = policy.model_dump(mode="json")
    newest = (await tx.connection.execute(sa.select(policies).order_by(policies.c.id.desc()).limit(1))).first()
    if newest and newest.content == content:
        return int(newest.id)
    return int(await tx.insert(policies, content=content, created_at=time.time()))
