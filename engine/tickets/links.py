"""Which account on the Forge belongs to which person in chat. A matching name proves nothing."""

import secrets
import time

from engine.domain.work import StoredTrigger
from engine.services import Services
from engine.store import identities
from engine.store.database import Reader, Transaction

_LINK_SECONDS = 3600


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


async def change(services: Services, tx: Transaction, trigger: StoredTrigger, step: str, argument: str) -> str:
    """The person names the account in chat, and the account repeats the code, so each side has spoken."""
    person = trigger.sender_id
    if step == "unlink":
        await identities.remove(tx, person)
        is_set_by_admin = len(await ids_of(services, tx, person)) > 1
        return (
            "An admin has set this link in the configuration, so it stays."
            if is_set_by_admin
            else "No account is linked now."
        )
    if step == "claim" and services.is_chat(trigger.key):
        code = secrets.token_hex(6)
        await identities.claim(tx, person, account(argument), code)
        return (
            f"Within an hour, sign in to GitHub as {argument}, and post this comment on any issue or pull "
            f"request of a repository that we share: `@{services.forge_handle} link {code}`"
        )
    if step == "prove" and await identities.prove(tx, person, argument, time.time() - _LINK_SECONDS):
        return "Linked. I will ask you to review the pull requests that you ask for in chat."
    return (
        "That links nothing. Tell me `link github YOUR-LOGIN` in chat, then post the code that I give you as that user."
    )
