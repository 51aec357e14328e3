"""Memories: a listed person's own sentences, word for word. A model chooses them, and can add nothing."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from engine.domain.agents import worker_of
from engine.domain.errors import Refused
from engine.domain.source import Event
from engine.domain.wording import count_words, one_line, whole_sentences
from engine.domain.work import LISTENING, Memory, Stage, StoredTrigger, Ticket
from engine.services import Services
from engine.store import entries, memories, results, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import inboxes, mandates

LONGEST = 600
_PREAMBLE = (
    r"^(?:[-*•]\s+)?(?:@(?:hushfix|{handle})\b[,:]?\s*)?"
    r"(?:(?:please )?(?:remember|note)(?: that |[:,] ?)|(?:correction|that has changed): ?)?"
)
# A person writes why just before they close a pull request, or just after.
_CLOSING_SECONDS = 3600
_CLOSING_WORDS = 3


async def keep(services: Services, tx: Transaction, source: StoredTrigger, words: str, repo: str | None) -> Memory:
    """Only the Audience that could read the words is ever shown them."""
    if not source.is_by_listed_person or source.text == triggers.ERASED:
        raise Refused(f"m{source.id} is not by a listed person, and only their own words can become a memory.")
    if not services.is_chat(source.key):
        repo = source.channel
    if not (text := _sentences(services, source.text, words)):
        raise Refused(f"m{source.id} does not say that outside a quote. Copy the person's own words exactly.")
    if len(text) > LONGEST:
        raise Refused(f"a memory has at most {LONGEST} characters. Choose fewer sentences.")
    if known := await memories.same(tx, source.audience, repo, text):
        return known
    about = f"in {source.channel_name}" if source.details.pull else ""
    if source.details.pull and source.details.reply_key and source.evidence:
        about += f", o{one_line(source.evidence.splitlines()[0], 120)[1:].rstrip(':')}"
    return await memories.add(tx, audience=source.audience, repo=repo, text=text, about=about, trigger_id=source.id)


def _sentences(services: Services, text: str, words: str) -> str:
    preamble = _PREAMBLE.format(handle=re.escape(services.forge_handle))
    return re.sub(preamble, "", whole_sentences(text, words) or "", flags=re.IGNORECASE)


async def named(services: Services, reader: Reader, by: StoredTrigger, memory_id: int) -> Memory:
    """One that the sender of `by` may correct or delete."""
    memory = await memories.visible(reader, services.policy.viewer(by.audience), memory_id)
    if not memory or not mandates.has_say_over(services, by, memory.repo or ""):
        raise Refused(f"There is no memory f{memory_id} that this conversation may change.")
    return memory


async def forget(tx: Transaction, gone: Collection[Memory]) -> None:
    await memories.delete(tx, gone)
    if names := {f"f{memory.id}" for memory in gone}:
        for ticket_id in await tickets.ids_in(tx, {*LISTENING, Stage.HELD, Stage.BLOCKED}):
            if known := sorted(names & await entries.shown_in_window(tx, worker_of(ticket_id))):
                notice = f"These memories no longer hold: {', '.join(known)}."
                await inboxes.add_context(tx, await tickets.get(tx, ticket_id), notice=notice)


async def follow_edit(services: Services, tx: Transaction, trigger_id: int, text: str) -> None:
    """What a message no longer says, or says with a "not" before it, is no longer its author's word."""
    for memory in await memories.said_in(tx, [trigger_id]):
        now = _sentences(services, text, memory.text.removesuffix("…"))
        if one_line(now, LONGEST) != one_line(memory.text, LONGEST):
            await forget(tx, [memory])


async def note_why_closed(services: Services, tx: Transaction, ticket: Ticket, thread_id: int) -> None:
    """By code, since a closed pull request wakes no Worker. Its reason may arrive before the close, or after it."""
    known = await memories.of_closing(tx, ticket.id)
    if ticket.stage is not Stage.CLOSED:
        await forget(tx, known)
        return
    said = await triggers.in_thread(tx, services.policy.viewer(ticket.audience), thread_id, limit=20)
    closed_at = max((event.sent_at for event in said if event.event is Event.CLOSED), default=ticket.updated_at)
    reasons = [
        remark
        for remark in said
        if remark.is_by_listed_person
        and remark.event in (Event.COMMENT, Event.REVIEW)
        and not remark.details.reply_key
        and abs(remark.sent_at - closed_at) < _CLOSING_SECONDS
        and count_words(_sentences(services, remark.text, "")) >= _CLOSING_WORDS
    ]
    reason = min(reversed(reasons), key=lambda remark: abs(remark.sent_at - closed_at), default=None)
    if reason is None or any(memory.trigger_id == reason.id for memory in known):
        return
    await forget(tx, known)
    title = f" “{one_line(pull.title, 80)}”" if (pull := await results.published(tx, ticket)) else ""
    await memories.add(
        tx,
        audience=reason.audience,
        repo=ticket.repo,
        text=one_line(_sentences(services, reason.text, ""), LONGEST),
        about=f"as pull request #{ticket.pull_number}{title} was closed unmerged",
        trigger_id=reason.id,
        ticket_id=ticket.id,
    )


def forgotten(gone: Sequence[Memory]) -> str:
    """With the start of each, so that a wrong pick can be noticed."""
    starts = [f"“{one_line(memory.text, 60)}”" if len(gone) <= 3 else f"f{memory.id}" for memory in gone]
    return f"I have forgotten {', '.join(starts)}."


def origin(memory: Memory) -> str:
    day = f"{datetime.fromtimestamp(memory.created_at, UTC):%Y-%m-%d}"
    return ", ".join(
        filter(None, (memory.repo or "the team", f"from {one_line(memory.author, 40)}", day, memory.about))
    )


def within(found: Sequence[Memory], characters: int) -> list[Memory]:
    kept = []
    for memory in found:
        if (characters := characters - len(memory.text) - len(origin(memory))) < 0:
            break
        kept.append(memory)
    return kept
