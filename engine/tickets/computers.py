"""Which Ticket may use a person's own computer, and whom it hears from then on."""

from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.source import SenderKind
from engine.domain.work import StoredTrigger, Ticket
from engine.services import Services
from engine.store import subscriptions, tickets, triggers
from engine.store.database import Reader
from engine.tickets import links


async def why_barred(services: Services, reader: Reader, ticket: Ticket, owner: str) -> str | None:
    ids, granted = await links.ids_of(services, reader, owner), await tickets.all_mandates(reader, ticket.id)
    if ticket.owner not in (None, owner) or any(one.is_silent or one.requester not in ids for one in granted):
        return "a computer serves only work that its owner asked for"
    if not ticket.audience.reads(TEAM):
        return "a computer serves only requests from the team's own chat, without guests"
    writers = await triggers.senders_to(reader, ticket.id)
    if not ticket.owner:  # So far it has been shown what others said in its threads, also if that was not for it.
        own = await subscriptions.threads_of(reader, ticket.id, only_owned=True)
        writers |= await triggers.members_in(reader, own, after=granted[-1].trigger_id)
    if writers - ids:
        return "someone else has written to this ticket. Its owner can ask for the work anew, in a new thread"
    if not ticket.last_heard or (await triggers.get(reader, ticket.last_heard)).sender_id not in ids:
        return "its owner did not ask for what you are doing now"
    return None


async def heard_by(services: Services, reader: Reader, ticket: Ticket) -> set[str] | None:
    """The ids of the only person whom it hears, if it has been on their computer."""
    return await links.ids_of(services, reader, ticket.owner) if ticket.owner else None


def is_unheard(heard: set[str] | None, trigger: StoredTrigger) -> bool:
    is_person = trigger.sender_kind not in (SenderKind.SELF, SenderKind.SYSTEM)
    return heard is not None and is_person and trigger.sender_id not in heard


async def is_deaf_to(services: Services, reader: Reader, ticket: Ticket, trigger: StoredTrigger) -> bool:
    return is_unheard(await heard_by(services, reader, ticket), trigger)


async def check_heard(services: Services, reader: Reader, ticket: Ticket, trigger: StoredTrigger) -> None:
    if await is_deaf_to(services, reader, ticket, trigger):
        raise Refused(
            f"t{ticket.id} has worked on its requester's own computer, and hears nobody else. "
            "Say so, or accept this as new work, which cannot use that computer."
        )
