"""Carries out the effects that `speech` stores."""

import time
from collections.abc import Collection
from functools import partial

from engine.domain.source import Attachment, LineNote, Mark, Post
from engine.domain.wording import MAX_WORDS, count_words
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import debts, effects, results, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import destinations, speech, standing


async def post(services: Services, effect: Effect) -> Conclusion:
    payload = effect.payload
    if withholding := await _withholding(services, effect):
        return withholding
    if key := await destinations.resolve(services, effect):
        text = payload["text"]
        is_diverted = key != effect.lane and key == services.chat.top_level(payload.get("person", "nobody"))
        if is_diverted and count_words(linked := f"{text}\n\nAbout {payload['url']}") <= MAX_WORDS:
            text = linked
        notes = tuple(LineNote(**note) for note in payload.get("notes", ()))
        await send_once(services, effect, key, Post(text, notes=notes, commit=payload.get("commit", "")))
    return lambda tx: pay(services, tx, payload["pays"], Mark(payload["mark"]) if key else Mark.FAILED)


async def _withholding(services: Services, effect: Effect) -> Conclusion | None:
    if not effect.ticket_id or not effect.payload.get("needs_standing"):
        return None
    mandate, reason = await standing.why_lapsed(services, effect.ticket_id)
    return partial(standing.withhold, services, effect, mandate, reason) if reason else None


async def pay(services: Services, tx: Transaction, trigger_ids: Collection[int], mark: Mark) -> None:
    await debts.update(tx, trigger_ids, paid_at=time.time())
    for trigger in (await triggers.by_ids(tx, trigger_ids)).values():
        await speech.show_mark(services, tx, trigger, mark)


async def attach(services: Services, effect: Effect) -> None:
    if await _withholding(services, effect) or not (key := await destinations.resolve(services, effect)):
        return
    if "file_id" in effect.payload:
        async with services.database.read() as reader:
            attachment = await results.file(reader, effect.payload["file_id"])
    else:
        attachment = Attachment(effect.payload["filename"], effect.payload["text"].encode())
    await send_once(services, effect, key, attachment)


async def send_once(services: Services, effect: Effect, key: str, content: Post | Attachment) -> str:
    source = services.source_of(key)
    marker = f"file-{effect.marker}" if isinstance(content, Attachment) else effect.marker
    if effect.attempts and (found := await source.find(key, marker, effect.created_at)):
        return found
    return await source.send(key, content, marker)


async def revise(services: Services, effect: Effect) -> None:
    """Runs in the lane of the Post that it revises, and so after it."""
    async with services.database.read() as reader:
        original = await effects.by_once(reader, effect.payload["original"])
    if original and original.reference:
        key = original.payload.get("sent_to", effect.lane)
        await services.source_of(key).revise(key, original.reference, effect.payload["text"])


async def mark(services: Services, effect: Effect) -> None:
    replacing = [Mark(name) for name in effect.payload["replacing"]]
    await services.source_of(effect.lane).mark(effect.lane, Mark(effect.payload["mark"]), replacing)
