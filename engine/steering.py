"""The Policy in force. The store has the last word, since `hushfix policy` changes it from another process."""

import asyncio
from collections.abc import Callable, Collection

from engine.domain import overrides
from engine.domain.overrides import Check, Tree, Version
from engine.domain.policy import Policy
from engine.store import policies
from engine.store.database import Database, Transaction

_THE_FILE = "the file"


class Steering:
    def __init__(self, database: Database, version: Version, check: Check) -> None:
        self._database = database
        self.check = check
        self.version = version
        self.policy = Policy.model_validate(version.content)
        self.changed = asyncio.Event()
        self.listeners: list[Callable[[Policy], object]] = []

    async def refresh(self) -> None:
        async with self._database.read() as reader:
            if newer := await policies.newest(reader, after=self.version.id):
                self._adopt(newer)

    async def override(self, tx: Transaction, onto: Version, changed: Tree, author: str) -> Version:
        version = await policies.add(tx, onto.base, changed, onto.repos, author)
        tx.after_commit.append(lambda: self._adopt(version))
        return version

    def _adopt(self, version: Version) -> None:
        if version.id > self.version.id:
            self.version, self.policy = version, Policy.model_validate(version.content)
            self.changed.set()
            for listener in self.listeners:
                listener(self.policy)


async def take_in_file(tx: Transaction, policy: Policy, repos: Collection[str]) -> tuple[Version, list[str]]:
    """The version to start with, and the diff of the overrides that have given way to the file."""
    base, stored = overrides.as_tree(policy), await policies.newest(tx)
    if stored and (stored.base, stored.repos) == (base, sorted(repos)):
        return stored, []
    kept = overrides.surviving(stored, base) if stored else {}
    before = overrides.merged(base, stored.overrides if stored else {})
    return await policies.add(tx, base, kept, repos, _THE_FILE), overrides.diff(before, overrides.merged(base, kept))
