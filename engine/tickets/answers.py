"""What follows when an Approval is answered, or is not."""

import time

from engine.domain.errors import Refused
from engine.domain.policy import Strength
from engine.domain.source import Sender
from engine.domain.wording import one_line
from engine.domain.work import ApprovalState, Stage
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import results, tickets
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import approvals, life, publishing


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
            await publishing.enqueue(services, tx, mandate.repo, approval.submission_id)
        else:
            await life.fail(services, tx, approval.ticket_id, f"{note} The work is kept.", Stage.STOPPED)


async def expire(services: Services, effect: Effect) -> Conclusion:
    async def end_ticket(tx: Transaction) -> None:
        approval = await results.approval(tx, effect.payload["approval_id"])
        if approval and approval.state is ApprovalState.OPEN:
            await approvals.close(services, tx, approval, ApprovalState.EXPIRED, "Expired.")
            reason = "Nobody approved the change in time. The work is kept."
            await life.fail(services, tx, approval.ticket_id, reason, Stage.EXPIRED)

    return end_ticket
