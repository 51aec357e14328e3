"""A deleted message leaves the store, with its memories and every step of a model that could have drawn on it."""

from collections.abc import Collection

from engine.domain.agents import ticket_of, worker_of
from engine.domain.work import ENDED, ApprovalState, Outcome, Stage, StoredTrigger
from engine.memory import retellings
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import agents, debts, entries, memories, results, tickets, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect
from engine.store.search import index
from engine.tickets import approvals, control, inboxes

ERASE = "erase"
REWOUND = (
    "A message that you had read was deleted, so your steps since then are gone from this conversation. "
    "Your files are as you left them: `git status` shows what you have changed."
)


async def erase(services: Services, tx: Transaction, key: str, reason: str = "deleted by its author") -> None:
    gone = [trigger for trigger in await triggers.erase(tx, key) if trigger.text != triggers.ERASED]
    if not (ids := [trigger.id for trigger in gone]):
        return
    await index.refresh(tx, ids)
    kept = await memories.said_in(tx, ids)
    await memories.delete(tx, kept)
    subjects = {f"m{number}" for number in ids} | {f"f{memory.id}" for memory in kept}
    for trigger in gone:
        await _withdraw(services, tx, trigger, reason)
    readers = await _take_back(services, tx, subjects)
    if renamed := await retellings.remove(tx, gone, readers):
        await _take_back(services, tx, {f"t{ticket_id}" for ticket_id in renamed})
    for post in await retellings.confirmations(tx, gone[0]):
        await erase(services, tx, post.key, "it quotes a deleted message")


async def on_order(services: Services, effect: Effect) -> Conclusion:
    async def erase_all(tx: Transaction) -> None:
        for key in effect.payload["keys"]:
            await erase(services, tx, key, "erased by the operator")

    return erase_all


async def _withdraw(services: Services, tx: Transaction, gone: StoredTrigger, reason: str) -> None:
    await agents.remove_trigger(tx, gone.id)
    await debts.forgive(tx, [gone.id])
    await triggers.decide(tx, gone.id, Outcome.CONTEXT, reason, services.policy_version)
    for passing in await results.passings_of(tx, gone.id) if gone.is_request else ():
        await results.set_action(tx, passing.id, {"trigger": gone.id})
        if passing.state is ApprovalState.OPEN:
            await approvals.close(services, tx, passing, ApprovalState.WITHDRAWN, "Withdrawn.")
    if not gone.ticket_id or (ticket := await tickets.get(tx, gone.ticket_id)).stage in ENDED:
        return
    is_wanted = ticket.pull_number or await debts.open_for(tx, ticket.id)
    if (await tickets.mandate(tx, ticket.id)).trigger_id == gone.id and not is_wanted:
        await debts.forgive(tx, await control.silence(services, tx, ticket, "Stopped: its request was deleted."))
    else:
        await inboxes.add_context(tx, ticket, notice=f"m{gone.id} was deleted by its author. Disregard it.")


async def _take_back(services: Services, tx: Transaction, erased: Collection[str]) -> set[int]:
    """From where a model first saw it, all that it wrote may repeat it, and so may whoever read that.

    Returns the Tickets whose Workers have lost steps.
    """
    subjects, rewound, readers = set(erased), set[str](), set[int]()
    while showing := await entries.first_showing(tx, subjects):
        key, entry_id = showing
        end = await entries.next_beginning(tx, key, after=entry_id)
        subjects |= await entries.delete(tx, key, entry_id, end)
        if ticket_id := ticket_of(key):
            subjects.add(f"w{ticket_id}")
            readers.add(ticket_id)
        # A helper ends with its Worker's run, and has seen only what that Worker wrote.
        if not end and (not ticket_id or key == worker_of(ticket_id)):
            rewound.add(key)
    await entries.note_erased(tx, subjects)
    for key in rewound:
        await restart(services, tx, key)
    return readers


async def restart(services: Services, tx: Transaction, key: str) -> None:
    """A run holds its Transcript in memory."""
    if ticket_id := ticket_of(key):
        ticket = await tickets.get(tx, ticket_id)
        if all(item.notice != REWOUND for item in await agents.items(tx, key)):
            await inboxes.add_context(tx, ticket, notice=REWOUND)
        if ticket.stage is not Stage.WORKING:
            return
    await services.runtime.interrupt(tx, key)
    await services.runtime.wake(tx, key)
