"""`hushfix erase`: for what its Source will not report as deleted."""

from bot.cli.store import open_store
from bot.settings import BadSettings, Environment
from engine.domain.wording import counted
from engine.memory.erasure import ERASE
from engine.store import effects, triggers

# Each order is one transaction, which incoming messages wait for.
_PER_ORDER = 20


async def erase(environment: Environment, link: str | None, person: str | None, is_confirmed: bool) -> None:
    if bool(link) == bool(person):
        raise BadSettings("Give either a message's link, or --person with a Slack member id or @github-login.")
    if person and person.startswith("@"):
        person = person.lower()
    async with open_store(environment) as database:
        async with database.read() as reader:
            keys = await triggers.keys_of(reader, link and link.strip().partition("?")[0], person)
        if not keys:
            raise BadSettings(f"The store has no message {'at that link' if link else 'from that person'}.")
        found = counted(len(keys), "message")
        if person and not is_confirmed:
            raise BadSettings(f"That would erase {found}, for good. Add --yes to do it.")
        async with database.write() as tx:
            for start in range(0, len(keys), _PER_ORDER):
                await effects.add(tx, ERASE, ERASE, {"keys": keys[start : start + _PER_ORDER]}, once=None, delay=0)
    print(f"The service begins to erase {found} within 30 seconds, or else at its next start.")
