"""What the service's own store says. The demo shows nothing behind the scenes that does not come from here."""

import json
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from engine.domain.agents import WORKER, worker_of
from engine.domain.wording import one_line
from engine.domain.work import RUNNABLE, StoredTrigger, Ticket
from engine.store import effects, tables, tickets, triggers
from engine.store.database import Database, Reader
from engine.tickets.approvals import EXPIRE

_MAX_TICKETS = 1000
_FAILURES_WHEN_STUCK = 4
_SUBJECTS = ("command", "path", "commit", "title", "outcome", "message", "job", "id")


@dataclass(frozen=True)
class Step:
    """One tool call in a Worker's Transcript."""

    ticket_id: int
    text: str


class Records:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_entry = 0
        self._calm_reads = 0
        self.decisions: dict[str, StoredTrigger] = {}
        self.tickets: list[Ticket] = []
        self.steps: list[Step] = []
        self.is_stuck = False
        """Whether something, usually the model, keeps failing and is being tried again."""

    @property
    def is_idle(self) -> bool:
        # Twice, so that no work slips from one table to another between the queries.
        return self._calm_reads >= 2

    def expect_work(self) -> None:
        self._calm_reads = 0

    def ticket(self, ticket_id: int | None) -> Ticket | None:
        return next((ticket for ticket in self.tickets if ticket.id == ticket_id), None)

    async def refresh(self, trigger_keys: list[str]) -> None:
        async with self._database.read() as reader:
            unread = await reader.values(sa.select(tables.inbox.c.id).where(~tables.inbox.c.agent.startswith(WORKER)))
            self.tickets = sorted(await tickets.newest(reader, _MAX_TICKETS), key=lambda ticket: ticket.id)
            unsent = [effect for effect in await effects.heads(reader) if effect.kind != EXPIRE]
            self.decisions = {key: found for key in trigger_keys if (found := await triggers.known(reader, key))}
            await self._read_steps(reader)
            failures = [effect.attempts for effect in unsent]
            failures += await reader.values(sa.select(tables.inbox.c.failures))
            at_work = [worker_of(ticket.id) for ticket in self.tickets if ticket.stage in RUNNABLE]
            failures += await reader.values(sa.select(tables.agents.c.failures).where(tables.agents.c.key.in_(at_work)))
        self.is_stuck = max(failures, default=0) >= _FAILURES_WHEN_STUCK
        self._calm_reads = 0 if unread or at_work or unsent else self._calm_reads + 1

    async def _read_steps(self, reader: Reader) -> None:
        entries = tables.entries
        new = sa.select(entries).where(entries.c.id > self._last_entry, entries.c.agent.startswith(WORKER))
        for entry in await reader.connection.execute(new.order_by(entries.c.id)):
            self._last_entry = entry.id
            ticket_id = int(entry.agent.partition(":")[2])
            self.steps += [Step(ticket_id, _gist(call["name"], call["arguments"])) for call in entry.message["calls"]]


def _gist(tool: str, arguments: str) -> str:
    subject = ""
    # The arguments are as a model wrote them.
    with suppress(ValueError, AttributeError):
        given = json.loads(arguments)
        subject = next((str(given[name]) for name in _SUBJECTS if given.get(name)), "")
    return one_line(f"{tool} {subject}", 160)
