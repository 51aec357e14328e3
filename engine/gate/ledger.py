"""The `Ledger` port: what the store knows that a polling Source needs."""

from engine.domain.work import Outcome
from engine.services import Services
from engine.store import bookmarks, tickets, triggers
from engine.tickets import speech


class StoreLedger:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._database = services.database

    async def knows(self, trigger_key: str) -> bool:
        async with self._database.read() as reader:
            known = await triggers.known(reader, trigger_key)
        return known is not None and known.outcome is not Outcome.FETCHED

    async def open_pulls(self, repo: str) -> list[int]:
        async with self._database.read() as reader:
            return await tickets.open_pulls(reader, repo)

    async def bookmark(self, name: str) -> str | None:
        async with self._database.read() as reader:
            return await bookmarks.get(reader, name)

    async def set_bookmark(self, name: str, value: str) -> None:
        async with self._database.write() as tx:
            await bookmarks.put(tx, name, value)

    async def warn(self, once: str, text: str) -> None:
        async with self._database.write() as tx:
            await speech.tell_admins(self._services, tx, f"{once}:{speech.today()}", text)
