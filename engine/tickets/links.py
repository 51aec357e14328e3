"""Which account on the Forge belongs to which person in chat. A matching name proves nothing."""

from engine.services import Services
from engine.store import identities
from engine.store.database import Reader


def account(login: str) -> str:
    return f"@{login.lower()}"


async def accounts(services: Services, reader: Reader) -> dict[str, str]:
    """An admin's word outranks a person's own proof."""
    set_by_admin = {person: account(login) for person, login in services.policy.github_logins.items()}
    proven = await identities.proven(reader)
    return {person: found for person, found in proven.items() if found not in set_by_admin.values()} | set_by_admin


async def ids_of(services: Services, reader: Reader, sender_id: str) -> set[str]:
    pairs = (await accounts(services, reader)).items()
    return {sender_id}.union(*(pair for pair in pairs if sender_id in pair))
