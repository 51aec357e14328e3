"""A Ticket's life: it is opened, added to, and brought to an end."""

from engine.domain.agents import router_of, worker_of
from engine.domain.policy import Strength
from engine.domain.source import Mark
from engine.domain.work import RUNNABLE, Outcome, Report, ReportKind, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import approvals, mandates, speech, stages


async def accept(services: Services, tx: Transaction, trigger: StoredTrigger, repo: str, title: str) -> Ticket:
    ticket = await tickets.add(tx, title, trigger.audience, repo)
    await mandates.grant(services, tx, ticket, trigger, branch=None)
    await _hand_over(services, tx, ticket, trigger, Outcome.ACCEPTED)
    await services.runtime.wake(tx, worker_of(ticket.id))
    return ticket


async def attach(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> None:
    """Chatter only adds context. A request also resumes the Ticket, and ends its silence."""
    await _hand_over(services, tx, ticket, trigger, Outcome.ATTACHED)
    if trigger.strength is Strength.EXPLICIT:
        mandate = await tickets.mandate(tx, ticket.id)
        if mandate.is_silent or ticket.stage not in (*RUNNABLE, Stage.NEEDS_ANSWER):
            await mandates.grant(services, tx, ticket, trigger, mandate.branch)
        await resume(services, tx, ticket)


async def _hand_over(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, outcome: Outcome
) -> None:
    await triggers.decide(tx, trigger.id, outcome, ticket.title, services.policy_version, ticket_id=ticket.id)
    await tickets.subscribe(tx, ticket.id, trigger.thread_id)
    await agents.put(tx, worker_of(ticket.id), trigger_id=trigger.id)
    if trigger.strength is Strength.EXPLICIT:
        await triggers.update_debts(tx, [trigger.id], ticket_id=ticket.id)
        await speech.show_mark(services, tx, trigger.key, Mark.WORKING, [Mark.SEEN])


async def resume(services: Services, tx: Transaction, ticket: Ticket) -> None:
    if ticket.stage is Stage.WAITING:
        await approvals.withdraw(services, tx, ticket)
        notice = "Your last submission was held back because of a new message. Submit again when it is right."
        await agents.put(tx, worker_of(ticket.id), notice=notice)
    if ticket.stage not in RUNNABLE:
        await stages.move(tx, ticket.id, Stage.QUEUED, environment_failed=False)
    await services.runtime.wake(tx, worker_of(ticket.id))


async def stop(services: Services, tx: Transaction, stopped: list[Ticket], trigger: StoredTrigger) -> None:
    owed = [trigger.id]
    for ticket in stopped:
        await approvals.withdraw(services, tx, ticket)
        await stages.move(tx, ticket.id, Stage.STOPPED, status=f"Stopped on request (m{trigger.id}).")
        await services.runtime.interrupt(tx, worker_of(ticket.id))
        owed += await triggers.open_debts(tx, ticket.id)
    names = ", ".join(f"t{ticket.id}" for ticket in stopped)
    await triggers.decide(tx, trigger.id, Outcome.ANSWERED, f"stopped {names}", services.policy_version)
    titles = ", ".join(f"“{ticket.title}”" for ticket in stopped)
    askers = (await triggers.by_ids(tx, owed)).values()
    for key in dict.fromkeys(asker.thread_key for asker in askers):
        pays = [asker.id for asker in askers if asker.thread_key == key]
        await speech.say(services, tx, key, f"Stopped {titles}.", fact="The work so far is kept.", pays=pays)


async def report(services: Services, tx: Transaction, report: Report) -> None:
    """Give a Worker's words to the Router, which speaks for it."""
    router = router_of((await tickets.get(tx, report.ticket_id)).audience)
    await triggers.update_debts(tx, report.pays, closing=report.kind is not ReportKind.QUESTION)
    await agents.put(tx, router, report=report)
    await services.runtime.wake(tx, router)


async def fail(
    services: Services,
    tx: Transaction,
    ticket_id: int,
    reason: str,
    stage: Stage = Stage.BLOCKED,
    **values: object,
) -> None:
    """End the work with code's own words. Silent work ends without a trace in chat."""
    reason = services.redact(reason)
    silent = (await tickets.mandate(tx, ticket_id)).is_silent
    await stages.move(
        tx, ticket_id, Stage.DROPPED if silent and stage is Stage.BLOCKED else stage, status=reason, **values
    )
    if not silent:
        fact = nothing_published(await tickets.get(tx, ticket_id))
        failure = Report(ticket_id, ReportKind.FAILURE, reason, fact, await triggers.open_debts(tx, ticket_id))
        await speech.tell_result(services, tx, failure, reason)


def nothing_published(ticket: Ticket) -> str:
    return f"(No change to {ticket.pull_url})" if ticket.pull_url else "(No pull request.)"
