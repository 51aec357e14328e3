"""The `read` tool: each kind of object in full, page by page, with the ids that lead on from it."""

from itertools import pairwise

from pydantic import BaseModel, Field

from engine.agent import notes
from engine.agent.cards import NEIGHBOUR, Cards, day_of, page, parse_id, quoted
from engine.domain import overrides
from engine.domain.agents import ticket_of, worker_of
from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.policy import MODES
from engine.domain.source import Event, SenderKind
from engine.domain.wording import one_line, pull_links
from engine.domain.work import ApprovalKind, Mandate, Ticket
from engine.memory import explanations
from engine.store import agents, entries, memories, policies, results, subscriptions, tickets, triggers
from engine.store.database import Reader
from engine.tickets import amendments

_THREAD_PAGE, _LIST_PAGE = 15, 30
_PULL_MESSAGES, _REVIEW_CHARACTERS, _DESCRIPTION_CHARACTERS = 500, 1500, 2500
_POLICY_VERSIONS = 6


class Read(BaseModel):
    """Read anything by its id: a message, with why you did or did not act on it (m12), its thread (th3), a ticket with
    its diff (t5), its pull request with the reviews (p5), a long output (o7). Also: tickets, memories, policy."""

    id: str
    offset: int = Field(default=0, ge=0, description="Where to read on, as given where something was cut")


def _more(name: str, what: str, offset: int, is_needed: bool) -> list[str]:
    return [f'[{what}: read(id="{name}", offset={offset})]'] if is_needed else []


class Reading:
    def __init__(self, cards: Cards) -> None:
        self._cards = cards

    async def read(self, arguments: Read) -> str:
        name, offset = arguments.id.strip("[] ").lower(), min(arguments.offset, 2**30)
        lists = {"tickets": self._tickets, "memories": self._memories, "policy": self._policy}
        objects = {
            "m": self._message,
            "th": self._thread,
            "t": self._ticket,
            "p": self._pull,
            "w": self._steps,
            "e": self._step,
            "f": self._memory,
            "a": self._approval,
            "o": self._output,
        }
        async with self._cards.services.database.read() as reader:
            if name in lists:
                card = await lists[name](reader, offset)
            else:
                kind, number = parse_id(name)
                card = await objects[kind](reader, number, offset)
        if card is None:
            raise Refused(f"there is no {name} that this conversation may read.")
        return card or f"{name} has nothing{' more' if offset else ''}."

    def _page(self, text: str, name: str, offset: int) -> str:
        return page(text, name, offset, self._cards.page_size)

    async def _message(self, reader: Reader, number: int, offset: int) -> str | None:
        cards = self._cards
        if not (trigger := await triggers.visible(reader, cards.viewer, number)):
            return None
        size = cards.page_size * 4 // 5
        card = cards.card(trigger, size, offset) if offset else await cards.with_links(reader, trigger, size)
        if ticket := await explanations.ticket_of(reader, cards.viewer, trigger):
            cards.note(f"t{ticket.id}", ticket.audience)
        cards.pull_links |= pull_links(trigger.url)
        link = f"\nLink: {trigger.url}" if trigger.url else ""
        return f"{card}{link}\nDecision: {explanations.explain(trigger, ticket)}"

    async def _thread(self, reader: Reader, number: int, offset: int) -> str | None:
        cards = self._cards
        if not (found := await triggers.in_thread(reader, cards.viewer, number, _THREAD_PAGE + 1, offset)):
            return None
        earlier = _more(f"th{number}", "earlier messages", offset + _THREAD_PAGE, len(found) > _THREAD_PAGE)
        subscribers = [] if offset else await subscriptions.of_thread(reader, found[0].thread_key)
        owners = [one.ticket for one in subscribers if one.owning and cards.viewer.reads(one.ticket.audience)]
        said = [cards.neighbour(trigger, NEIGHBOUR) for trigger in found[-_THREAD_PAGE:]]
        return "\n".join([*earlier, *said, *(f"Ticket: {cards.ticket(ticket)}" for ticket in owners[:5])])

    async def _ticket(self, reader: Reader, number: int, offset: int) -> str | None:
        cards = self._cards
        if not (ticket := await tickets.visible(reader, cards.viewer, number)):
            return None
        granted = await tickets.all_mandates(reader, number)
        parts = [cards.ticket(ticket), f"Last active on {day_of(ticket.updated_at)}."]
        for mandate in {mandate.trigger_id: mandate for mandate in (granted[-1], granted[0])}.values():
            parts += await self._origin(reader, mandate)
        if ticket.pull_number:
            parts.append(f"Its pull request, with the reviews: p{number}")
        parts.append("Its threads: " + ", ".join(f"th{i}" for i in await subscriptions.threads_of(reader, number)))
        parts += [f"Its Worker's steps: w{number}"] * self._is_open(ticket)
        for approval in await results.open_approvals(reader, number):
            parts += [f"It waits for the Approval a{approval.id}"] * (approval.kind is not ApprovalKind.PASS)
        if ticket.status:
            parts.append(f"Latest, in full:\n{quoted(ticket.status)}")
        if self._is_open(ticket) and (save := await results.save(reader, number)) and save.diff:
            parts.append(f"Its change so far:\n{save.diff}")
        return self._page("\n".join(parts), f"t{number}", offset)

    async def _origin(self, reader: Reader, mandate: Mandate) -> list[str]:
        if not (origin := await triggers.visible(reader, self._cards.viewer, mandate.trigger_id)):
            return []
        self._cards.note(f"m{origin.id}", origin.audience)
        how = f"Taken up unasked, by the rule {mandate.rule}, from" if mandate.is_silent else "Requested in"
        return [f"{how} m{origin.id}, on {day_of(origin.sent_at)}:\n{quoted(mandate.words[:1000])}"]

    async def _pull(self, reader: Reader, number: int, offset: int) -> str | None:
        cards = self._cards
        if not (ticket := await tickets.visible(reader, cards.viewer, number)) or not ticket.pull_number:
            return None
        parts = [cards.ticket(ticket)]
        if pull := await results.published(reader, ticket):
            parts.append(quoted(f"{pull.title}\n{pull.body[:_DESCRIPTION_CHARACTERS]}"))
        thread_id = await subscriptions.thread_of_pull(reader, ticket) or 0
        said = await triggers.in_thread(reader, cards.viewer, thread_id, _PULL_MESSAGES)
        reviews = [trigger for trigger in said if trigger.event in (Event.REVIEW, Event.APPROVED)]
        comments = [one for one in said if one.event is Event.COMMENT and one.sender_kind is not SenderKind.SELF]
        for heading, found in (("Reviews", reviews), ("Comments", comments)):
            parts += [
                f"{heading}:{'' if found else ' none'}",
                *(cards.neighbour(one, _REVIEW_CHARACTERS) for one in found),
            ]
        parts += [f"All of it in order, with checks and your replies: th{thread_id}"] * bool(said)
        return self._page("\n".join(parts), f"p{number}", offset)

    def _is_open(self, ticket: Ticket) -> bool:
        """What a Worker has seen on a person's computer stays with it, but for what it reports."""
        return not ticket.owner or ticket.id == self._cards.ticket_id

    async def _may_read_steps(self, reader: Reader, ticket_id: int) -> bool:
        ticket = await tickets.visible(reader, self._cards.viewer, ticket_id)
        if not ticket or not self._is_open(ticket):
            return False
        self._cards.note(f"w{ticket_id}", ticket.audience)
        return True

    async def _steps(self, reader: Reader, number: int, offset: int) -> str | None:
        if not await self._may_read_steps(reader, number):
            return None
        found = list((await entries.newest(reader, worker_of(number), _LIST_PAGE + 1, offset)).items())
        lines = [f"[e{entry_id}]\n{quoted(one_line(notes.retold(one)))}" for entry_id, one in found[-_LIST_PAGE:]]
        return "\n".join(_more(f"w{number}", "earlier steps", offset + _LIST_PAGE, len(found) > _LIST_PAGE) + lines)

    async def _step(self, reader: Reader, number: int, offset: int) -> str | None:
        key, message = await entries.get(reader, number) or ("", None)
        if not message or not (ticket_id := ticket_of(key)) or not await self._may_read_steps(reader, ticket_id):
            return None
        return self._page(quoted(notes.retold(message)), f"e{number}", offset)

    async def _memory(self, reader: Reader, number: int, _: int) -> str | None:
        memory = await memories.visible(reader, self._cards.viewer, number)
        return self._cards.fact(memory) if memory else None

    async def _approval(self, reader: Reader, number: int, offset: int) -> str | None:
        approval = await results.approval(reader, number)
        # A message that waits to be passed on is not yet the Ticket's.
        if not approval or not approval.ticket_id or approval.kind is ApprovalKind.PASS:
            return None
        if not (ticket := await tickets.visible(reader, self._cards.viewer, approval.ticket_id)) or not self._is_open(
            ticket
        ):
            return None
        words = quoted(f"{approval.question}\n{approval.content}")
        return self._page(
            f"[a{number}] {approval.state}, for {self._cards.ticket(ticket)}\n{words}", f"a{number}", offset
        )

    async def _output(self, reader: Reader, number: int, offset: int) -> str | None:
        # One that belongs to no entry would be out of an erasure's reach.
        made_in = await entries.first_showing(reader, [f"{entries.MADE}o{number}"])
        if not made_in or (text := await agents.output(reader, self._cards.viewer, number)) is None:
            return None
        if (ticket_id := ticket_of(made_in[0])) and not self._is_open(await tickets.get(reader, ticket_id)):
            return None
        self._cards.note(f"o{number}", self._cards.viewer)
        return self._page(text, f"o{number}", offset) or f"o{number} has only {len(text)} characters."

    async def _tickets(self, reader: Reader, offset: int) -> str | None:
        found = await tickets.listing(reader, self._cards.viewer, _LIST_PAGE + 1, offset)
        lines = [f"{day_of(ticket.updated_at)} {self._cards.ticket(ticket)}" for ticket in found[:_LIST_PAGE]]
        return "\n".join(lines + _more("tickets", "older ones", offset + _LIST_PAGE, len(found) > _LIST_PAGE))

    async def _memories(self, reader: Reader, offset: int) -> str | None:
        found = await memories.newest(reader, self._cards.viewer, _THREAD_PAGE + 1, offset)
        lines = [*map(self._cards.fact, found[:_THREAD_PAGE])]
        return "\n".join(lines + _more("memories", "older ones", offset + _THREAD_PAGE, len(found) > _THREAD_PAGE))

    async def _policy(self, reader: Reader, offset: int) -> str | None:
        if not self._cards.viewer.reads(TEAM):
            return None
        self._cards.note("policy", TEAM)
        versions = await policies.history(reader, _POLICY_VERSIONS)
        lines = [f"The Policy, version {versions[0].id}:", amendments.described(self._cards.services, versions[0])]
        lines += [
            "A channel that is not named has the general values.",
            *(f"{mode}: {what}." for mode, what in MODES.items()),
        ]
        for newer, older in pairwise(versions):
            changes = "; ".join(overrides.diff(older.content, newer.content)) or "no change"
            lines.append(
                f"Version {newer.id}, {day_of(newer.created_at)}, from {newer.author}: {one_line(changes, 400)}"
            )
        return self._page("\n".join(lines), "policy", offset)
