"""The first crossing: a message goes, word for word, to a Ticket with a wider Audience, once its author approves."""

from engine.domain.audience import Circle
from engine.domain.policy import Strength
from engine.domain.source import Details, Mark, Sender, Thread, Trigger
from engine.domain.work import ApprovalKind, Outcome, StoredTrigger, Ticket
from engine.services import Services
from engine.store import debts, triggers
from engine.store.database import Transaction
from engine.tickets import approvals, life

_READERS = {
    Circle.PUBLIC: "anyone",
    Circle.REPOSITORY: "everyone who can see its repository",
    Circle.SHARED: "the guests and outsiders in its channel",
    Circle.TEAM: "the whole team",
}


async def ask(services: Services, tx: Transaction, ticket: Ticket, request: StoredTrigger) -> None:
    reason = f"waits for its author's consent to go to t{ticket.id}"
    await triggers.decide(tx, request.id, Outcome.ANSWERED, reason, services.policy_version)
    attached = ", with what is attached to it," if request.evidence else ""
    question = approvals.Question(
        ApprovalKind.PASS,
        f"May I pass your message{attached} word for word to the work on “{ticket.title}”? "
        f"It could then be read by {_READERS[ticket.audience.circle]}.",
        # As it is now: an edit after this question is not what was approved.
        action={"trigger": request.id, "text": request.text, "evidence": request.evidence},
        pays=[request.id],
    )
    await approvals.ask(services, tx, ticket, question, [request.sender_id], [request], request.audience)


async def carry_out(
    services: Services, tx: Transaction, ticket: Ticket, request: StoredTrigger, text: str, evidence: str
) -> None:
    """The copy takes over the debt. It has a Thread of its own, so that not even the channel's name crosses."""
    key = f"{request.key}|passed:t{ticket.id}"
    files = request.details.files if evidence == request.evidence else ()
    copy = Trigger(
        key=key,
        thread=Thread(key, request.channel, "another conversation", ticket.audience),
        sender=Sender(request.sender_id, request.sender_name, request.sender_kind),
        addressed=True,
        text=text,
        evidence=evidence,
        is_reply=False,
        sent_at=request.sent_at,
        url="",
        details=Details(reply_key=request.reply_key, files=files),
    )
    copy_id = await triggers.add(tx, copy, Strength.EXPLICIT, Outcome.IN_ROUTING, "passed on", services.policy_version)
    await debts.forgive(tx, [request.id])
    await debts.add(tx, copy_id, Mark.ASKED)
    await life.attach(services, tx, ticket, await triggers.get(tx, copy_id))
