"""Where a deleted message lives on in Hushfix's own words: a Ticket's title and status, a question, a confirmation."""

import re
from collections.abc import Collection, Sequence

from engine.domain.source import SenderKind
from engine.domain.terms import telling
from engine.domain.wording import one_line
from engine.domain.work import StoredTrigger, Ticket
from engine.store import debts, results, subscriptions, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.store.search import index

_UNTITLED = "Work whose request was deleted"
_NO_STATUS = "Its last word is gone, because it drew on a deleted message."
_NEWEST = 10
_QUOTE = re.compile("“([^”…]{12,})…?”")


async def remove(tx: Transaction, gone: Sequence[StoredTrigger], readers: Collection[int]) -> set[int]:
    """`gone` is a message with its copies, as they were. Returns the Tickets whose titles have changed."""
    words = telling("\n".join(f"{trigger.text}\n{trigger.evidence}" for trigger in gone))
    near = set(readers)
    for trigger in gone:
        near |= {ticket.id for ticket in await tickets.granted_by(tx, trigger.id)}
        # Their Workers may not have begun.
        near |= {found.ticket.id for found in (await subscriptions.of_thread(tx, trigger.thread_key))[:_NEWEST]}
    for debt in await debts.owed_in(tx, gone[0].audience):
        if repeated := words & telling(debt.question or ""):
            request = await triggers.get(tx, debt.trigger_id)
            if request.thread_id == gone[0].thread_id and repeated - telling(request.text):
                await debts.update(tx, [request.id], question=triggers.ERASED)
    return {number for number in near if await _rewrite(tx, await tickets.get(tx, number), gone, words, readers)}


async def _rewrite(
    tx: Transaction, ticket: Ticket, gone: Sequence[StoredTrigger], words: set[str], readers: Collection[int]
) -> bool:
    """A text counts as a retelling if it has a word of the message that the Ticket's own request lacks."""
    granted = await tickets.all_mandates(tx, ticket.id)
    first, pull = granted[-1], await results.published(tx, ticket)
    is_origin = any(trigger.id == first.trigger_id for trigger in gone)
    borrowed, values = words - telling(first.words), {}
    if is_origin or (any(trigger.id < first.trigger_id for trigger in gone) and borrowed & telling(ticket.title)):
        values["title"] = pull.title if pull else _UNTITLED if is_origin else one_line(first.words, 100)
    if ticket.id in readers and not pull and borrowed & telling(ticket.status):
        values["status"] = _NO_STATUS
    if values or any(mandate.words == triggers.ERASED for mandate in granted):
        await tickets.update(tx, ticket.id, updated_at=ticket.updated_at, **values)
        await index.remove(tx, ticket_ids=[ticket.id])
    return values.get("title", ticket.title) != ticket.title


async def confirmations(reader: Reader, gone: StoredTrigger) -> list[StoredTrigger]:
    """Code quotes a memory when it confirms it, so that post would keep the words every time."""
    if gone.sender_kind is SenderKind.SELF:
        return []
    words = " ".join(gone.text.split())
    own = [
        post
        for post in await triggers.in_thread(reader, gone.audience, gone.thread_id, limit=200)
        if post.sender_kind is SenderKind.SELF
    ]
    return [post for post in own if any(quote in words for quote in _QUOTE.findall(post.text))]
