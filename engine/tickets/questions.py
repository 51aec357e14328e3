"""What the Router has asked back. The next word of that person in that Thread is the answer, mention or not."""

from engine.domain.source import Mark, SenderKind, Trigger
from engine.services import Services
from engine.store import debts, triggers
from engine.store.database import Transaction
from engine.tickets import speech, stages


async def is_answered_by(services: Services, tx: Transaction, trigger: Trigger) -> bool:
    is_to_others = not trigger.addressed and any(name.startswith("@") for name, _ in trigger.details.mentions)
    if trigger.sender.kind is not SenderKind.MEMBER or is_to_others:
        return False
    asked = await debts.questioned(tx, trigger.thread.key, trigger.sender.id)
    await debts.forgive(tx, asked)
    for request in (await triggers.by_ids(tx, asked)).values():
        await speech.show_mark(services, tx, request, Mark.DONE)
    return bool(asked)


async def expire(services: Services, tx: Transaction) -> None:
    await debts.forgive(tx, await debts.questioned_before(tx, stages.idle_since(services)))
