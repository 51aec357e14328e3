"""Showing an Approval, and what follows when it is answered, or is not."""

import time

from engine.domain.errors import Refused
from engine.domain.policy import Strength
from engine.domain.source import Attachment, Post, Sender
from engine.domain.wording import one_line
from engine.domain.work import ApprovalState, Stage
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import effects, results, tickets
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import approvals, delivery, life, publishing, speech


async def show(services: Services, effect: Effect) -> Conclusion | None:
    """One effect for the content and the buttons, so that nobody can approve what was not shown."""
    async with services.database.read() as reader:
        approval = await results.approval(reader, effect.payload["approval_id"])
    if approval is None or approval.state is not ApprovalState.OPEN:
        return None
    try:
        await delivery.send_once(services, effect, Attachment("pull-request.diff", approval.content))
        reference = await delivery.send_once(services, effect, Post(approval.question, approval.id))
    except Refused as refusal:
        if not effect.payload["is_only_copy"]:
            raise
        return _giving_up(services, approval.id, f"I could not show the change for approval. {refusal}", Stage.BLOCKED)
    return lambda tx: effects.update(tx, effect.id, reference=reference)


async def decide(services: Services, approval_id: int, person: Sender, approve: bool) -> None:
    async with services.database.write() as tx:
        approval = await results.approval(tx, approval_id)
        if approval is None:
            raise Refused("I know of no such approval.")
        if approval.state is not ApprovalState.OPEN:
            raise Refused(f"This was already {approval.state}.")
        if approval.expires_at < time.time():
            raise Refused("This has expired.")
        mandate = await tickets.mandate(tx, approval.ticket_id)
        if (
            person.id not in approval.approvers
            or person.id not in (mandate.requester, *services.policy.admins)
            or services.policy.strength(person, addressed=True) is not Strength.EXPLICIT
        ):
            raise Refused("Only the person who was asked, or an admin, can answer this.")
        state = ApprovalState.APPROVED if approve else ApprovalState.REJECTED
        note = f"{state.capitalize()} by {one_line(person.name, 40)}."
        await approvals.close(services, tx, approval, state, note, person.id)
        if approve:
            await publishing.enqueue(services, tx, mandate, approval.submission_id)
        else:
            await life.fail(services, tx, approval.ticket_id, f"{note} The work is kept.", Stage.STOPPED)


async def expire(services: Services, effect: Effect) -> Conclusion:
    return _giving_up(services, effect.payload["approval_id"], "Nobody approved the change in time.", Stage.EXPIRED)


def _giving_up(services: Services, approval_id: int, reason: str, stage: Stage) -> Conclusion:
    async def end_ticket(tx: Transaction) -> None:
        approval = await results.approval(tx, approval_id)
        if approval and approval.state is ApprovalState.OPEN:
            await approvals.close(services, tx, approval, ApprovalState.EXPIRED, "Expired.")
            await life.fail(services, tx, approval.ticket_id, f"{reason} The work is kept.", stage)
            if stage is Stage.BLOCKED:
                await speech.tell_admins(services, tx, f"approval:{speech.today()}", reason)

    return end_ticket
