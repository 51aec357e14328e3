"""Why Hushfix did or did not act on a message, from its Decision alone."""

from engine.domain.audience import Audience
from engine.domain.wording import one_line
from engine.domain.work import WITH_A_WORKER, Outcome, StoredTrigger, Ticket
from engine.store import tickets
from engine.store.database import Reader

_WHAT_HAPPENED = {
    Outcome.CONTEXT: "I did not act on it: {reason}.",
    Outcome.FETCHED: "I did not hear it when it was sent, and only read it later from history.",
    Outcome.IN_TRIAGE: "I have not judged it yet.",
    Outcome.IN_ROUTING: "I am about to deal with it.",
    Outcome.IGNORED: "I looked at it, and left it alone: {reason}.",
    Outcome.WOULD_ACCEPT: "I only noted it, because the mode there was observe. Mention me if you want it done.",
    Outcome.ACCEPTED: "I took it up.",
    Outcome.ATTACHED: "I added it to work on the same matter.",
    Outcome.DELIVERED: "It went straight to the work in its thread.",
    Outcome.ANSWERED: "I dealt with it at once ({reason}).",
    Outcome.FAILED: "I could not handle it ({reason}).",
}


async def ticket_of(reader: Reader, viewer: Audience, trigger: StoredTrigger) -> Ticket | None:
    is_taken = trigger.ticket_id and trigger.outcome in WITH_A_WORKER
    return await tickets.visible(reader, viewer, trigger.ticket_id or 0) if is_taken else None


def explain(trigger: StoredTrigger, ticket: Ticket | None) -> str:
    parts = []
    if trigger.is_request:
        parts.append("It was a request to me.")
    elif trigger.rule:
        parts.append(f"Nobody asked, but it matched the rule {trigger.rule}.")
    reason = one_line(trigger.reason).rstrip(".") or "no reason was given"
    parts.append(_WHAT_HAPPENED[trigger.outcome].format(reason=reason))
    if ticket:
        stage = ticket.stage.replace("_", " ")
        parts += [f"That work, “{ticket.title}”, is now: {stage}.", one_line(ticket.status, 280), ticket.pull_url or ""]
    return " ".join(filter(None, [*parts, f"(Policy version {trigger.policy_version})"]))
