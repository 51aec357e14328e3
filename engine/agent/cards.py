"""Cards: how a model sees each object, with the ids that lead on from it. All within one Audience."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from textwrap import indent

from pydantic import BaseModel, Field

from engine.agent.tools import Tool
from engine.domain.audience import Audience
from engine.domain.errors import Refused
from engine.domain.policy import Strength
from engine.domain.source import SenderKind
from engine.domain.wording import one_line
from engine.domain.work import StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, results, tickets, triggers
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


def message_card(trigger: StoredTrigger, size: int, offset: int = 0) -> str:
    if trigger.sender_kind is SenderKind.SELF:
        sender = "Hushfix (you)"
    else:
        sender = one_line(trigger.sender_name, 60) + (" (a bot)" if trigger.sender_kind is SenderKind.BOT else "")
        sender += " (may not request work)" if trigger.strength is Strength.NOT_ADMITTED else ""
    body = quoted(trigger.text)
    if trigger.evidence:
        body += f"\nAttached or forwarded:\n{quoted(trigger.evidence)}"
    sent = datetime.fromtimestamp(trigger.sent_at, UTC)
    ticket = f", ticket t{trigger.ticket_id}" if trigger.ticket_id else ""
    place = f"{one_line(trigger.channel_name, 80)}, thread th{trigger.thread_id}{ticket}"
    return (
        f"[m{trigger.id}] {sender}, {sent:%Y-%m-%d %H:%M} UTC, in {place}\n{page(body, f'm{trigger.id}', offset, size)}"
    )


def ticket_line(ticket: Ticket) -> str:
    facts = [ticket.stage.replace("_", " "), ticket.repo, ticket.pull_url or "no pull request"]
    status = f" Latest: {one_line(ticket.status, 160)}" if ticket.status else ""
    return f"[t{ticket.id}] {ticket.title} ({', '.join(facts)}).{status}"


@dataclass(frozen=True)
class Cards:
    services: Services
    viewer: Audience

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
        earlier = await triggers.before(reader, self.viewer, trigger, limit=6 if trigger.is_reply else 3)
        # It may have waited, and been corrected or called off meanwhile.
        later = await triggers.after(reader, self.viewer, trigger, limit=6)
        place = "thread" if trigger.is_reply else "channel"
        lines = [message_card(trigger, size)]
        for heading, found in ((f"Before it in the {place}, for context", earlier), ("Since, in its thread", later)):
            if neighbours := [neighbour for neighbour in found if neighbour.id not in shown]:
                lines.append(f"  {heading}:")
            for neighbour in neighbours:
                shown.add(neighbour.id)
                # A thread's first message is often the report that the rest is about.
                is_central = found is later or (neighbour.thread_id == trigger.thread_id and not neighbour.is_reply)
                lines.append(indent(message_card(neighbour, size if is_central else _NEIGHBOUR), "    "))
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
        why = f": {one_line(trigger.reason)}" if trigger.reason else ""
        return f"{message_card(trigger, PAGE, offset)}\nDecision: {trigger.outcome.replace('_', ' ')}{why}"

    async def _thread(self, reader: Reader, number: int, offset: int) -> str | None:
        if not (found := await triggers.in_thread(reader, self.viewer, number, _THREAD_PAGE + 1, offset)):
            return None
        earlier = f'[earlier messages: read(id="th{number}", offset={offset + _THREAD_PAGE})]\n'
        cards = "\n".join(message_card(trigger, _NEIGHBOUR) for trigger in found[-_THREAD_PAGE:])
        return (earlier if len(found) > _THREAD_PAGE else "") + cards

    async def _ticket(self, reader: Reader, number: int, offset: int) -> str | None:
        if not (ticket := await tickets.visible(reader, self.viewer, number)):
            return None
        mandate = await tickets.mandate(reader, number)
        save = await results.save(reader, number)
        origin = "Taken up unasked from" if mandate.is_silent else "Requested in"
        parts = [ticket_line(ticket), f"{origin} m{mandate.trigger_id}:\n{quoted(mandate.words[:1000])}"]
        if ticket.status:
            parts.append(f"Latest, in full:\n{quoted(ticket.status)}")
        if save and save.diff:
            parts.append(f"Its change so far:\n{save.diff}")
        return page("\n".join(parts), f"t{number}", offset)

    async def _output(self, reader: Reader, number: int, offset: int) -> str | None:
        text = await agents.output(reader, self.viewer, number)
        return text and (page(text, f"o{number}", offset) or f"o{number} has only {len(text)} characters.")
