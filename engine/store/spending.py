"""Tokens by day, role and model."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from engine.domain.model import Mind, Tokens
from engine.store.database import Reader, Transaction
from engine.store.tables import spending

_DAY = 86400
_KEYS, _COUNTS = ("day", "role", "model"), ("requests", "input", "cached", "output")
_ADD = (
    spending.update()
    .where(*(spending.c[name] == sa.bindparam(f"_{name}") for name in _KEYS))
    .values({name: spending.c[name] + sa.bindparam(f"_{name}") for name in _COUNTS})
    .returning(spending.c.requests)
)


@dataclass(frozen=True, slots=True)
class Spent:
    role: str
    model: str
    requests: int
    input: int
    cached: int
    output: int


async def add(tx: Transaction, mind: Mind, tokens: Tokens) -> None:
    row = (int(time.time() // _DAY), mind.role, mind.model.name, 1, tokens.input, tokens.cached, tokens.output)
    values = dict(zip(_KEYS + _COUNTS, row, strict=True))
    if not await tx.value(_ADD, **{f"_{name}": value for name, value in values.items()}):
        await tx.insert(spending, **values)


async def in_last(reader: Reader, days: int) -> list[Spent]:
    groups = spending.c["role", "model"]
    totals = [sa.cast(sa.func.sum(spending.c[name]), sa.BigInteger).label(name) for name in _COUNTS]
    query = sa.select(*groups, *totals).where(spending.c.day > time.time() // _DAY - days)
    return await reader.records(Spent, query.group_by(*groups).order_by(*groups))
