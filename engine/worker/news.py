"""What is in a Worker's inbox, as its model is told it."""

from collections.abc import Mapping, Sequence

from engine.agent import prompts
from engine.agent.cards import PAGE, Cards, quoted
from engine.domain.agents import worker_of
from engine.domain.source import Event, SenderKind
from engine.domain.work import ApprovalState, Mandate, Outcome, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, results, tickets, triggers
from engine.store.agents import Item
from engine.store.database import Reader
from engine.tickets.computers import is_unheard

_CONTEXT_AT_ONCE = 12
_CONTEXT_CHARACTERS = 1500
_LOG_CHARACTERS = 16_000
_RECALLED = 10
_STILL_WAITING = "Your submission is still waiting. It goes ahead if you report nothing or an answer."
_FACTS = {
    Event.CHECK_FAILED: (
        "A check failed on your pull request. If your change is the cause, mend it and submit again; never weaken the "
        "check. If it is not, report that as an answer."
    ),
    Event.CONFLICT: "Your pull request conflicts with its base. Resolve the conflicts in your files, and submit again.",
    Event.EDIT: "An earlier message was edited, and now reads as below. If that alters the task, change course.",
}


async def describe(
    services: Services,
    reader: Reader,
    cards: Cards,
    ticket: Ticket,
    mandate: Mandate,
    found: Mapping[int, StoredTrigger],
    inbox: Sequence[Item],
    shown: set[int],
) -> list[str]:
    tasks = {item.trigger_id for item in inbox if item.wakes}
    context = [trigger_id for trigger_id in found if trigger_id not in tasks]
    owed = await debts.open_for(reader, ticket.id)
    shown.update(found)
    parts = [item.notice for item in inbox if item.notice]
    if skipped := context[:-_CONTEXT_AT_ONCE]:
        parts.append(f"{len(skipped)} older messages in your threads are left out here.")
    for trigger in found.values():
        if trigger.id in skipped or not cards.viewer.reads(trigger.audience) or is_unheard(cards.heard, trigger):
            continue
        if trigger.is_by_stranger and trigger.id != mandate.trigger_id:
            parts.append(f"Someone who may not request work has raised the same matter, in m{trigger.id}.")
            continue
        if trigger.id in context and trigger.outcome is not Outcome.ATTACHED:
            parts.append(f"For context; it asks nothing of you:\n{cards.card(trigger, _CONTEXT_CHARACTERS)}")
            continue
        introduction = _introduction(ticket, trigger, trigger.id in owed)
        if trigger.id == mandate.trigger_id:
            granted = _granted(services, ticket, mandate)
            introduction = f"{granted}\n{introduction}" if trigger.outcome is Outcome.DELIVERED else granted
        size = _LOG_CHARACTERS if trigger.sender_kind is SenderKind.SYSTEM else PAGE
        # A follow-up comes alone: the Worker has heard the rest of its Thread, but for what strangers said.
        is_follow_up = trigger.outcome is Outcome.DELIVERED
        card = (
            await cards.with_links(reader, trigger, size)
            if is_follow_up
            else await cards.message(reader, trigger, size, shown)
        )
        parts.append(f"{introduction}\n{card}")
    if ticket.submission_id and tasks:
        parts.append(_STILL_WAITING)
    plan = await results.newest_plan(reader, ticket.id) if ticket.has_asked and tasks else None
    if plan and plan.state is ApprovalState.OPEN:
        parts.append("Your plan is still not approved. Tell anyone who agrees that it needs the requester's Approve.")
    return parts


async def recap(reader: Reader, cards: Cards, ticket: Ticket, mandate: Mandate) -> list[str]:
    """Where the work stands, for a Worker that has lost its earlier steps. What is still unread comes as news."""
    unread = {item.trigger_id for item in await agents.items(reader, worker_of(ticket.id))}
    first, owed = (await tickets.all_mandates(reader, ticket.id))[-1], await debts.open_for(reader, ticket.id)
    headings = {
        **{
            said.id: "You have read this before:"
            for said in await triggers.given_to(reader, cards.viewer, ticket.id, _RECALLED)
        },
        first.trigger_id: "This began the ticket:",
        **dict.fromkeys(filter(None, [ticket.last_heard]), "This is the latest that you were given:"),
        **dict.fromkeys(owed, "This still waits for your result:"),
    }
    headings[mandate.trigger_id] = _granted(cards.services, ticket, mandate)
    parts = []
    for trigger in (await triggers.by_ids(reader, headings.keys() - unread)).values():
        is_task = trigger.id in (mandate.trigger_id, first.trigger_id, *owed)
        if not cards.viewer.reads(trigger.audience) or (trigger.text == triggers.ERASED and not is_task):
            continue
        if trigger.id == first.trigger_id:
            card = await cards.message(reader, trigger, PAGE, set(headings) | {*filter(None, unread)})
        else:
            card = cards.card(trigger, PAGE if is_task else _CONTEXT_CHARACTERS)
        parts.append(f"{headings[trigger.id]}\n{card}")
    if ticket.has_asked:
        parts.append(f"You have asked this, and it is still open:\n{quoted(ticket.status)}")
    elif (plan := await results.newest_plan(reader, ticket.id)) and plan.state is ApprovalState.APPROVED:
        parts.append(f"This plan of yours was approved:\n{quoted(plan.content or plan.question)}")
    if pull := await results.published(reader, ticket):
        parts.append(f"Your pull request, “{pull.title}”, is p{ticket.id}.")
    return parts + [_STILL_WAITING] * bool(ticket.submission_id)


def _granted(services: Services, ticket: Ticket, mandate: Mandate) -> str:
    lines = services.limits.silent_lines
    return prompts.render(__file__, "mandate.md", silent=mandate.is_silent, lines=lines, pull_url=ticket.pull_url)


def _introduction(ticket: Ticket, trigger: StoredTrigger, is_owed: bool) -> str:
    if trigger.event in _FACTS:
        return _FACTS[trigger.event]
    if trigger.event is Event.REVIEW and is_owed:
        if trigger.details.reply_key:
            return "A comment on a line. Answer it in `replies` when you submit, or with `answer`:"
        return "A review that asks for changes. Your summary or report answers it:"
    if is_owed:
        return "A new request, which you have to act on, `answer` or `hand_back`:"
    if ticket.has_asked and trigger.outcome is Outcome.DELIVERED:
        return "A new message. If it is what you were waiting for, go on; if not, report nothing:"
    if trigger.outcome is Outcome.ATTACHED:
        return "Someone else has raised the same matter:"
    return (
        "A new message. Act on it or `answer` it if it is meant for you; leave it if people are talking to each other:"
    )
