"""`hushfix policy`, on a store with no service."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from engine.domain.policy import Policy
from engine.steering import take_in_file
from engine.store.database import Database


@pytest.fixture
def policy(tmp_path, monkeypatch):
    async def first_start():
        database = Database(f"sqlite:///{tmp_path}/hushfix.db")
        await database.migrate()
        async with database.write() as tx:
            await take_in_file(tx, Policy(people=["U1"], admins=["U9"]), ["acme/api"])
        await database.close()

    asyncio.run(first_start())
    monkeypatch.chdir(tmp_path)
    environment = {"HUSHFIX_HOME": str(tmp_path), "DATABASE_URL": None}
    return lambda *arguments: CliRunner().invoke(app, ["policy", *arguments], env=environment)


def test_changes_are_shown_as_overrides_kept_as_versions_and_can_be_reset(policy):
    assert "no person has read" in policy("set", "channels.acme/api.mode", "auto").output
    policy("add", "people", "U2", "U3")
    policy("set", "instructions.worker", '[Always] say "why".')

    assert 'people = ["U1", "U2", "U3"]  # override; in the file: ["U1"]' in policy().output
    assert json.loads(policy("--json").output)["policy"]["instructions"]["worker"] == '[Always] say "why".'
    assert 'people: ["U1"] → ["U1", "U2", "U3"]' in policy("history").output
    policy("reset", "--all")
    shown = json.loads(policy("--json").output)
    assert (shown["version"], shown["overrides"], shown["policy"]["people"]) == (5, {}, ["U1"])


def test_a_wrong_change_names_its_fault_and_makes_no_version(policy):
    wrong = {
        ("set", "mode", "atuo"): "Did you mean auto?",
        ("set", "people", "[U1, U2]"): "not valid TOML",
        ("reset",): "Give a key, or --all",
    }
    for arguments, why in wrong.items():
        result = policy(*arguments)
        assert result.exit_code == 2 and why in result.output
    assert json.loads(policy("--json").output)["version"] == 1
