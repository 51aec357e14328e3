"""A Ticket's life: it is opened, added to, and brought to an end."""

from typing import Any

from engine.domain.agents import worker_of
from engine.domain.work import PULL_ENDED, RUNNABLE, Outcome, Priority, Report, ReportKind, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, subscriptions, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import approvals, computers, inboxes, mandates, reports, stages


async def accept(
    services: Services, tx: Transaction, trigger: StoredTrigger, repo: str, title: str, subject_pull: int | None = None
) -> Ticket:
    priority = Priority.REQUEST if trigger.is_request else Priority.UNASKED
    ticket = await tickets.add(tx, title, trigger.audience, repo, priority=priority, subject_pull=subject_pull)
    await agents.add(tx, worker_of(ticket.id))
    await mandates.grant(services, tx, ticket, trigger, trigger.strength)
    await _hand_over(services, tx, ticket, trigger, Outcome.ACCEPTED)
    stages.fill_slots(services, tx)
    return ticket


async def attach(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, title: str = ""
) -> Ticket:
    """Chatter only adds context. A request also resumes the Ticket, and ends its silence."""
    if ticket.stage in PULL_ENDED:
        successor = await accept(services, tx, trigger, ticket.repo, title or ticket.title)
        notice = f"This follows t{ticket.id}, whose pull request {ticket.pull_url} is {ticket.stage}. You can read it."
        await inboxes.add_context(tx, successor, notice=notice)
        return successor
    await computers.check_heard(services, tx, ticket, trigger)
    await _hand_over(services, tx, ticket, trigger, Outcome.ATTACHED)
    if trigger.is_request:
        mandate = await tickets.mandate(tx, ticket.id)
        if mandate.is_silent or ticket.stage not in (*RUNNABLE, Stage.NEEDS_ANSWER):
            await mandates.grant(services, tx, ticket, trigger, trigger.strength)
        await inboxes.wake(services, tx, ticket.id, Priority.FOLLOW_UP)
    return ticket


async def _hand_over(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, outcome: Outcome
) -> None:
    await triggers.decide(tx, trigger.id, outcome, f"to t{ticket.id}", services.policy_version, ticket_id=ticket.id)
    await subscriptions.add(tx, ticket.id, trigger.thread_id)
    if outcome is Outcome.ATTACHED and not trigger.is_request:
        await inboxes.add_context(tx, ticket, trigger.id)
        return
    await inboxes.add_task(tx, ticket, trigger)
    if trigger.is_request:
        await inboxes.make_owed(services, tx, ticket, trigger)


async def cut_short(services: Services, tx: Transaction, ticket_id: int, stage: Stage, **values: Any) -> None:
    """From outside the Worker's own turn. Its workspace stays as it is."""
    await approvals.withdraw(services, tx, ticket_id)
    await stages.move(services, tx, ticket_id, stage, has_asked=False, **values)
    await services.runtime.interrupt(tx, worker_of(ticket_id))


async def fail(
    services: Services, tx: Transaction, ticket_id: int, reason: str, stage: Stage = Stage.BLOCKED, **values: Any
) -> None:
    """End the work with code's own words. Silent work ends without a trace."""
    reason = services.redact(reason)
    ticket, is_silent = await tickets.get(tx, ticket_id), (await tickets.mandate(tx, ticket_id)).is_silent
    if is_silent and stage is Stage.BLOCKED:
        stage = Stage.NEEDS_REVIEW if ticket.has_open_pull else Stage.DROPPED
    await approvals.withdraw(services, tx, ticket_id)
    await stages.move(services, tx, ticket_id, stage, status=reason, has_asked=False, **values)
    await inboxes.return_unread(services, tx, ticket_id)
    if not is_silent:
        owed = await debts.open_for(tx, ticket_id)
        failure = Report(ticket_id, ReportKind.FAILURE, reason, reports.nothing_published(ticket), owed, heard(ticket))
        await reports.tell_of_failure(services, tx, failure)


def heard(ticket: Ticket) -> list[int]:
    return [ticket.last_heard] if ticket.last_heard else []
