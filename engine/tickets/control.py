"""Stop, hold, release and quiet: what a person can have done at once, from any channel."""

from collections.abc import Awaitable, Callable, Sequence

from engine.domain.agents import router_of, worker_of
from engine.domain.policy import Strength
from engine.domain.source import Mark
from engine.domain.work import ApprovalKind, Outcome, Priority, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, effects, threads, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import approvals, inboxes, life, mandates, speech

_RELEASED = (
    "You were on hold, and a person may have worked on your branch. Now the work is yours again: finish what is open. "
    "If the pull request's text or proof no longer fits its commits, submit again."
)


async def stop(
    services: Services,
    tx: Transaction,
    stopped: Sequence[Ticket],
    by: StoredTrigger,
    unrouted: Sequence[StoredTrigger] = (),
) -> None:
    """`unrouted` would become work in a moment, if the Router got to it."""
    status = f"Stopped on request (m{by.id})."
    owed = {ticket.id: await silence(services, tx, ticket, status) for ticket in stopped}
    for ticket in stopped:
        await tickets.update(tx, ticket.id, halted_by=by.id)
    for trigger in unrouted:
        await agents.remove_trigger(tx, trigger.id, [router_of(trigger.audience)])
        await triggers.decide(tx, trigger.id, Outcome.IGNORED, f"stopped by m{by.id}", services.policy_version)
    unstarted = [trigger for trigger in unrouted if trigger.is_request]
    fact = "The work so far is kept." if stopped else ""
    await _confirm(services, tx, by, stopped, owed, "Stopped", fact, Mark.DONE, unstarted)


async def silence(services: Services, tx: Transaction, ticket: Ticket, status: str) -> set[int]:
    """Stop a Ticket and all that it was about to say. Returns the debts that this leaves open."""
    await life.cut_short(services, tx, ticket.id, Stage.STOPPED, status=status)
    owed = set(await debts.open_for(tx, ticket.id))
    for approval in await approvals.withdraw(services, tx, ticket.id, [ApprovalKind.POST]):
        owed.update(approval.action["words"]["pays"])
    for effect in await effects.cancel(tx, ticket.id):
        owed.update(effect.payload.get("pays", ()))
    for item in await agents.items(tx, router_of(ticket.audience)):
        if (report := item.as_report()) and report.ticket_id == ticket.id:
            owed.update(report.pays)
            await agents.remove_items(tx, [item.id])
    return owed


async def hold(services: Services, tx: Transaction, held: Sequence[Ticket], by: StoredTrigger) -> None:
    owed = {}
    for ticket in held:
        await inboxes.hold_back(services, tx, ticket.id)
        await life.cut_short(services, tx, ticket.id, Stage.HELD, halted_by=by.id)
        owed[ticket.id] = set(await debts.open_for(tx, ticket.id))
    fact = "I push nothing until you mention me with “release”, and then go on from whatever the branch holds."
    await _confirm(services, tx, by, held, owed, "Holding", fact, Mark.HELD)


async def release(services: Services, tx: Transaction, released: Sequence[Ticket], by: StoredTrigger) -> None:
    for ticket in released:
        await agents.put(tx, worker_of(ticket.id), notice=_RELEASED)
        if (requests := await debts.requests_of(tx, ticket.id)) and (await tickets.mandate(tx, ticket.id)).is_silent:
            await mandates.grant(services, tx, ticket, requests[-1], Strength.EXPLICIT)
        await inboxes.wake(services, tx, ticket.id, Priority.FOLLOW_UP)
    await _confirm(services, tx, by, released, {}, "Going on with", "", Mark.DONE)


async def _confirm(
    services: Services,
    tx: Transaction,
    by: StoredTrigger,
    done: Sequence[Ticket],
    owed: dict[int, set[int]],
    verb: str,
    fact: str,
    mark: Mark,
    unstarted: Sequence[StoredTrigger] = (),
) -> None:
    """One notice for whoever asked for this, and one in each other Thread that waits, naming only its own Tickets."""
    names = ", ".join(f"t{ticket.id}" for ticket in done)
    await triggers.decide(tx, by.id, Outcome.ANSWERED, f"{verb.lower()} {names}", services.policy_version)
    await debts.update(tx, [by.id], closing=True)
    askers = [by, *unstarted, *(await triggers.by_ids(tx, set().union(*owed.values()))).values()]
    for key in dict.fromkeys(asker.reply_key for asker in askers):
        here = [asker for asker in askers if asker.reply_key == key]
        place, pays = here[0], [asker.id for asker in here]
        theirs = [ticket for ticket in done if place is by or not owed[ticket.id].isdisjoint(pays)]
        known = [ticket for ticket in theirs if services.policy.reads(place.audience, ticket.audience)]
        titles = ", ".join(f"“{t.title}”{f' ({t.pull_url})' if t.pull_url else ''}" for t in known) or "my work here"
        text = f"{verb} {titles}."
        await speech.say(services, tx, place, text, audience=place.audience, fact=fact, pays=pays, mark=mark)


async def mute(services: Services, tx: Transaction, by: StoredTrigger) -> None:
    """Until the next mention there. A reaction is all the answer that this gets."""
    await threads.update(tx, by.thread_key, muted=True)
    await triggers.decide(tx, by.id, Outcome.ANSWERED, "asked for quiet", services.policy_version)
    await debts.forgive(tx, [by.id])
    await speech.show_mark(services, tx, by, Mark.DONE)


Action = Callable[[Services, Transaction, Sequence[Ticket], StoredTrigger], Awaitable[None]]
ACTIONS: dict[str, Action] = {"stop": stop, "hold": hold, "release": release}
