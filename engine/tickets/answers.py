"""Showing an Approval, and what follows when it is answered, or is not."""

import time

from engine.domain.agents import worker_of
from engine.domain.errors import Refused
from engine.domain.source import Attachment, Mark, Post, Sender, SenderKind
from engine.domain.wording import one_line
from engine.domain.work import Approval, ApprovalKind, ApprovalState, Priority, Stage
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import agents, debts, effects, policies, results, tickets, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import (
    amendments,
    approvals,
    computers,
    delivery,
    destinations,
    inboxes,
    leaves,
    life,
    links,
    passing,
    publishing,
    reports,
    speech,
)

_WHO_ANSWERS = {
    ApprovalKind.PASS: "the person who wrote the message",
    ApprovalKind.POLICY: "an admin",
    ApprovalKind.HOST: "an admin",
}
_FILENAMES = {
    ApprovalKind.POLICY: "policy.txt",
    ApprovalKind.PUBLISH: "pull-request.diff",
    ApprovalKind.PLAN: "plan.md",
    ApprovalKind.POST: "reply.md",
}


async def show(services: Services, effect: Effect) -> Conclusion | None:
    """One effect for the content and the buttons, so that nobody can approve what was not shown."""
    async with services.database.read() as reader:
        approval = await results.approval(reader, effect.payload["approval_id"])
    if approval is None or approval.state is not ApprovalState.OPEN:
        return None
    try:
        if not (key := await destinations.resolve(services, effect)):
            raise Refused("There is no place left where only the right people could read it.")
        if approval.content:
            content = Attachment(_FILENAMES[approval.kind], approval.content.encode())
            await delivery.send_once(services, effect, key, content)
        reference = await delivery.send_once(services, effect, key, Post(approval.question, approval.id))
    except Refused as refusal:
        if not effect.payload["is_only_copy"]:
            raise
        return _giving_up(services, approval.id, f"I could not show the change for approval. {refusal}", Stage.BLOCKED)

    async def note_shown(tx: Transaction) -> None:
        await effects.update(tx, effect.id, reference=reference, payload=effect.payload | {"sent_to": key})
        if approval == await results.approval(tx, approval.id):
            await delivery.pay(services, tx, effect.payload.get("pays", ()), Mark.ASKED)

    return note_shown


async def decide(services: Services, tx: Transaction, approval_id: int, person: Sender, approve: bool) -> None:
    """Raises `Refused` before it has written anything."""
    approval = await results.approval(tx, approval_id)
    if approval is None:
        raise Refused("I know of no such approval.")
    if approval.state is not ApprovalState.OPEN:
        raise Refused(f"This was already {approval.state}.")
    if approval.expires_at < time.time():
        raise Refused("This has expired.")
    if not await _may_decide(services, tx, approval, person):
        whom = _WHO_ANSWERS.get(approval.kind, "the person who was asked, or an admin,")
        raise Refused(f"Only {whom} can answer this.")
    if approve and approval.kind is ApprovalKind.POLICY:
        await amendments.check(services, tx, approval)
    state = ApprovalState.APPROVED if approve else ApprovalState.REJECTED
    note = f"{state.capitalize()} by {one_line(person.name, 40)}."
    note += " It is in force." * (approve and approval.kind is ApprovalKind.POLICY)
    await approvals.close(services, tx, approval, state, note, person.id)
    if approve:
        await _carry_out(services, tx, approval, person)
    else:
        await _drop(services, tx, approval, note, Stage.STOPPED)


async def _may_decide(services: Services, tx: Transaction, approval: Approval, person: Sender) -> bool:
    if person.kind is not SenderKind.MEMBER or not services.policy.lists(person):
        return False
    if approval.ticket_id is None or approval.kind is ApprovalKind.HOST:
        return person.id in (await policies.history(tx, 1))[0].content["admins"]
    if approval.kind is ApprovalKind.PASS:
        return person.id in approval.approvers
    requesters = {mandate.requester for mandate in await tickets.all_mandates(tx, approval.ticket_id)}
    asked = {*approval.approvers} & {*requesters, *services.policy.admins}
    return not asked.isdisjoint(await links.ids_of(services, tx, person.id))


async def _carry_out(services: Services, tx: Transaction, approval: Approval, person: Sender) -> None:
    if approval.ticket_id is None:
        await amendments.carry_out(services, tx, approval, person)
        return
    ticket, action = await tickets.get(tx, approval.ticket_id), approval.action
    match approval.kind:
        case ApprovalKind.PUBLISH:
            assert approval.submission_id is not None
            submission = await results.submission(tx, approval.submission_id)
            await tickets.update(tx, ticket.id, cleared_reads=max(ticket.cleared_reads, submission.closed_reads))
            await publishing.enqueue(services, tx, await tickets.mandate(tx, ticket.id), submission.id)
        case ApprovalKind.POST:
            await reports.post_cleared(services, tx, ticket, await triggers.get(tx, action["place"]), action["words"])
        case ApprovalKind.PLAN:
            await agents.put(tx, worker_of(ticket.id), notice="Your plan is approved. Carry it out.")
            await tickets.update(tx, ticket.id, has_asked=False)
            await inboxes.wake(services, tx, ticket.id, Priority.FOLLOW_UP)
        case ApprovalKind.HOST | ApprovalKind.REPEAT:
            await leaves.answered(services, tx, approval, is_granted=True)
        case ApprovalKind.PASS:
            request = await triggers.get(tx, action["trigger"])
            if await computers.is_deaf_to(services, tx, ticket, request):
                await _drop(services, tx, approval, "", Stage.STOPPED)
            elif request.text != triggers.ERASED and ticket.repo in services.repos:
                await passing.carry_out(services, tx, ticket, request, action["text"], action["evidence"])


async def _drop(services: Services, tx: Transaction, approval: Approval, reason: str, stage: Stage) -> None:
    if approval.ticket_id is None:
        await amendments.settle(services, tx, approval, Mark.FAILED)
        return
    match approval.kind:
        case ApprovalKind.PUBLISH | ApprovalKind.PLAN:
            await services.runtime.interrupt(tx, worker_of(approval.ticket_id))  # It may be looking at a remark.
            await life.fail(services, tx, approval.ticket_id, f"{reason} The work is kept.", stage)
        case ApprovalKind.POST:
            if pays := approval.action["words"]["pays"]:
                text = "I have an answer, but no approval to post it here."
                place = await triggers.get(tx, approval.action["place"])
                await speech.say(services, tx, place, text, pays=pays, mark=Mark.FAILED)
        case ApprovalKind.HOST | ApprovalKind.REPEAT:
            await leaves.answered(services, tx, approval, is_granted=False)
        case ApprovalKind.PASS:
            request = await triggers.get(tx, approval.action["trigger"])
            await debts.forgive(tx, [request.id])
            await speech.show_mark(services, tx, request, Mark.FAILED)


async def expire(services: Services, effect: Effect) -> Conclusion:
    return _giving_up(services, effect.payload["approval_id"], "Nobody approved the change in time.", Stage.EXPIRED)


def _giving_up(services: Services, approval_id: int, reason: str, stage: Stage) -> Conclusion:
    async def give_up(tx: Transaction) -> None:
        approval = await results.approval(tx, approval_id)
        if approval and approval.state is ApprovalState.OPEN:
            await approvals.close(services, tx, approval, ApprovalState.EXPIRED, "Expired.")
            await _drop(services, tx, approval, reason, stage)
            if stage is Stage.BLOCKED:
                await speech.tell_admins(services, tx, f"approval:{speech.today()}", reason)

    return give_up
