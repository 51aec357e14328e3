"""Which Tickets hear which Threads."""

import sqlalchemy as sa

from engine.domain.work import Subscriber, Ticket
from engine.store.database import Reader, Transaction
from engine.store.tables import subscriptions, threads, tickets

_KEY = sa.bindparam("key", type_=sa.Text)
_OF_THREAD = (
    sa.select(tickets)
    .select_from(tickets.join(subscriptions).join(threads))
    .where((threads.c.key == _KEY) | (threads.c.mirror == _KEY))
    .add_columns(subscriptions.c.owning)
    .order_by(tickets.c.updated_at.desc())
)


async def add(tx: Transaction, ticket_id: int, thread_id: int, owning: bool = True) -> None:
    """Following a Thread for context never takes its ownership away."""
    row = tx.upsert(subscriptions).values(ticket_id=ticket_id, thread_id=thread_id, owning=owning)
    keys = ["ticket_id", "thread_id"]
    await tx.execute(
        row.on_conflict_do_update(index_elements=keys, set_={"owning": True})
        if owning
        else row.on_conflict_do_nothing()
    )


async def remove(tx: Transaction, ticket_id: int, thread_id: int) -> None:
    this = subscriptions.c.ticket_id == ticket_id, subscriptions.c.thread_id == thread_id
    await tx.execute(subscriptions.delete().where(*this))


async def of_thread(reader: Reader, thread_key: str) -> list[Subscriber]:
    """The most recently active first."""
    found: dict[int, Subscriber] = {}
    for row in (await reader.connection.execute(_OF_THREAD, {"key": thread_key})).mappings():
        if row["owning"] or row["id"] not in found:
            found[row["id"]] = Subscriber(Ticket(*(row[name] for name in Ticket.__slots__)), row["owning"])
    return list(found.values())


async def threads_of(reader: Reader, ticket_id: int, only_owned: bool = False) -> list[int]:
    query = sa.select(subscriptions.c.thread_id).where(subscriptions.c.ticket_id == ticket_id)
    query = query.where(subscriptions.c.owning) if only_owned else query
    return await reader.values(query.order_by(subscriptions.c.thread_id))


async def thread_of_pull(reader: Reader, ticket: Ticket) -> int | None:
    its_own = subscriptions.c.ticket_id == ticket.id, threads.c.channel_name == f"{ticket.repo}#{ticket.pull_number}"
    found: int | None = await reader.value(sa.select(threads.c.id).join(subscriptions).where(*its_own))
    return found


async def neighbours(reader: Reader, ticket_id: int) -> list[Ticket]:
    """The other Tickets that share a Thread with it."""
    shared = sa.select(subscriptions.c.thread_id).where(subscriptions.c.ticket_id == ticket_id)
    others = sa.select(subscriptions.c.ticket_id).where(subscriptions.c.thread_id.in_(shared))
    return await reader.records(Ticket, sa.select(tickets).where(tickets.c.id.in_(others), tickets.c.id != ticket_id))
