"""Cards: how a model sees each object, with the ids that lead on from it. All within one Audience."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from textwrap import indent

from pydantic import BaseModel, Field

from engine.agent.tools import Tool
from engine.domain.audience import PUBLIC, Audience
from engine.domain.errors import Refused
from engine.domain.policy import Strength
from engine.domain.source import Event, SenderKind
from engine.domain.wording import one_line
from engine.domain.work import Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, results, subscriptions, tickets, triggers
from engine.store.database import Reader

PAGE = 10_000
_INLINE = 12_000
_THREAD_PAGE = 15
_NEIGHBOUR = 500
_ID = re.compile(r"(m|th|t|o)([1-9][0-9]{0,8})")


class Read(BaseModel):
    """Read anything by its id: a message (m12), its thread (th3), a ticket with its diff (t5), or a long
    output (o7)."""

    id: str
    offset: int = Field(default=0, ge=0, description="Where to read on, as given where something was cut")


def parse_id(text: str) -> tuple[str, int]:
    if not (found := _ID.fullmatch(text.strip("[] "))):
        raise Refused(f"{one_line(text, 40)!r} is no id. Ids look like m12, th3, t5 or o7.")
    return found[1], int(found[2])


def quoted(text: str) -> str:
    """Every line is marked, so that nobody's words can pass for a card or an instruction."""
    return "\n".join(f"> {line}" for line in text.splitlines()) or ">"


def page(text: str, name: str, offset: int = 0, size: int = PAGE) -> str:
    end = offset + size
    more = f'\n[{len(text) - end} more characters: read(id="{name}", offset={end})]' if len(text) > end else ""
    return text[offset:end] + more


def _message_card(trigger: StoredTrigger, size: int, offset: int = 0) -> str:
    if trigger.sender_kind is SenderKind.SELF:
        sender = "Hushfix (you)"
    else:
        sender = one_line(trigger.sender_name, 60) + (" (a bot)" if trigger.sender_kind is SenderKind.BOT else "")
        sender += " (may not request work)" if trigger.strength is Strength.NOT_ADMITTED else ""
    body = quoted(trigger.text)
    if trigger.evidence:
        label = "Attached or forwarded" if trigger.event in (Event.MESSAGE, Event.EDIT) else "Details"
        body += f"\n{label}:\n{quoted(trigger.evidence)}"
    sent = datetime.fromtimestamp(trigger.sent_at, UTC)
    ticket = f", ticket t{trigger.ticket_id}" if trigger.ticket_id else ""
    kind = " (a pull request)" if trigger.details.pull else ""
    place = f"{one_line(trigger.channel_name, 80)}{kind}, thread th{trigger.thread_id}{ticket}"
    return (
        f"[m{trigger.id}] {sender}, {sent:%Y-%m-%d %H:%M} UTC, in {place}\n{page(body, f'm{trigger.id}', offset, size)}"
    )


def ticket_line(ticket: Ticket) -> str:
    facts = [ticket.stage.replace("_", " "), ticket.repo, ticket.pull_url or "no pull request"]
    facts[0] += f" since m{ticket.halted_by}" if ticket.stage is Stage.HELD and ticket.halted_by else ""
    status = f" Latest: {one_line(ticket.status, 160)}" if ticket.status else ""
    return f"[t{ticket.id}] {ticket.title} ({', '.join(facts)}).{status}"


@dataclass
class Seen:
    is_closed: bool = False
    """Something that is not public."""
    with_files: list[StoredTrigger] = field(default_factory=list)


class Cards:
    def __init__(self, services: Services, audience: Audience) -> None:
        self.services = services
        self.viewer = services.policy.viewer(audience)
        self._seen = Seen()

    def take_seen(self) -> Seen:
        seen, self._seen = self._seen, Seen()
        return seen

    def card(self, trigger: StoredTrigger, size: int, offset: int = 0, with_files: bool = False) -> str:
        self._seen.is_closed |= trigger.audience != PUBLIC
        if with_files and trigger.details.files and trigger not in self._seen.with_files:
            self._seen.with_files.append(trigger)
        return _message_card(trigger, size, offset)

    def neighbour(self, trigger: StoredTrigger, size: int, is_later: bool = False, with_files: bool = False) -> str:
        """Strangers' words are shown unasked only as what a listed person was answering."""
        is_stranger = trigger.strength is Strength.NOT_ADMITTED and trigger.sender_kind is not SenderKind.SELF
        if is_stranger and trigger.is_reply and (is_later or trigger.audience == PUBLIC):
            return f"[m{trigger.id}] From someone who may not request work. Read it only if a request refers to it."
        return self.card(trigger, size, with_files=with_files)

    async def with_links(self, reader: Reader, trigger: StoredTrigger, size: int) -> str:
        lines = [self.card(trigger, size, with_files=True)]
        for key in trigger.details.links:
            linked = await triggers.known(reader, key)
            if linked and self.viewer.reads(linked.audience):
                lines += ["  It links to:", indent(self.card(linked, min(size, 3000), with_files=True), "    ")]
            else:
                lines.append("  It links to a message that this conversation cannot read.")
        return "\n".join(lines)

    @property
    def read_tool(self) -> Tool[Read]:
        return Tool("read", Read, self.read)

    async def inline(self, text: str) -> str:
        """Text as it may enter a Transcript: without secrets, and if it is long, its ends and a way to the rest."""
        text = self.services.redact(text)
        if len(text) <= _INLINE:
            return text
        async with self.services.database.write() as tx:
            output_id = await agents.add_output(tx, self.viewer, text)
        start, end = _INLINE // 3, _INLINE // 2
        cut = f'[{len(text) - start - end} characters cut: read(id="o{output_id}", offset={start})]'
        return f"{text[:start]}\n{cut}\n{text[-end:]}"

    async def message(self, reader: Reader, trigger: StoredTrigger, size: int, shown: set[int]) -> str:
        """A message with what surrounds it. Neighbours in `shown` are left out, and the rest are added to it."""
        earlier = []
        if trigger.is_reply or self.services.is_chat(trigger.key):  # One issue says nothing about the next.
            earlier = await triggers.before(reader, self.viewer, trigger, limit=6 if trigger.is_reply else 3)
        # It may have waited, and been corrected or called off meanwhile.
        later = await triggers.after(reader, self.viewer, trigger, limit=6)
        place = "thread" if trigger.is_reply else "channel"
        lines = [await self.with_links(reader, trigger, size)]
        for heading, found in ((f"Before it in the {place}, for context", earlier), ("Since, in its thread", later)):
            if neighbours := [neighbour for neighbour in found if neighbour.id not in shown]:
                lines.append(f"  {heading}:")
            for neighbour in neighbours:
                shown.add(neighbour.id)
                # A thread's first message is often the report that the rest is about.
                is_central = found is later or (neighbour.thread_id == trigger.thread_id and not neighbour.is_reply)
                is_near = neighbour.thread_id == trigger.thread_id or neighbour.sender_id == trigger.sender_id
                card = self.neighbour(neighbour, size if is_central else _NEIGHBOUR, found is later, with_files=is_near)
                lines.append(indent(card, "    "))
        return "\n".join(lines)

    async def read(self, arguments: Read) -> str:
        kind, number = parse_id(arguments.id)
        read = {"m": self._message, "th": self._thread, "t": self._ticket, "o": self._output}[kind]
        async with self.services.database.read() as reader:
            card = await read(reader, number, min(arguments.offset, 2**30))
        if card is None:
            raise Refused(f"there is no {kind}{number} that this conversation may read.")
        return card

    async def _message(self, reader: Reader, number: int, offset: int) -> str | None:
        if not (trigger := await triggers.visible(reader, self.viewer, number)):
            return None
        card = self.card(trigger, PAGE, offset) if offset else await self.with_links(reader, trigger, PAGE)
        why = f": {one_line(trigger.reason)}" if trigger.reason else ""
        return f"{card}\nDecision: {trigger.outcome.replace('_', ' ')}{why}"

    async def _thread(self, reader: Reader, number: int, offset: int) -> str | None:
        if not (found := await triggers.in_thread(reader, self.viewer, number, _THREAD_PAGE + 1, offset)):
            return None
        earlier = f'[earlier messages: read(id="th{number}", offset={offset + _THREAD_PAGE})]\n'
        cards = "\n".join(self.neighbour(trigger, _NEIGHBOUR) for trigger in found[-_THREAD_PAGE:])
        return (earlier if len(found) > _THREAD_PAGE else "") + cards

    async def _ticket(self, reader: Reader, number: int, offset: int) -> str | None:
        if not (ticket := await tickets.visible(reader, self.viewer, number)):
            return None
        self._seen.is_closed |= ticket.audience != PUBLIC
        granted = await tickets.all_mandates(reader, number)
        save = await results.save(reader, number)
        parts = [ticket_line(ticket)]
        for mandate in {mandate.id: mandate for mandate in (granted[-1], granted[0])}.values():
            if await triggers.visible(reader, self.viewer, mandate.trigger_id):
                origin = "Taken up unasked from" if mandate.is_silent else "Requested in"
                parts.append(f"{origin} m{mandate.trigger_id}:\n{quoted(mandate.words[:1000])}")
        parts.append("Its threads: " + ", ".join(f"th{i}" for i in await subscriptions.threads_of(reader, number)))
        if ticket.status:
            parts.append(f"Latest, in full:\n{quoted(ticket.status)}")
        if save and save.diff:
            parts.append(f"Its change so far:\n{save.diff}")
        return page("\n".join(parts), f"t{number}", offset)

    async def _output(self, reader: Reader, number: int, offset: int) -> str | None:
        text = await agents.output(reader, self.viewer, number)
        self._seen.is_closed |= self.viewer != PUBLIC
        return text and (page(text, f"o{number}", offset) or f"o{number} has only {len(text)} characters.")
