"""Direct delivery: a Trigger on a subscribed Thread goes to each subscriber by code."""

from collections.abc import Sequence

from engine.domain.policy import Strength
from engine.domain.source import Event, Mark, SenderKind
from engine.domain.work import (
    ENDED,
    LISTENING,
    PULL_ENDED,
    RUNNABLE,
    Outcome,
    Priority,
    Stage,
    StoredTrigger,
    Subscriber,
    Ticket,
)
from engine.memory import facts
from engine.services import Services
from engine.store import debts, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import care, claims, computers, inboxes, life, mandates, speech

_SPOKEN = (Event.MESSAGE, Event.EDIT, Event.COMMENT, Event.REVIEW)
_STOPPED_SINCE = "I was stopped after you wrote this. Mention me again if I should go on."
_ON_HOLD = "I am on hold here, and have kept your message. Mention me with “release” when I should go on."


def is_direct_conversation(services: Services, trigger: StoredTrigger) -> bool:
    """The top level of a direct message is one Thread about many matters, which only the Router can tell apart."""
    return services.is_chat(trigger.key) and trigger.thread_key == services.chat.top_level(trigger.channel)


async def deliver(
    services: Services, tx: Transaction, trigger: StoredTrigger, subscribers: Sequence[Subscriber], is_muted: bool
) -> bool:
    """True if a Ticket has taken it, so that neither the Router nor triage need."""
    if is_direct_conversation(services, trigger):
        return False
    # Of several, the one whose pull request it is owes the answer, or else the most recently active.
    in_order = sorted(
        subscribers, key=lambda found: (not found.ticket.owns_pull_of(trigger), found.ticket.stage is Stage.HELD)
    )
    live = [found for found in subscribers if found.ticket.stage not in ENDED]
    takers: list[Ticket] = []
    for subscriber in in_order:
        ticket = subscriber.ticket
        if ticket.repo not in services.repos or not services.policy.reads(ticket.audience, trigger.audience):
            continue
        if await computers.is_deaf_to(services, tx, ticket, trigger):
            continue
        if trigger.sender_kind is SenderKind.SYSTEM and ticket.owns_pull_of(trigger):
            done = await care.on_event(services, tx, ticket, trigger)
            await triggers.decide(tx, trigger.id, Outcome.DELIVERED, done, services.policy_version, ticket_id=ticket.id)
        elif subscriber.owning and await _stands_down(services, tx, ticket, trigger):
            continue
        elif subscriber.owning and not is_muted and await _takes(services, tx, ticket, trigger):
            await _hand_over(services, tx, ticket, trigger, is_first=not takers)
            takers.append(ticket)
        # A Ticket alone in a Thread has no need to hear its own posts, and another's may repeat anyone's words.
        elif ticket.stage not in ENDED and (
            trigger.sender_kind is not SenderKind.SELF or (len(live) > 1 and not ticket.owner)
        ):
            await inboxes.add_context(tx, ticket, trigger.id)
        if ticket.owns_pull_of(trigger) and (trigger.event is Event.CLOSED or ticket.stage is Stage.CLOSED):
            await facts.note_why_closed(services, tx, await tickets.get(tx, ticket.id), trigger.thread_id)
    if takers:
        names = "to " + ", ".join(f"t{ticket.id}" for ticket in takers)
        await triggers.decide(tx, trigger.id, Outcome.DELIVERED, names, services.policy_version, ticket_id=takers[0].id)
    return bool(takers)


async def _stands_down(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> bool:
    if ticket.stage not in LISTENING or ticket.pull_number or not claims.is_claim(trigger):
        return False
    if not (await tickets.mandate(tx, ticket.id)).is_silent:
        return False
    await life.cut_short(services, tx, ticket.id, Stage.DROPPED, status=claims.reason(trigger))
    await inboxes.return_unread(services, tx, ticket.id)
    return True


def _asks_of(ticket: Ticket, trigger: StoredTrigger) -> bool:
    return trigger.is_request or (trigger.event is Event.REVIEW and ticket.owns_pull_of(trigger))


async def _takes(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> bool:
    """A request about silent, held or ended work is the Router's, except on the Ticket's own pull request.

    There it can mean nothing else, and the Router of that repository may not even see the Ticket.
    """
    if not trigger.is_by_listed_person or ticket.stage in PULL_ENDED:
        return False
    if not trigger.is_request and trigger.event not in _SPOKEN:
        return False
    if ticket.stage is Stage.HELD:
        return not (trigger.is_request and services.policy.reads(trigger.audience, ticket.audience))
    if ticket.owns_pull_of(trigger) and _asks_of(ticket, trigger):
        return trigger.is_request or ticket.stage is not Stage.STOPPED
    if ticket.stage not in LISTENING:
        return False
    if not trigger.is_request:
        return True
    return await inboxes.has_begun(tx, ticket) and not (await tickets.mandate(tx, ticket.id)).is_silent


async def _predates_halt(tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> bool:
    """Polling can bring a request after the stop that came later. Within one second, the order of arrival decides."""
    return bool(ticket.halted_by) and trigger.sent_at + 1 < (await triggers.get(tx, ticket.halted_by)).sent_at


async def _hand_over(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, is_first: bool
) -> None:
    if ticket.stage is Stage.STOPPED and await _predates_halt(tx, ticket, trigger):
        if is_first:
            await speech.say(services, tx, trigger, _STOPPED_SINCE, pays=[trigger.id], mark=Mark.FAILED)
        return
    await inboxes.add_task(tx, ticket, trigger)
    if ticket.stage is Stage.HELD:
        if trigger.is_request and is_first:
            await debts.update(tx, [trigger.id], ticket_id=ticket.id)
            await speech.say(services, tx, trigger, _ON_HOLD, pays=[trigger.id], mark=Mark.HELD)
        return
    mandate, is_asked = await tickets.mandate(tx, ticket.id), _asks_of(ticket, trigger)
    if is_asked and is_first:
        if not await debts.get(tx, trigger.id):
            await speech.owe(services, tx, trigger.id, trigger.key, trigger.channel)
        await inboxes.make_owed(services, tx, ticket, trigger)
    # Otherwise a message adds context, and leaves the Mandate as it was.
    if is_asked and (
        mandate.is_silent
        or ticket.stage not in LISTENING
        or (ticket.stage not in RUNNABLE and await mandates.is_half_spent(services, tx, mandate))
    ):
        await mandates.grant(services, tx, ticket, trigger, Strength.EXPLICIT)
    is_unseen = mandate.is_silent and not ticket.pull_number
    await inboxes.wake(services, tx, ticket.id, Priority.UNASKED if is_unseen else Priority.FOLLOW_UP)
