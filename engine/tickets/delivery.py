"""Carries out the chat effects that `speech` stores."""

from engine.domain.source import Attachment, Mark, Post
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import effects, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.tickets import speech


async def post(services: Services, effect: Effect) -> Conclusion:
    await send_once(services, effect, Post(effect.payload["text"]))

    async def pay_debts(tx: Transaction) -> None:
        for trigger in (await triggers.by_ids(tx, effect.payload["pays"])).values():
            was_asked = await triggers.pay_debt(tx, trigger.id)
            shown = Mark.ASKED if was_asked else Mark.WORKING if trigger.ticket_id else Mark.SEEN
            await speech.show_mark(services, tx, trigger.key, Mark(effect.payload["mark"]), [shown])

    return pay_debts


async def attach(services: Services, effect: Effect) -> None:
    await send_once(services, effect, Attachment(**effect.payload))


async def send_once(services: Services, effect: Effect, content: Post | Attachment) -> str:
    source = services.source_of(effect.lane)
    marker = f"file-{effect.marker}" if isinstance(content, Attachment) else effect.marker
    if effect.attempts and (found := await source.find(effect.lane, marker, effect.created_at)):
        return found
    return await source.send(effect.lane, content, marker)


async def revise(services: Services, effect: Effect) -> None:
    """Runs in the lane of the Post that it revises, and so after it."""
    async with services.database.read() as reader:
        original = await effects.by_once(reader, effect.payload["original"])
    if original and original.reference:
        await services.source_of(effect.lane).revise(effect.lane, original.reference, effect.payload["text"])


async def mark(services: Services, effect: Effect) -> None:
    replacing = [Mark(name) for name in effect.payload["replacing"]]
    await services.source_of(effect.lane).mark(effect.lane, Mark(effect.payload["mark"]), replacing)
