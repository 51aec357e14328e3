"""Outward effects. Each is stored with the change that causes it, and carried out after the commit.

Effects of one lane go in order; lanes are independent, so one failing destination blocks no other.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import structlog

from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.redaction import Redactor
from engine.domain.retries import backoff
from engine.store import effects
from engine.store.database import Database, Transaction
from engine.store.effects import Effect

log = structlog.get_logger()

_POLL_SECONDS = 30.0
_ATTEMPTS_BEFORE_TELLING = 5

Conclusion = Callable[[Transaction], Awaitable[None]]
"""What commits together with the record that an effect is done."""
Handler = Callable[[Effect], Awaitable[Conclusion | None]]
"""Carries an effect out. If `effect.attempts` is not 0, it first looks whether that has happened."""
TroubleHandler = Callable[[Transaction, Effect, str], Awaitable[None]]


@dataclass(frozen=True)
class _Kind:
    handler: Handler
    repeatable: bool


class Outbox:
    def __init__(self, database: Database, redact: Redactor) -> None:
        self._database = database
        self._redact = redact
        self._kinds: dict[str, _Kind] = {}
        self._busy: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    def add_kind(self, kind: str, handler: Handler, *, repeatable: bool = False) -> None:
        """A repeatable effect does no harm twice, so its attempt need not be stored beforehand."""
        self._kinds[kind] = _Kind(handler, repeatable)

    async def add(
        self,
        tx: Transaction,
        lane: str,
        kind: str,
        payload: dict[str, Any],
        *,
        once: str | None = None,
        delay: float = 0,
        ticket_id: int | None = None,
    ) -> bool:
        """False if an effect with the same `once` was ever added. A stop of `ticket_id` cancels it."""
        tx.after_commit.append(self._changed.set)
        return await effects.add(tx, lane, kind, payload, once, delay, ticket_id)

    @asynccontextmanager
    async def running(self, on_trouble: TroubleHandler) -> AsyncIterator[None]:
        self._on_trouble = on_trouble
        dispatcher = asyncio.create_task(self._dispatch())
        try:
            yield
        finally:
            tasks = [dispatcher, *self._busy.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _dispatch(self) -> None:
        while True:
            self._changed.clear()
            try:
                wait = await self._start_due_effects()
            except Exception as error:
                log.error("The outbox cannot be read", error=str(error))
                wait = backoff(1)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._changed.wait()

    async def _start_due_effects(self) -> float:
        """Returns the time until the next one is due."""
        # Taken before the read: a lane that finishes during it would show its old head.
        busy = set(self._busy)
        async with self._database.read() as reader:
            heads = [head for head in await effects.heads(reader) if head.lane not in busy]
        now = time.time()
        for head in heads:
            if head.not_before <= now:
                self._busy[head.lane] = asyncio.create_task(self._occupy_lane(head))
        return min([_POLL_SECONDS, *(head.not_before - now for head in heads if head.not_before > now)])

    async def _occupy_lane(self, effect: Effect) -> None:
        try:
            await self._attempt(effect)
        except Exception as error:
            log.error("An effect's outcome cannot be stored", kind=effect.kind, error=str(error))
            await asyncio.sleep(backoff(1))
        finally:
            del self._busy[effect.lane]
            self._changed.set()

    async def _attempt(self, effect: Effect) -> None:
        kind = self._kinds[effect.kind]
        attempts = effect.attempts + 1
        if not kind.repeatable:
            async with self._database.write() as tx:
                # If the service dies now, the next start looks only after the call has had time to land.
                if not await effects.begin(tx, effect.id, attempts, time.time() + backoff(attempts)):
                    return
        try:
            conclusion = await kind.handler(effect)
            async with self._database.write() as tx:
                await effects.update(tx, effect.id, pending=False, error=None)
                if conclusion:
                    await conclusion(tx)
        except Exception as error:
            await self._record_failure(effect, attempts, error)

    async def _record_failure(self, effect: Effect, attempts: int, error: Exception) -> None:
        reason = self._redact(str(error) or repr(error))
        final = isinstance(error, Refused)
        expected = isinstance(error, Refused | Unavailable | StoreDown)
        log.warning(
            "An effect was refused" if final else "An effect failed and will be tried again",
            kind=effect.kind,
            error=reason,
            exc_info=not expected,
        )
        delay = backoff(attempts, error.retry_after if isinstance(error, Unavailable) else 0)
        async with self._database.write() as tx:
            if not await effects.begin(tx, effect.id, attempts, time.time() + delay):
                return
            await effects.update(tx, effect.id, pending=not final, error=reason)
            if final or attempts == _ATTEMPTS_BEFORE_TELLING:
                await self._on_trouble(tx, effect, reason)
