"""The store, for a command that runs beside the service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.settings import BadSettings, Environment
from engine.store.database import Database


@asynccontextmanager
async def open_store(environment: Environment) -> AsyncIterator[Database]:
    database = Database(environment.store_url)
    if database.url.drivername == "sqlite" and not Path(database.url.database or "").exists():
        raise BadSettings(f"There is no store at {database.url.database} yet. `hushfix up` makes it.")
    try:
        await database.require_current()
        yield database
    finally:
        await database.close()
