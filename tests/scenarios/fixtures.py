"""The `team` fixture, as a plugin, because scenarios are found in tests/machines too."""

import asyncio
import shutil

import pytest
from dbos import run_dbos_database_migrations

from engine.store.database import Database
from tests.forking import fork_hushfix

pytest.register_assert_rewrite("tests.scenarios.team")

from tests.scenarios.team import open_team  # noqa: E402


@pytest.fixture(scope="session")
def migrated_state(tmp_path_factory):
    """A state folder whose store has every table and no row."""
    folder = tmp_path_factory.mktemp("state")
    url = f"sqlite:///{folder}/hushfix.db"

    async def migrate():
        database = Database(url)
        await database.migrate()
        await database.close()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(migrate())
    run_dbos_database_migrations(url)
    return folder


@pytest.fixture
async def team(tmp_path, toolchain, migrated_state):
    """Starts sooner than a bare `open_team`, whose service is a plain `python -m bot` that begins with nothing."""
    async with open_team(tmp_path, toolchain) as team:
        team.world.spawn = fork_hushfix
        shutil.copytree(migrated_state, team.world.environment["HUSHFIX_HOME"])
        yield team
