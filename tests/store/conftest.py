import pytest

from engine.store import policies
from engine.store.database import Database


@pytest.fixture
async def database(database_url):
    """Migrated, with Policy version 1; on SQLite and on PostgreSQL in turn."""
    database = Database(database_url)
    await database.migrate()
    async with database.write() as tx:
        await policies.add(tx, {"people": "members"}, {}, [], "the file")
    yield database
    await database.close()
