"""Looking after a pull request: what each fact about it leads to."""

from engine.domain.agents import worker_of
from engine.domain.policy import Strength
from engine.domain.source import Event, Mark
from engine.domain.wording import counted, one_line
from engine.domain.work import LISTENING, PULL_ENDED, RUNNABLE, Priority, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, results, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import ci, inboxes, life, mandates, speech, stages, withheld


async def on_event(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> str:
    """Returns what was done, for the Decision."""
    if trigger.event in (Event.MERGED, Event.CLOSED):
        await pull_ended(services, tx, ticket, Stage(trigger.event))
        return "its pull request has ended"
    if trigger.event is Event.REOPENED and ticket.stage is Stage.CLOSED:
        stage = Stage.HELD if ticket.halted_by else Stage.NEEDS_REVIEW
        await stages.move(services, tx, ticket.id, stage)
        return "its pull request is open again"
    if ticket.stage in PULL_ENDED:
        return f"its pull request is {ticket.stage}"
    ours = await results.submitted_heads(tx, ticket.id)
    is_ours = trigger.details.commit in ours
    if is_ours and (trigger.event is Event.PUSH or trigger.details.commit not in (ticket.tip, ours[0])):
        return "Hushfix's own push, or about a commit that it has replaced"
    if not is_ours or ticket.stage not in LISTENING:
        # It comes only once, and the Worker needs it if someone asks later.
        await inboxes.add_context(tx, ticket, trigger.id)
        return f"the Ticket is {ticket.stage}" if is_ours else "about a person's commit, which is not repaired unasked"
    if trigger.details.failed_before:
        text = f"The check “{one_line(trigger.details.check, 80)}” fails on the base branch too, so I leave it alone."
        once = ci.left_alone(ticket, trigger.details.check)
        await speech.say(services, tx, trigger, text, once=once, ticket_id=ticket.id)
        return "it fails on the base too"
    if ticket.folder and (ticket.stage in RUNNABLE or ticket.awaits_machine):
        await inboxes.add_context(tx, ticket, trigger.id)
        text = "I am at work on a person's computer, so I leave this alone. They can ask me to repair it."
        await speech.say(services, tx, trigger, text, once=f"away:t{ticket.id}:{ticket.tip}", ticket_id=ticket.id)
        return "its Worker is on a person's computer, where nothing is done unasked"
    return await _repair(services, tx, ticket, trigger)


async def _repair(services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger) -> str:
    tried = await tickets.repaired_heads(tx, ticket.id, trigger.event)
    if trigger.details.commit in tried:
        if ticket.stage in RUNNABLE:
            await agents.put(tx, worker_of(ticket.id), trigger_id=trigger.id)
            await inboxes.wake(services, tx, ticket.id, Priority.UNASKED)
        return "this commit has had its attempt"
    if trigger.event is Event.CHECK_FAILED and len(tried) >= services.limits.ci_repairs:
        await _give_up_on_ci(services, tx, ticket, trigger, len(tried))
        return "the repairs are used up"
    await tickets.add_repair(tx, ticket.id, trigger.event, trigger.details.commit)
    if trigger.event is Event.CONFLICT:
        await tickets.update(tx, ticket.id, must_merge_base=True)
    if ticket.stage in RUNNABLE:  # Whoever it is working for still gets the result.
        await agents.put(tx, worker_of(ticket.id), trigger_id=trigger.id)
    else:
        await inboxes.add_task(tx, ticket, trigger)
        await _restore_silence(services, tx, ticket)
    is_silent = (await tickets.mandate(tx, ticket.id)).is_silent
    await inboxes.wake(services, tx, ticket.id, Priority.UNASKED if is_silent else Priority.REQUEST)
    return "to be repaired"


async def _restore_silence(services: Services, tx: Transaction, ticket: Ticket) -> None:
    """A review of a silent fix asks for one change. It does not lift the bar for those that nobody asks for."""
    granted = await tickets.all_mandates(tx, ticket.id)
    if (
        not granted[0].is_silent
        and await mandates.began_unasked(tx, ticket)
        and not await debts.open_for(tx, ticket.id)
    ):
        await mandates.grant(services, tx, ticket, await triggers.get(tx, granted[-1].trigger_id), Strength.INFERRED)
        notice = "Nobody has asked for this repair, so the limits of unasked work apply again."
        await inboxes.add_context(tx, ticket, notice=notice)


async def _give_up_on_ci(
    services: Services, tx: Transaction, ticket: Ticket, failure: StoredTrigger, rounds: int
) -> None:
    mandate, origin = await mandates.at_home(tx, ticket)
    place = origin if not mandate.is_silent and services.is_chat(origin.key) else failure
    check, repairs = f"“{one_line(failure.details.check, 80)}”", counted(rounds, "repair")
    advice = "so I have stopped trying. Please have a look, or tell me what to try"
    await ci.end_without_green(services, tx, ticket, f"{check} still fails after {repairs}, {advice}")
    if not (await withheld.news(tx, ticket.id)).is_given_up:
        text, once = f"{check} still fails on {ticket.pull_url} after {repairs}, {advice}.", f"ci-repairs:t{ticket.id}"
        await speech.say(services, tx, place, text, audience=place.audience, once=once, ticket_id=ticket.id)


async def pull_ended(services: Services, tx: Transaction, ticket: Ticket, stage: Stage) -> None:
    if ticket.stage in (stage, Stage.MERGED):
        return
    await life.cut_short(services, tx, ticket.id, stage, must_merge_base=False, awaits_ci=None)
    if stage is Stage.MERGED:
        await tickets.update(tx, ticket.id, workspace=None)
    for request in await debts.requests_of(tx, ticket.id):
        if request.id < ticket.halted_by:  # A person took it over.
            await debts.forgive(tx, [request.id])
            await speech.show_mark(services, tx, request, Mark.DONE if stage is Stage.MERGED else Mark.FAILED)
    if stage is Stage.MERGED:
        await ci.merged_meanwhile(services, tx, ticket)
    await inboxes.return_unread(services, tx, ticket.id)
    for request in await debts.requests_of(tx, ticket.id):
        await agents.remove_trigger(tx, request.id, [worker_of(ticket.id)])
        if stage is Stage.MERGED or not request.is_request:
            await inboxes.back_to_gate(services, tx, request)
        else:
            text = f"{ticket.pull_url} was closed, so I have not done this. Ask again if you want a new pull request."
            await speech.say(
                services, tx, request, text, audience=request.audience, pays=[request.id], mark=Mark.FAILED
            )
