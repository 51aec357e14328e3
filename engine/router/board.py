"""What the Router holds at all times: the Tickets, what is owed, open questions, and facts about the team.

The store is its memory. Each batch is told only how that differs from what the Transcript shows already.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from engine.agent.cards import Cards, fact_card, quoted, sender_of, ticket_line
from engine.domain.audience import Audience
from engine.domain.model import Message
from engine.domain.wording import one_line
from engine.domain.work import Ticket
from engine.memory import facts
from engine.router.items import OpenItem
from engine.store import debts, memories, subscriptions, tickets, triggers
from engine.store.database import Reader

_LIVE, _ENDED = 25, 8
_FACTS, _FACT_CHARACTERS = 40, 4000
# With more open than the first, each is told more briefly. Beyond the second, only ids are.
_OPEN_IN_FULL, _OPEN_WITH_WORDS = 25, 60
_WORDS, _QUESTION, _BRIEF = 160, 400, 60
# People's words cannot pass for one of these, since each of their lines starts with ">".
_ENTRY = re.compile(r"^(?:(?:(OWED|ASKED|FACT) \[(\w+)\]|\[(t\d+)\]) .*(?:\n>.*)*|No longer: (.*))", re.MULTILINE)


@dataclass(frozen=True)
class _Entry:
    text: str
    shows: str
    audience: Audience


def _held(messages: Sequence[Message]) -> dict[str, str]:
    held: dict[str, str] = {}
    for message in messages:
        for found in _ENTRY.finditer(message.text) if message.role == "user" else ():
            if found[4]:
                held = {name: text for name, text in held.items() if name not in found[4].split(", ")}
            else:
                held[found[3] or f"{found[1]} {found[2]}"] = found[0]
    return held


async def changes(
    reader: Reader, cards: Cards, own: Audience, batch: Sequence[OpenItem], told: Sequence[Message]
) -> str:
    held = _held(told)
    now = {
        f"t{ticket.id}": _Entry(ticket_line(ticket), f"t{ticket.id}", ticket.audience)
        for ticket in await _tickets(reader, cards.viewer, batch, [int(name[1:]) for name in held if name[0] == "t"])
    }
    now |= await _open(reader, own)
    for memory in reversed(facts.within(await memories.about(reader, cards.viewer, None, _FACTS), _FACT_CHARACTERS)):
        now[f"FACT f{memory.id}"] = _Entry(f"FACT {fact_card(memory)}", f"f{memory.id}", memory.audience)
    lines = []
    for name, entry in now.items():
        if held.get(name) != entry.text:
            cards.note(entry.shows, entry.audience)
            lines.append(entry.text)
    if gone := [name for name in held if name not in now]:
        lines.append(f"No longer: {', '.join(gone)}")
    if not told:
        return "\n".join(["Board:", *lines]) if lines else "Board: no tickets."
    return "\n".join(["Board, what has changed:", *lines]) if lines else ""


async def _tickets(reader: Reader, viewer: Audience, batch: Sequence[OpenItem], held: Sequence[int]) -> list[Ticket]:
    board = {ticket.id: ticket for ticket in await tickets.board(reader, viewer, _LIVE, _ENDED)}
    # However old, the Tickets of an item's own Thread are the likeliest to be meant.
    for key in {item.trigger.thread_key for item in batch if item.trigger.is_reply and not item.report}:
        near = [found.ticket for found in await subscriptions.of_thread(reader, key)][:_ENDED]
        board |= {ticket.id: ticket for ticket in near if viewer.reads(ticket.audience)}
    return [*board.values(), *await tickets.among(reader, viewer, set(held) - board.keys())]


async def _open(reader: Reader, own: Audience) -> dict[str, _Entry]:
    owed, asking = await debts.owed_in(reader, own), await tickets.asking(reader, own)
    requests = await triggers.by_ids(reader, [debt.trigger_id for debt in owed])
    is_crowded = len(owed) + len(asking) > _OPEN_IN_FULL
    words, question = (_BRIEF, 2 * _BRIEF) if is_crowded else (_WORDS, _QUESTION)
    found = {}
    for debt in owed:
        request, kind = requests[debt.trigger_id], "ASKED" if debt.question else "OWED"
        work = f"t{debt.ticket_id} has it" if debt.ticket_id else "it waits for a person"
        head = f"{kind} [m{request.id}] {sender_of(request)} in {one_line(request.channel_name, 40)}"
        said = [one_line(request.text, words), *filter(None, [one_line(debt.question or "", question)])]
        text = f"{head}; {'you asked back' if debt.question else work}:\n" + "\n".join(map(quoted, said))
        found[f"{kind} m{request.id}"] = _Entry(text, f"m{request.id}", own)
    for ticket in asking:
        text = f"ASKED [t{ticket.id}] Its Worker waits for an answer:\n{quoted(one_line(ticket.status, question))}"
        found[f"ASKED t{ticket.id}"] = _Entry(text, f"t{ticket.id}", own)
    # Questions first: nothing else would bring them up again.
    names = sorted(found, key=lambda name: not name.startswith("ASKED"))
    if rest := [name.split()[1] for name in names[_OPEN_WITH_WORDS:]]:
        found = {name: found[name] for name in names[:_OPEN_WITH_WORDS]}
        found["OWED more"] = _Entry(f"OWED [more] Also open; `read` has them: {', '.join(rest)}", "board", own)
    return found
