"""The one table of a Ticket's transitions."""

from typing import Any

import structlog

from engine.domain.work import ENDED, Stage
from engine.store import tickets
from engine.store.database import Transaction

log = structlog.get_logger()

_CUT_SHORT = {Stage.STOPPED, Stage.DROPPED}
_NEXT = {
    Stage.QUEUED: {Stage.WORKING, Stage.BLOCKED, *_CUT_SHORT},
    Stage.WORKING: {
        *(Stage.QUEUED, Stage.WAITING, Stage.NEEDS_ANSWER, Stage.NEEDS_REVIEW),
        *(Stage.BLOCKED, Stage.COMPLETED, *_CUT_SHORT),
    },
    Stage.WAITING: {Stage.QUEUED, Stage.NEEDS_REVIEW, Stage.BLOCKED, Stage.EXPIRED, *_CUT_SHORT},
    Stage.NEEDS_ANSWER: {Stage.QUEUED, Stage.STOPPED},
    Stage.NEEDS_REVIEW: {Stage.QUEUED, Stage.MERGED, Stage.CLOSED, Stage.STOPPED},
    Stage.BLOCKED: {Stage.QUEUED, Stage.STOPPED},
    **{ended: {Stage.QUEUED} for ended in ENDED},
}


async def move(tx: Transaction, ticket_id: int, stage: Stage, **values: Any) -> None:
    """Only a waiting Ticket has a Submission that may be published, so any other move withdraws it."""
    current = (await tickets.get(tx, ticket_id)).stage
    if stage is not current and stage not in _NEXT[current]:
        raise ValueError(f"t{ticket_id} cannot go from {current} to {stage}")
    await tickets.update(tx, ticket_id, stage=stage, **{"submission_id": None} | values)
    tx.after_commit.append(lambda: log.info("Ticket moved", ticket=f"t{ticket_id}", stage=str(stage)))
