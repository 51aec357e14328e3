"""A Worker's files go to the database as it works, so that no Machine holds the only copy."""

import asyncio
import time
from contextlib import suppress

import structlog

from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import Sandbox
from engine.domain.work import Save
from engine.runtime import Fenced, Run
from engine.store import results
from engine.worker import branch
from engine.worker.branch import Position
from engine.workspace import checkouts
from engine.workspace.checkouts import Checkout

log = structlog.get_logger()

# Less than a model takes to answer, so a save costs the Worker no time.
_DELAY_SECONDS = 1
_REST_A_SECOND_OF_SAVING = 5


class Saver:
    def __init__(self, run: Run, checkout: Checkout, sandbox: Sandbox, position: Position) -> None:
        self._run = run
        self._checkout = checkout
        self._sandbox = sandbox
        self._position = position
        self._is_stale = False
        self._task: asyncio.Task[None] | None = None
        self._saved: str | None = None

    def note_change(self) -> None:
        self._is_stale = not self._position.ticket.folder  # A person's folder is theirs to keep.
        if self._is_stale and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._keep_saving())

    async def _keep_saving(self) -> None:
        took = 0.0
        while self._is_stale:
            await asyncio.sleep(max(_DELAY_SECONDS, took * _REST_A_SECOND_OF_SAVING))
            self._is_stale, begun_at = False, time.monotonic()
            with suppress(Refused, Unavailable, StoreDown, Fenced):  # The Worker meets each of these itself.
                if (tree := await self._tree()) != self._saved:
                    await self._store(await self.save_of(tree))
                    self._saved = tree
            took = time.monotonic() - begun_at

    async def _store(self, save: Save | None) -> None:
        async with self._run.write() as tx:
            await results.replace_interim_save(tx, self._position.ticket.id, save, is_interim=True)
        if save:
            log.info("Files saved", ticket=f"t{self._position.ticket.id}")

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task = self._saved = None

    async def last_tree(self) -> str | None:
        """None if the files cannot be saved."""
        await self.stop()
        with suppress(Refused):
            return await self._tree()
        return None

    async def _tree(self) -> str:
        mirror, start = self._checkout.mirror, self._position.start
        if self._position.ticket.folder:
            return await mirror.tree(start)
        return await checkouts.snapshot(self._sandbox, mirror, self._checkout.base, start)

    async def save_of(self, tree: str) -> Save | None:
        return await branch.save_if_changed(self._checkout.mirror, self._position.ticket, tree, self._position.start)
