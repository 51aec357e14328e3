"""Approvals: an exact content that waits for one of a few people, for a limited time."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.domain.agents import worker_of
from engine.domain.audience import Audience
from engine.domain.markdown import inert
from engine.domain.work import LEAVES, Approval, ApprovalKind, ApprovalState, Ticket
from engine.services import Services
from engine.store import agents, effects, results
from engine.store.database import Reader, Transaction
from engine.tickets import mandates, speech

SHOW, EXPIRE = "approval", "expire"


@dataclass(frozen=True)
class Question:
    kind: ApprovalKind
    text: str
    content: str = ""
    """Shown as a file above the question."""
    action: Mapping[str, Any] = field(default_factory=dict)
    submission_id: int | None = None
    pays: Sequence[int] = ()


async def ask_requester(services: Services, tx: Transaction, ticket: Ticket, question: Question) -> None:
    if ticket.owner:  # What it has from their computer is for them alone to see and to judge.
        await ask(services, tx, ticket, question, [ticket.owner], [services.chat.top_level(ticket.owner)], None)
        return
    mandate, origin = await mandates.at_home(tx, ticket)
    admins, is_private = services.policy.admins, ticket.audience.is_private
    is_reachable = origin.is_by_listed_person and services.is_chat(origin.key)
    if not mandate.is_silent or (not is_reachable and (is_private or not admins)):
        await ask(services, tx, ticket, question, [mandate.requester, *admins], [origin], ticket.audience)
        return
    # Out of the channel's sight, and only to people who may read where it came from.
    approvers = [mandate.requester] if is_private or not admins else list(admins)
    await ask(services, tx, ticket, question, approvers, [*map(services.chat.top_level, approvers)], None)


async def ask(
    services: Services,
    tx: Transaction,
    ticket: Ticket | None,
    question: Question,
    approvers: Sequence[str],
    places: Sequence[speech.Place],
    audience: Audience | None,
) -> None:
    seconds = services.limits.approval_hours * 3600
    addresses = [speech.address(place, audience) for place in places]
    approval_id = await results.add_approval(
        tx,
        ticket_id=ticket.id if ticket else None,
        kind=question.kind,
        submission_id=question.submission_id,
        action=dict(question.action),
        question=question.text if services.is_chat(addresses[0][0]) else inert(question.text),
        content=question.content,
        approvers=list(approvers),
        expires_at=time.time() + seconds,
    )
    for lane, envelope in addresses:
        showing = envelope | {"approval_id": approval_id, "is_only_copy": len(places) == 1, "pays": list(question.pays)}
        await services.outbox.add(tx, lane, SHOW, showing, once=f"{_prefix(approval_id)}{lane}")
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


async def is_shown_in(reader: Reader, approval: Approval, thread_key: str) -> bool:
    copies = await effects.with_once_prefix(reader, _prefix(approval.id))
    return any(copy.payload.get("sent_to") == thread_key for copy in copies)


async def withdraw(
    services: Services,
    tx: Transaction,
    ticket_id: int,
    kinds: Collection[ApprovalKind] = (ApprovalKind.PUBLISH, ApprovalKind.PLAN, *LEAVES),
) -> list[Approval]:
    withdrawn = [approval for approval in await results.open_approvals(tx, ticket_id) if approval.kind in kinds]
    for approval in withdrawn:
        await close(services, tx, approval, ApprovalState.WITHDRAWN, "Withdrawn.")
    if any(approval.kind in LEAVES for approval in withdrawn):
        notice = "What you had asked leave for has been withdrawn, unanswered."
        await agents.put(tx, worker_of(ticket_id), notice=notice, wakes=False)
    return withdrawn


def _prefix(approval_id: int) -> str:
    return f"approval:{approval_id}:"
