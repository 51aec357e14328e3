"""Each agent's row, its inbox, and the long outputs that it may read."""

import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from engine.domain.audience import Audience
from engine.domain.work import Report, ReportKind
from engine.store.audiences import readable_by
from engine.store.database import Reader, Transaction
from engine.store.tables import agents, inbox, outputs

_DUE = (
    sa.select(inbox)
    .where(inbox.c.agent == sa.bindparam("key"), inbox.c.not_before <= sa.bindparam("now"))
    .order_by(inbox.c.id)
    .limit(sa.bindparam("limit"))
)
_QUEUED = sa.select(agents.c.queued).where(agents.c.key == sa.bindparam("key"))
_EPOCH = sa.select(agents.c.epoch).where(agents.c.key == sa.bindparam("key"))


@dataclass(frozen=True, slots=True)
class Usage:
    steps: int
    tokens: int


@dataclass(frozen=True, slots=True)
class Item:
    """Something in an inbox: a Trigger, a report or a notice. It stays until it has been dealt with."""

    id: int
    trigger_id: int | None
    report: dict[str, Any] | None
    notice: str
    wakes: bool
    failures: int
    not_before: float
    created_at: float

    def as_report(self) -> Report | None:
        return replace(Report(**self.report), kind=ReportKind(self.report["kind"])) if self.report else None


async def add(tx: Transaction, key: str) -> None:
    await tx.insert(agents, key=key, queued=False)


async def mark_queued(tx: Transaction, key: str) -> bool:
    """False if a run was waiting already."""
    queued = await tx.value(_QUEUED, key=key)
    if queued is None:
        await tx.insert(agents, key=key, queued=True)
    elif not queued:
        await tx.execute(agents.update().where(agents.c.key == key).values(queued=True))
    return not queued


async def next_epoch(tx: Transaction, key: str, **values: Any) -> int:
    statement = agents.update().where(agents.c.key == key).values(epoch=agents.c.epoch + 1, **values)
    return int(await tx.value(statement.returning(agents.c.epoch)))


async def epoch(reader: Reader, key: str) -> int:
    return int(await reader.value(_EPOCH, key=key))


async def usage(reader: Reader, key: str) -> Usage:
    return await reader.record(Usage, sa.select(agents).where(agents.c.key == key)) or Usage(0, 0)


async def count_step(tx: Transaction, key: str, tokens: int) -> None:
    spent = {"steps": agents.c.steps + 1, "tokens": agents.c.tokens + tokens, "failures": 0}
    await tx.execute(agents.update().where(agents.c.key == key).values(spent))


async def count_usage(tx: Transaction, key: str, more: Usage) -> None:
    await update(tx, key, steps=agents.c.steps + more.steps, tokens=agents.c.tokens + more.tokens)


async def update(tx: Transaction, key: str, **values: Any) -> None:
    await tx.execute(agents.update().where(agents.c.key == key).values(**values))


async def failures(reader: Reader, key: str) -> int:
    return int(await reader.value(sa.select(agents.c.failures).where(agents.c.key == key)))


async def count_failure(tx: Transaction, key: str) -> int:
    statement = agents.update().where(agents.c.key == key).values(failures=agents.c.failures + 1)
    return int(await tx.value(statement.returning(agents.c.failures)))


async def put(
    tx: Transaction,
    key: str,
    *,
    trigger_id: int | None = None,
    report: Report | None = None,
    notice: str = "",
    wakes: bool = True,
) -> None:
    stored = asdict(report) if report else None
    await tx.insert(
        inbox, agent=key, trigger_id=trigger_id, report=stored, notice=notice, wakes=wakes, created_at=time.time()
    )


async def items(reader: Reader, key: str, limit: int = 1000) -> list[Item]:
    """What is due now, oldest first."""
    return await reader.records(Item, _DUE, key=key, now=time.time(), limit=limit)


async def count_items(reader: Reader, ids: Collection[int]) -> int:
    return int(await reader.value(sa.select(sa.func.count()).where(inbox.c.id.in_(ids))))


async def remove_trigger(tx: Transaction, trigger_id: int, keys: Collection[str] | None = None) -> None:
    """From these agents' inboxes, or else from all."""
    statement = inbox.delete().where(inbox.c.trigger_id == trigger_id)
    await tx.execute(statement if keys is None else statement.where(inbox.c.agent.in_(keys)))


async def remove_items(tx: Transaction, ids: Collection[int]) -> None:
    if ids:
        await tx.execute(inbox.delete().where(inbox.c.id.in_(ids)))


async def postpone(tx: Transaction, ids: Collection[int], failures: int, delay: float) -> None:
    await tx.execute(
        inbox.update().where(inbox.c.id.in_(ids)).values(failures=failures, not_before=time.time() + delay)
    )


async def add_output(tx: Transaction, audience: Audience, text: str) -> int:
    return int(await tx.insert(outputs, audience=audience, text=text, created_at=time.time()))


async def output(reader: Reader, viewer: Audience, output_id: int) -> str | None:
    query = sa.select(outputs.c.text).where(outputs.c.id == output_id, readable_by(viewer, outputs.c.audience))
    text: str | None = await reader.value(query)
    return text
