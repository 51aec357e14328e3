"""The one table of a Ticket's transitions, and the slots that follow from it."""

import time
from functools import partial
from typing import Any

import structlog

from engine.domain.agents import worker_of
from engine.domain.work import ENDED, PULL_ENDED, RUNNABLE, Priority, Stage
from engine.services import Services
from engine.store import tickets
from engine.store.database import Transaction

log = structlog.get_logger()

_RESTING = {Stage.WAITING, Stage.NEEDS_ANSWER, Stage.NEEDS_REVIEW}
_CUT_SHORT = {Stage.HELD, Stage.STOPPED, Stage.DROPPED, Stage.EXPIRED, Stage.BLOCKED, *PULL_ENDED}
_NEXT = {
    Stage.QUEUED: {Stage.WORKING, Stage.NEEDS_REVIEW, *_CUT_SHORT},
    Stage.WORKING: {Stage.QUEUED, Stage.COMPLETED, *_RESTING, *_CUT_SHORT},
    Stage.WAITING: {Stage.QUEUED, Stage.NEEDS_REVIEW, *_CUT_SHORT},
    Stage.NEEDS_ANSWER: {Stage.QUEUED, *_CUT_SHORT},
    Stage.NEEDS_REVIEW: {Stage.QUEUED, Stage.HELD, Stage.STOPPED, *PULL_ENDED},
    Stage.BLOCKED: {Stage.QUEUED, Stage.HELD, Stage.STOPPED, Stage.EXPIRED, *PULL_ENDED},
    Stage.HELD: {Stage.QUEUED, Stage.STOPPED, Stage.EXPIRED, *PULL_ENDED},
    **{ended: {Stage.QUEUED, *PULL_ENDED} for ended in ENDED - PULL_ENDED},
    Stage.CLOSED: {Stage.NEEDS_REVIEW, Stage.HELD, Stage.MERGED},
    Stage.MERGED: set(),
}


async def move(services: Services, tx: Transaction, ticket_id: int, stage: Stage, **values: Any) -> None:
    """A Submission survives a look at a remark, but no other move away from waiting."""
    current = (await tickets.get(tx, ticket_id)).stage
    if stage is not current and stage not in _NEXT[current]:
        raise ValueError(f"t{ticket_id} cannot go from {current} to {stage}")
    if stage not in (*RUNNABLE, Stage.WAITING):
        values["submission_id"] = None
    await _set(tx, ticket_id, stage, **{"awaits_machine": False} | values)
    if RUNNABLE & {current, stage}:
        fill_slots(services, tx)


def fill_slots(services: Services, tx: Transaction) -> None:
    """A slot is nothing but a Ticket in the stage `working`, so none can be lost."""
    tx.before_commit["slots"] = partial(_fill_slots, services, tx)


def idle_since(services: Services) -> float:
    return time.time() - services.limits.idle_hours * 3600


async def _fill_slots(services: Services, tx: Transaction) -> None:
    free = services.limits.workers - await tickets.count_working(tx)
    if free < 0:
        return
    for ticket in await tickets.queue(tx, idle_since(services), limit=free + 1):
        # One more than the limit is kept for people's follow-ups.
        if free > 0 or ticket.priority == Priority.FOLLOW_UP:
            free -= 1
            await _set(tx, ticket.id, Stage.WORKING)
            await services.runtime.wake(tx, worker_of(ticket.id))


async def _set(tx: Transaction, ticket_id: int, stage: Stage, **values: Any) -> None:
    await tickets.update(tx, ticket_id, stage=stage, **values)
    tx.after_commit.append(lambda: log.info("Ticket moved", ticket=f"t{ticket_id}", stage=str(stage)))
