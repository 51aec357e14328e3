"""Everything that Hushfix says goes through here, into the outbox."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import structlog

from engine.domain.audience import Audience
from engine.domain.markdown import inert
from engine.domain.source import Mark, SenderKind
from engine.domain.wording import MAX_WORDS, count_words, line_note, one_line, shorten
from engine.domain.work import StoredTrigger
from engine.services import Services
from engine.store import debts, notices
from engine.store.database import Transaction
from engine.store.effects import Effect

log = structlog.get_logger()

POST, ATTACH, REVISE, MARK = "post", "attach", "revise", "mark"

Place = StoredTrigger | str
"""What is being answered, or just a Thread's key."""


def words_left_beside(fact: str) -> int:
    return MAX_WORDS - count_words(fact)


def address(place: Place, audience: Audience | None) -> tuple[str, dict[str, Any]]:
    """A lane, and what is needed to check at the last moment that its readers may read `audience`."""
    envelope = {"audience": str(audience)} if audience else {}
    if isinstance(place, str):
        return place, envelope
    person = {"person": place.sender_id, "url": place.url} if place.sender_kind is SenderKind.MEMBER else {}
    return place.reply_key, envelope | person


async def say(
    services: Services,
    tx: Transaction,
    place: Place,
    text: str,
    *,
    audience: Audience | None = None,
    fact: str = "",
    details: str = "",
    files: Sequence[int] = (),
    notes: Sequence[Mapping[str, Any]] = (),
    commit: str = "",
    pays: Sequence[int] = (),
    mark: Mark = Mark.DONE,
    once: str | None = None,
    ticket_id: int | None = None,
    needs_standing: bool = False,
) -> None:
    """Post `text` and then `fact`. In chat, what does not fit the limit, or `details`, follows as a file.

    `audience` is the one that the words come from. Only code's own may come from none.
    """
    lane, envelope = address(place, audience)
    envelope |= {"needs_standing": True} if needs_standing else {}
    text = services.redact(text).strip()
    payload: dict[str, Any] = {**envelope, "pays": list(pays), "mark": mark}
    whole = []
    if services.is_chat(lane):
        shown = shorten(text, words_left_beside(fact))
        whole = [text if shown != text else "", details, *(line_note(**note) for note in notes)]
    else:
        shown = inert(text)
        payload |= {"notes": [{**note, "text": inert(note["text"])} for note in notes], "commit": commit}
    payload["text"] = f"{shown}\n\n{fact.strip()}".strip()
    if mark not in (Mark.ASKED, Mark.HELD):
        await debts.update(tx, pays, closing=True)
    if not await services.outbox.add(tx, lane, POST, payload, once=once, ticket_id=ticket_id):
        return
    parts = dict.fromkeys(filter(None, (services.redact(part).strip() for part in whole)))
    attachments: list[dict[str, Any]] = [{"filename": "details.md", "text": "\n\n".join(parts)}] if parts else []
    for attachment in attachments + [{"file_id": file_id} for file_id in files]:
        await services.outbox.add(tx, lane, ATTACH, envelope | attachment, ticket_id=ticket_id)


async def owe(services: Services, tx: Transaction, trigger_id: int, key: str, channel: str) -> None:
    await debts.add(tx, trigger_id, Mark.SEEN)
    await _react(services, tx, key, channel, Mark.SEEN, [])


async def show_mark(services: Services, tx: Transaction, trigger: StoredTrigger, mark: Mark) -> None:
    if (debt := await debts.get(tx, trigger.id)) and debt.mark is not mark:
        await debts.update(tx, [trigger.id], mark=mark)
        await _react(services, tx, trigger.key, trigger.channel, mark, [debt.mark])


async def mark_requests(services: Services, tx: Transaction, ticket_id: int, mark: Mark) -> None:
    for request in await debts.requests_of(tx, ticket_id):
        await show_mark(services, tx, request, mark)


async def _react(
    services: Services, tx: Transaction, key: str, channel: str, mark: Mark, replacing: list[Mark]
) -> None:
    if not services.policy.channel(channel).reply_in:
        # An edit or a copy shows its state on the message that it was made from.
        await services.outbox.add(tx, key.partition("|")[0], MARK, {"mark": mark, "replacing": replacing})


async def tell_admins(services: Services, tx: Transaction, once: str, text: str, details: str = "") -> None:
    """Admins may not be able to read every Audience, so `text` quotes nobody."""
    log.warning(f"{text}\n{details}".strip())
    if await notices.add(tx, once, services.redact(text)):
        for admin in services.policy.admins:
            await say(services, tx, services.chat.top_level(admin), text, details=details)


async def tell_of_broken_environment(services: Services, tx: Transaction, summary: str, output: str) -> None:
    text = f"{summary} No fix there can be proven until its commands in hushfix.toml work."
    await tell_admins(services, tx, f"environment:{summary}:{today()}", text, output)


async def tell_of_outage(
    services: Services, tx: Transaction, error: Exception, failures: int, waiting: Sequence[StoredTrigger]
) -> None:
    """Says once to each person who waits, and once a day to the admins, why nothing is happening."""
    reason = one_line(str(error), 300)
    if failures < 2:
        log.warning("Trying again shortly", error=reason)
        return
    kind = reason.partition(":")[0]
    text = f"Work is on hold. {reason} Nothing is lost: I keep trying, and go on when it works again."
    await tell_admins(services, tx, f"outage:{kind}:{today()}", text)
    for trigger in waiting:
        text = f"{kind.rstrip('.')}. I have kept your request, and will take it up as soon as I can."
        await say(services, tx, trigger, text, once=f"delayed:{trigger.thread_key}:{kind}:{today()}")


async def tell_of_trouble(services: Services, tx: Transaction, effect: Effect, reason: str) -> None:
    text = f"I could not carry out a `{effect.kind}`: {one_line(reason, 300)} `hushfix status` lists what is stuck."
    # Once a day for each kind and cause, which also ends the loop if this very notice cannot be sent.
    await tell_admins(services, tx, f"trouble:{effect.kind}:{one_line(reason, 60)}:{today()}", text)


def today() -> int:
    return int(time.time() // 86400)
