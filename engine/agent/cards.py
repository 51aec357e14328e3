"""Cards: how a model sees each object, with the ids that lead on from it. All within one Audience."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from textwrap import indent

from engine.agent.sizes import fair_length
from engine.domain.audience import PUBLIC, Audience
from engine.domain.errors import Refused
from engine.domain.source import Event, SenderKind
from engine.domain.wording import one_line
from engine.domain.work import Memory, Stage, StoredTrigger, Ticket
from engine.memory import facts
from engine.services import Services
from engine.store import agents, entries, triggers
from engine.store.database import Reader
from engine.tickets import computers

PAGE = 10_000
NEIGHBOUR = 500
_INLINE, _LEAST_INLINE = 12_000, 400
_ID = re.compile(r"(th|[mtpwefao])([1-9][0-9]{0,8})")


def parse_id(text: str) -> tuple[str, int]:
    if not (found := _ID.fullmatch(text.strip("[] "))):
        raise Refused(f"{one_line(text, 40)!r} is no id. Ids look like m12, th3, t5, p5, f2 or o7.")
    return found[1], int(found[2])


def quoted(text: str) -> str:
    """Every line is marked, so that nobody's words can pass for a card or an instruction."""
    return "\n".join(f"> {line}" for line in text.splitlines()) or ">"


def page(text: str, name: str, offset: int = 0, size: int = PAGE) -> str:
    end = offset + size
    more = f'\n[{len(text) - end} more characters: read(id="{name}", offset={end})]' if len(text) > end else ""
    return text[offset:end] + more


def day_of(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}"


def sender_of(trigger: StoredTrigger) -> str:
    if trigger.sender_kind is SenderKind.SELF:
        return "Hushfix (you)"
    sender = one_line(trigger.sender_name, 60) + (" (a bot)" if trigger.sender_kind is SenderKind.BOT else "")
    return sender + (" (may not request work)" if trigger.is_by_stranger else "")


def _message_card(trigger: StoredTrigger, size: int, offset: int = 0) -> str:
    sender = sender_of(trigger)
    body = quoted(trigger.text)
    if trigger.evidence:
        label = "Attached or forwarded" if trigger.event in (Event.MESSAGE, Event.EDIT) else "Details"
        body += f"\n{label}:\n{quoted(trigger.evidence)}"
    sent = datetime.fromtimestamp(trigger.sent_at, UTC)
    ticket = f", ticket t{trigger.ticket_id}" if trigger.ticket_id else ""
    kind = " (a pull request)" if trigger.details.pull else ""
    sender += {Event.REVIEW: " in a review", Event.APPROVED: " in an approving review"}.get(trigger.event, "")
    place = f"{one_line(trigger.channel_name, 80)}{kind}, thread th{trigger.thread_id}{ticket}"
    return (
        f"[m{trigger.id}] {sender}, {sent:%Y-%m-%d %H:%M} UTC, in {place}\n{page(body, f'm{trigger.id}', offset, size)}"
    )


def ticket_line(ticket: Ticket) -> str:
    facts = [ticket.stage.replace("_", " "), ticket.repo, ticket.pull_url or "no pull request"]
    facts[0] += f" since m{ticket.halted_by}" if ticket.stage is Stage.HELD and ticket.halted_by else ""
    status = f" Latest: {one_line(ticket.status, 160)}" if ticket.status else ""
    return f"[t{ticket.id}] {ticket.title} ({', '.join(facts)}).{status}"


def fact_card(memory: Memory) -> str:
    return f"[f{memory.id}] About {facts.origin(memory)}, in m{memory.trigger_id}\n{quoted(memory.text)}"


@dataclass
class Seen:
    is_closed: bool = False
    """Something that is not public."""
    with_files: list[StoredTrigger] = field(default_factory=list)


class Cards:
    def __init__(self, services: Services, audience: Audience, ticket_id: int | None = None) -> None:
        self.services = services
        self.ticket_id = ticket_id
        """Of the Worker that they are for."""
        self.heard: set[str] | None = None
        """The only people whose words are shown unasked, for a Worker that has been on a person's computer."""
        self.spilled: set[str] = set()
        self._audience = audience
        self._seen = Seen()
        self._shown: set[str] = set()
        self._room = _INLINE * 3
        self.pull_links: set[str] = set()
        """Those that a Source gave for something that has been read, which a reply may therefore repeat."""

    @property
    def viewer(self) -> Audience:
        """As today's Policy has it: a grant can end while a Worker runs."""
        return self.services.policy.viewer(self._audience)

    def limit_to(self, size: int) -> None:
        """In bytes, for the result of the next call."""
        self._room = max(_LEAST_INLINE * 2, size)

    @property
    def page_size(self) -> int:
        return min(PAGE, self._room * 5 // 6)

    def note(self, subject: str, audience: Audience) -> None:
        """Everything that a model is shown passes here, so that it can be erased, and is not published unseen."""
        self._seen.is_closed |= audience != PUBLIC
        self._shown.add(subject)

    def take_seen(self) -> Seen:
        seen, self._seen = self._seen, Seen()
        return seen

    def take_shown(self) -> set[str]:
        shown, self._shown = self._shown, set()
        return shown

    def ticket(self, ticket: Ticket) -> str:
        self.note(f"t{ticket.id}", ticket.audience)
        return ticket_line(ticket)

    def fact(self, memory: Memory) -> str:
        self.note(f"f{memory.id}", memory.audience)
        return fact_card(memory)

    def card(self, trigger: StoredTrigger, size: int, offset: int = 0, with_files: bool = False) -> str:
        self.note(f"m{trigger.id}", trigger.audience)
        if with_files and trigger.details.files and trigger not in self._seen.with_files:
            self._seen.with_files.append(trigger)
        return _message_card(trigger, size, offset)

    def withheld(self, trigger: StoredTrigger, is_later: bool = False) -> str | None:
        """Strangers' words are shown unasked only as what a listed person was answering."""
        if computers.is_unheard(self.heard, trigger):
            return f"[m{trigger.id}] Not from your requester. Read it only if they refer to it."
        if trigger.is_by_stranger and trigger.is_reply and (is_later or trigger.audience == PUBLIC):
            return f"[m{trigger.id}] From someone who may not request work. Read it only if a request refers to it."
        return None

    def neighbour(self, trigger: StoredTrigger, size: int, is_later: bool = False, with_files: bool = False) -> str:
        return self.withheld(trigger, is_later) or self.card(trigger, size, with_files=with_files)

    async def with_links(self, reader: Reader, trigger: StoredTrigger, size: int) -> str:
        lines = [self.card(trigger, size, with_files=True)]
        for key in trigger.details.links:
            linked = await triggers.known(reader, key)
            if linked and self.viewer.reads(linked.audience):
                lines += ["  It links to:", indent(self.card(linked, min(size, 3000), with_files=True), "    ")]
            else:
                lines.append("  It links to a message that this conversation cannot read.")
        return "\n".join(lines)

    async def inline(self, text: str, size: int | None = None) -> str:
        """Text as it may enter a Transcript: without secrets, and if it is long, its ends and a way to the rest."""
        text = self.services.redact(text)
        size = max(_LEAST_INLINE, size or min(_INLINE, fair_length([text], self._room)))
        if len(text) <= size:
            return text
        async with self.services.database.write() as tx:
            output_id = await agents.add_output(tx, self.viewer, text)
        self._shown.add(f"{entries.MADE}o{output_id}")
        self.spilled.add(f"o{output_id}")
        start, end = size // 3, size // 2
        cut = f'[{len(text) - start - end} characters cut: read(id="o{output_id}", offset={start})]'
        return f"{text[:start]}\n{cut}\n{text[-end:]}"

    async def fit(self, parts: Sequence[str], room: int) -> list[str]:
        """All of them, the longest with cuts."""
        each = max(1, fair_length(parts, room))
        return [await self.inline(part, each) for part in parts]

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
                card = self.neighbour(neighbour, size if is_central else NEIGHBOUR, found is later, with_files=is_near)
                lines.append(indent(card, "    "))
        return "\n".join(lines)
