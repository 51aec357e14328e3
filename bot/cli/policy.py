"""`hushfix policy`: the Policy in the store, which a running service follows."""

import json
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any

from bot.cli.store import open_store
from bot.policy_checks import problems_of
from bot.settings import BadSettings, Environment
from engine.domain import overrides
from engine.domain.errors import Refused
from engine.domain.overrides import Change, Version
from engine.store import policies
from engine.store.database import Reader

_AUTHOR = "hushfix policy"
_VERSIONS = 50


def parse_value(key: str, text: str) -> Any:
    """As TOML if it is that, and else as plain text, so that a shell needs no second pair of quotes."""
    with suppress(tomllib.TOMLDecodeError):
        if isinstance(value := tomllib.loads(f"value = {text}")["value"], str | bool | list | dict):
            return value
    if text.startswith(("[", "{")) and not overrides.holds_prose(key):
        raise BadSettings(f"""{text} is not valid TOML. Write a list as '["a", "b"]', or use `hushfix policy add`.""")
    return text


async def _current(reader: Reader) -> Version:
    if not (version := await policies.newest(reader)):
        raise BadSettings("The store has no Policy yet. `hushfix up` takes it from the file.")
    return version


async def show(environment: Environment, as_json: bool) -> None:
    async with open_store(environment) as database, database.read() as reader:
        version = await _current(reader)
    if as_json:
        print(json.dumps({"version": version.id, "policy": version.content, "overrides": version.overrides}, indent=2))
    else:
        print(f"# {_heading(version)}", *overrides.listing(version), sep="\n")


async def show_history(environment: Environment) -> None:
    async with open_store(environment) as database, database.read() as reader:
        versions = await policies.history(reader, _VERSIONS + 1)
    for newer, older in zip_longest(versions[:_VERSIONS], versions[1:]):
        print(
            _heading(newer),
            *(f"  {line}" for line in overrides.diff(older.content if older else {}, newer.content)),
            sep="\n",
        )


async def change(environment: Environment, wanted: Change) -> None:
    async with open_store(environment) as database, database.write() as tx:
        old = await _current(tx)
        try:
            changed = overrides.amended(old, [wanted], problems_of)
        except Refused as refusal:
            raise BadSettings(f"Nothing was changed: {refusal}") from refusal
        new = old if changed == old.overrides else await policies.add(tx, old.base, changed, old.repos, _AUTHOR)
    if new is old and wanted.action == "reset" and wanted.key:
        overridden = ", ".join(map(overrides.spelled, overrides.flatten(old.overrides))) or "none"
        raise BadSettings(f"{wanted.key} has no override. The overrides are: {overridden}.")
    if new is old:
        print("The Policy says that already.")
        return
    print(*overrides.diff(old.content, new.content), *overrides.warnings(old.content, new.content), sep="\n")
    print(f"This is version {new.id}. A running service follows it within a second.")


def _heading(version: Version) -> str:
    author = "".join(filter(str.isprintable, version.author))
    return f"Version {version.id}, {datetime.fromtimestamp(version.created_at, UTC):%Y-%m-%d %H:%M} UTC, from {author}"
