"""Machines that have been invited or paired. Codes and tokens are stored only as hashes."""

import hashlib
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from engine.domain.errors import Refused
from engine.domain.machine import Member
from engine.store.database import Reader, Transaction
from engine.store.tables import machines

CODE_MINUTES = 15


@dataclass(frozen=True, slots=True)
class Listed:
    id: int
    name: str
    owner: str | None
    is_paired: bool
    online_until: float | None


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _has_lapsed() -> sa.ColumnElement[bool]:
    return machines.c.token.is_(None) & (machines.c.created_at < time.time() - CODE_MINUTES * 60)


async def invite(tx: Transaction, name: str, owner: str | None) -> str:
    """Returns the one-time code. An earlier one for that name is void."""
    await tx.execute(machines.delete().where(_has_lapsed() | (machines.c.token.is_(None) & (machines.c.name == name))))
    if await tx.value(sa.select(machines.c.id).where(machines.c.name == name)):
        raise Refused(f"A Machine named {name} is paired already. Revoke it first, or choose another name.")
    code = f"hfcode_{secrets.token_hex(12)}"
    await tx.insert(machines, name=name, owner=owner, code=_hashed(code), created_at=time.time())
    return code


async def invited(reader: Reader, code: str) -> Member | None:
    return await reader.record(Member, sa.select(machines).where(machines.c.code == _hashed(code), ~_has_lapsed()))


async def pair(tx: Transaction, member: Member) -> str:
    token = f"hfmachine_{secrets.token_hex(32)}"
    await tx.execute(machines.update().where(machines.c.id == member.id).values(code=None, token=_hashed(token)))
    return token


async def holder_of(reader: Reader, token: str) -> Member | None:
    return await reader.record(Member, sa.select(machines).where(machines.c.token == _hashed(token)))


async def named(reader: Reader, name: str) -> Member | None:
    return await reader.record(
        Member, sa.select(machines).where(machines.c.name == name, machines.c.token.is_not(None))
    )


async def listing(reader: Reader) -> list[Listed]:
    query = sa.select(machines, machines.c.token.is_not(None).label("is_paired")).where(~_has_lapsed())
    return await reader.records(Listed, query.order_by(machines.c.name))


async def note_online_until(tx: Transaction, member: Member, moment: float) -> None:
    await tx.execute(machines.update().where(machines.c.id == member.id).values(online_until=moment))


async def revoke(tx: Transaction, names: Collection[str]) -> list[str]:
    return await tx.values(machines.delete().where(machines.c.name.in_(names)).returning(machines.c.name))
