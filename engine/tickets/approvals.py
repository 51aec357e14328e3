"""Approvals: an exact content that waits for one of a few people, for a limited time."""

import time
from collections.abc import Sequence

from engine.domain.work import Approval, ApprovalState, Ticket
from engine.services import Services
from engine.store import effects, results
from engine.store.database import Transaction
from engine.tickets import speech

SHOW, EXPIRE = "approval", "expire"


async def ask(
    services: Services,
    tx: Transaction,
    ticket: Ticket,
    question: str,
    content: str,
    approvers: Sequence[str],
    thread_keys: Sequence[str],
) -> None:
    seconds = services.limits.approval_hours * 3600
    approval_id = await results.add_approval(
        tx,
        ticket_id=ticket.id,
        submission_id=ticket.submission_id,
        question=question,
        content=content,
        approvers=list(approvers),
        expires_at=time.time() + seconds,
    )
    for key in thread_keys:
        showing = {"approval_id": approval_id, "is_only_copy": len(thread_keys) == 1}
        await services.outbox.add(tx, key, SHOW, showing, once=f"{_prefix(approval_id)}{key}")
    await services.outbox.add(tx, _prefix(approval_id), EXPIRE, {"approval_id": approval_id}, delay=seconds)


async def close(
    services: Services,
    tx: Transaction,
    approval: Approval,
    state: ApprovalState,
    note: str,
    by: str | None = None,
) -> None:
    """Take the buttons off every copy of the question."""
    await results.close_approval(tx, approval.id, state, by)
    for shown in await effects.with_once_prefix(tx, _prefix(approval.id)):
        revision = {
            "original": f"{_prefix(approval.id)}{shown.lane}",
            "text": f"{approval.question}\n\n{note}",
        }
        await services.outbox.add(tx, shown.lane, speech.REVISE, revision)


async def withdraw(services: Services, tx: Transaction, ticket: Ticket) -> None:
    approval = await results.approval_of(tx, ticket.submission_id) if ticket.submission_id else None
    if approval and approval.state is ApprovalState.OPEN:
        await close(services, tx, approval, ApprovalState.WITHDRAWN, "Withdrawn.")


def _prefix(approval_id: int) -> str:
    return f"approval:{approval_id}:"
