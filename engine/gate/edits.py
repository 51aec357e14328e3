"""Messages that change or vanish after they were sent."""

import hashlib
import time
import uuid
from dataclasses import replace

from engine.domain.policy import Strength
from engine.domain.source import Event, Trigger
from engine.domain.work import ENDED, LISTENING, WITH_A_WORKER, Outcome, Priority, Stage, StoredTrigger
from engine.services import Services
from engine.store import agents, debts, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import control, inboxes, life, speech

# A later edit of what is finished or unknown is someone tidying up, not asking again.
_FRESH_SECONDS = 3600


async def amend(services: Services, tx: Transaction, now: Trigger, known: StoredTrigger | None) -> bool:
    """True if the message is to be judged as if it had just been sent."""
    is_fresh = now.sent_at > time.time() - _FRESH_SECONDS
    if known is None:
        return is_fresh  # Its edit has overtaken it.
    strength = services.policy.strength(now.sender, now.addressed)
    is_reworded = now.text != known.text
    if known.text == triggers.ERASED or (now.text, now.evidence, now.details) == (
        known.text,
        known.evidence,
        known.details,
    ):
        return False
    # A stranger must not change what a listed person has had taken up.
    if strength is Strength.NOT_ADMITTED and await triggers.newest_request(tx, known.thread_id):
        return False
    # What is written after a channel has turned private must not replace what was public.
    is_same_audience = now.thread.audience == known.audience
    if is_same_audience:
        await triggers.rewrite(tx, known.id, now)
    if not is_reworded or strength is Strength.NOT_ADMITTED:
        return False
    if strength is Strength.EXPLICIT and not known.is_request and known.event is not Event.REVIEW:
        return is_same_audience and (is_fresh or known.outcome is not Outcome.FETCHED)
    if known.ticket_id and known.outcome in WITH_A_WORKER:
        suffix = uuid.uuid4().hex if is_same_audience else hashlib.sha256(now.text.encode()).hexdigest()
        edit = replace(now, key=f"{now.key}|edit:{suffix}", event=Event.EDIT, is_reply=True, sent_at=time.time())
        if not await triggers.known(tx, edit.key):
            await _correct(services, tx, known.ticket_id, edit, may_resume=is_fresh and strength is Strength.EXPLICIT)
    return False


async def _correct(services: Services, tx: Transaction, ticket_id: int, edit: Trigger, may_resume: bool) -> None:
    ticket = await tickets.get(tx, ticket_id)
    resumes = may_resume and ticket.repo in services.repos and ticket.stage in (Stage.COMPLETED, Stage.BLOCKED)
    if not services.policy.reads(ticket.audience, edit.thread.audience) or (ticket.stage in ENDED and not resumes):
        return
    strength = Strength.EXPLICIT if resumes else Strength.INFERRED
    edit_id = await triggers.add(tx, edit, strength, Outcome.CONTEXT, "", services.policy_version)
    stored = await triggers.get(tx, edit_id)
    if resumes:
        await speech.owe(services, tx, edit_id, edit.key, edit.thread.channel)
        await life.attach(services, tx, ticket, stored)
        return
    await triggers.decide(
        tx, edit_id, Outcome.DELIVERED, f"to t{ticket.id}", services.policy_version, ticket_id=ticket.id
    )
    if not stored.is_by_listed_person:  # Alerts are often updated in place.
        await inboxes.add_context(tx, ticket, edit_id)
        return
    await inboxes.add_task(tx, ticket, stored)
    if ticket.stage in LISTENING:
        await inboxes.wake(services, tx, ticket.id, Priority.FOLLOW_UP)


async def erase(services: Services, tx: Transaction, key: str) -> None:
    for gone in await triggers.erase(tx, key):
        if gone.text == triggers.ERASED:
            continue
        await agents.remove_trigger(tx, gone.id)
        await debts.forgive(tx, [gone.id])
        await triggers.decide(tx, gone.id, Outcome.CONTEXT, "deleted by its author", services.policy_version)
        if not gone.ticket_id or (ticket := await tickets.get(tx, gone.ticket_id)).stage in ENDED:
            continue
        granted = await tickets.all_mandates(tx, ticket.id)
        is_wanted = ticket.pull_number or await debts.open_for(tx, ticket.id)
        if granted[0].trigger_id == gone.id and not is_wanted:
            await debts.forgive(tx, await control.silence(services, tx, ticket, "Stopped: its request was deleted."))
        else:
            await inboxes.add_context(tx, ticket, notice=f"m{gone.id} was deleted by its author. Disregard it.")
