"""Handing a Trigger to whoever deals with it next: a Worker, the Router or triage."""

from engine.domain.agents import router_of, triage_of, worker_of
from engine.domain.policy import Mode
from engine.domain.source import Event, Mark, Site
from engine.domain.work import LISTENING, ApprovalKind, Outcome, Priority, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, results, subscriptions, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import approvals, speech, stages

_NOT_PUBLISHED = "Your last submission was not published."
_HELD_BACK = "Your last submission was held back because of a new message. Submit again when it is right."


async def send(services: Services, tx: Transaction, agent: str, trigger_id: int, notice: str = "") -> None:
    await agents.put(tx, agent, trigger_id=trigger_id, notice=notice)
    await services.runtime.wake(tx, agent)


async def add_context(tx: Transaction, ticket: Ticket, trigger_id: int | None = None, notice: str = "") -> None:
    await agents.put(tx, worker_of(ticket.id), trigger_id=trigger_id, notice=notice, wakes=False)


async def add_task(tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> None:
    await agents.put(tx, worker_of(ticket.id), trigger_id=trigger.id)
    await tickets.update(tx, ticket.id, last_heard=trigger.id)


async def make_owed(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> None:
    """The Ticket has to answer it. What it made before reading it is published only if a person approves."""
    await debts.update(tx, [trigger.id], ticket_id=ticket.id)
    await speech.show_mark(services, tx, trigger, Mark.WORKING)
    if not ticket.submission_id:
        return
    is_silent = (await tickets.mandate(tx, ticket.id)).is_silent
    awaited = {approval.kind for approval in await results.open_approvals(tx, ticket.id)}
    if is_silent or ApprovalKind.PUBLISH not in awaited:
        await hold_back(services, tx, ticket.id, _HELD_BACK)


async def hold_back(services: Services, tx: Transaction, ticket_id: int, notice: str = _NOT_PUBLISHED) -> None:
    await approvals.withdraw(services, tx, ticket_id, (ApprovalKind.PUBLISH, ApprovalKind.PLAN))
    if (ticket := await tickets.get(tx, ticket_id)).submission_id:
        await tickets.update(tx, ticket_id, submission_id=None)
        await add_context(tx, ticket, notice=notice)


async def wake(services: Services, tx: Transaction, ticket_id: int, priority: Priority) -> None:
    ticket = await tickets.get(tx, ticket_id)
    if ticket.stage is Stage.WORKING:
        await services.runtime.wake(tx, worker_of(ticket_id))
        return
    if not await has_begun(tx, ticket):
        priority = max(priority, Priority.REQUEST)  # A word more does not turn new work into a follow-up.
    if ticket.stage in (Stage.NEEDS_ANSWER, Stage.HELD):
        await speech.mark_requests(services, tx, ticket_id, Mark.WORKING)
    if ticket.stage is Stage.QUEUED:
        priority = min(priority, Priority(ticket.priority))
    await stages.move(services, tx, ticket_id, Stage.QUEUED, priority=priority, environment_failed=False, halted_by=0)


async def has_begun(tx: Transaction, ticket: Ticket) -> bool:
    return ticket.stage is Stage.WORKING or (await agents.usage(tx, worker_of(ticket.id))).steps > 0


def why_not_triaged(services: Services, event: Event, site: Site) -> str | None:
    if event is not Event.MESSAGE and site.scope is None:
        return "such an event is no chatter"
    if services.policy.mode_in(site) is Mode.OFF:
        return f"the mode is off {f'for {site.scope} there' if site.scope else 'in this channel'}"
    if not services.policy.rules_in(site.channel):
        return "no rule is switched on in this channel"
    return None


async def back_to_gate(services: Services, tx: Transaction, trigger: StoredTrigger, notice: str = "") -> None:
    """It goes on as if its Thread had no subscriber, with no more authority than it came with."""
    version = services.policy_version
    if trigger.is_request:
        # With a notice a Worker has declined it, and the Decision keeps that Ticket so that it is not sent there again.
        ticket_id = trigger.ticket_id if notice else None
        await triggers.decide(tx, trigger.id, Outcome.IN_ROUTING, "back from a Worker", version, ticket_id=ticket_id)
        await debts.update(tx, [trigger.id], ticket_id=None)
        await send(services, tx, router_of(trigger.audience), trigger.id, notice)
        return
    await debts.forgive(tx, [trigger.id])
    if reason := why_not_triaged(services, trigger.event, trigger.site):
        await triggers.decide(tx, trigger.id, Outcome.CONTEXT, reason, version, ticket_id=None)
    else:
        await triggers.decide(tx, trigger.id, Outcome.IN_TRIAGE, "back from a Worker", version, ticket_id=None)
        await send(services, tx, triage_of(trigger.audience), trigger.id)


async def return_unread(services: Services, tx: Transaction, ticket_id: int) -> None:
    """For a Ticket that has just ended. What the Router gave it stays, or it would be given again without end."""
    unread = [item.trigger_id for item in await agents.items(tx, worker_of(ticket_id)) if item.wakes]
    for trigger in (await triggers.by_ids(tx, [*filter(None, unread)])).values():
        if trigger.outcome is not Outcome.DELIVERED or not trigger.is_by_listed_person or trigger.event is Event.REVIEW:
            continue
        if trigger.is_request:
            debt = await debts.get(tx, trigger.id)
            is_left = debt is not None and debt.ticket_id == ticket_id and not debt.closing
        else:
            others = await subscriptions.of_thread(tx, trigger.thread_key)
            is_left = not any(other.owning and other.ticket.stage in LISTENING for other in others)
        if is_left:
            await agents.remove_trigger(tx, trigger.id, [worker_of(ticket_id)])
            await back_to_gate(services, tx, trigger)
