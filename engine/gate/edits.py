"""Messages that change after they were sent."""

import hashlib
import time
import uuid
from dataclasses import replace

from engine.domain.policy import Strength
from engine.domain.source import Event, Trigger
from engine.domain.work import ENDED, LISTENING, WITH_A_WORKER, Outcome, Priority, Stage, StoredTrigger
from engine.memory import facts
from engine.services import Services
from engine.store import tickets, triggers
from engine.store.database import Transaction
from engine.store.search import index
from engine.tickets import inboxes, life, speech

# A later edit of what is finished or unknown is someone tidying up, not asking again.
_FRESH_SECONDS = 3600


async def amend(services: Services, tx: Transaction, now: Trigger, known: StoredTrigger | None) -> bool:
    """True if the message is to be judged as if it had just been sent."""
    is_fresh = now.sent_at > time.time() - _FRESH_SECONDS
    if known is None:
        return is_fresh  # Its edit has overtaken it.
    strength = services.policy.strength(now.sender, now.site, now.addressed, now.is_reply)
    is_stranger = strength is Strength.NOT_ADMITTED or not services.policy.lists(now.sender)
    is_reworded = now.text != known.text
    if known.text == triggers.ERASED or (now.text, now.evidence, now.details) == (
        known.text,
        known.evidence,
        known.details,
    ):
        return False
    # A stranger must not change what a listed person has had taken up.
    if is_stranger and await triggers.newest_request(tx, known.thread_id):
        return False
    # What is written after a channel has turned private must not replace what was public.
    is_same_audience = now.thread.audience == known.audience
    if is_same_audience:
        await triggers.rewrite(tx, known.id, now)
        await index.refresh(tx, [known.id])
        await facts.follow_edit(services, tx, known.id, now.text)
    if not is_reworded or is_stranger:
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
