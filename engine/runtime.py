"""Runs: one run works one agent until it has nothing to do. The only module that knows DBOS.

All state is in the store, so a run takes only the agent's key and survives a crash or an upgrade.
"""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import structlog
from dbos import DBOS, DBOSClient, EnqueueOptions

from engine.domain.errors import StoreDown
from engine.domain.retries import backoff
from engine.store import agents
from engine.store.database import Database, Transaction

log = structlog.get_logger()
_dbos_log = logging.getLogger("dbos")

_APPLICATION = "hushfix"
# Pinned: DBOS would otherwise strand the runs that an older release queued.
_VERSION = "1"
_WORKFLOW = "run"


class Fenced(Exception):
    """A newer run, or a stop, has taken the agent from this run."""


class Outdated(Fenced):
    """What the run holds in memory has been erased from the store, so it begins again."""


@dataclass
class Run:
    key: str
    epoch: int
    database: Database
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def subject(self) -> str:
        """What follows the role in the key: an Audience, or a Ticket's id."""
        return self.key.partition(":")[2]

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Transaction]:
        async with self.database.write() as tx:
            if await agents.epoch(tx, self.key) != self.epoch:
                raise Fenced(self.key)
            yield tx


Role = Callable[[Run], Awaitable[None]]


class Runtime:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._url = database.url.render_as_string(hide_password=False)
        self._roles: dict[str, Role] = {}
        self._running: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._open = asyncio.Event()

    def add_role(self, name: str, role: Role) -> None:
        self._roles[name] = role

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Given a handler, DBOS adds none of its own, and its lines pass through the service's log.
        _dbos_log.addHandler(logging.NullHandler())
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._url,
                "application_version": _VERSION,
                "log_level": "ERROR",
                "use_listen_notify": False,
                # Nothing here listens, but shutdown waits for this sleep.
                "notification_listener_polling_interval_sec": 0.25,
            }
        )

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)
        async def run(key: str) -> None:
            await self._serve(key)

        self._client = DBOSClient(system_database_url=self._url, application_name=_APPLICATION, lazy=True)
        DBOS.listen_queues(list(self._roles))
        DBOS.launch()
        try:
            for name in self._roles:
                await DBOS.register_queue_async(name, partition_concurrency=1, on_conflict="always_update")
            self._open.set()
            yield
        finally:
            self._open.clear()
            tasks = [task for _, task in self._running.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            # A run that is dequeued just now fails to start, stays pending, and is no news.
            _dbos_log.disabled = True
            DBOS.destroy(destroy_registry=True)
            # DBOS made its own pool the loop's default, and has now shut it down.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
            self._client.destroy()

    async def wake(self, tx: Transaction, key: str) -> None:
        """Have the agent run after `tx` commits, or tell its running run."""
        tx.after_commit.append(lambda: self._nudge(key))
        if await agents.mark_queued(tx, key):
            await self._enqueue(tx, key)
            tx.after_commit.append(lambda: self._poll(key))

    async def wake_later(self, tx: Transaction, key: str, delay: float) -> None:
        # A little late, so that what was postponed by the same delay is due when the run looks.
        await self._enqueue(tx, key, delay + 0.05)

    async def interrupt(self, tx: Transaction, key: str) -> None:
        """End the agent's run. From the commit on it can write nothing, even before it notices."""
        await agents.next_epoch(tx, key)
        tx.after_commit.append(lambda: key in self._running and self._running[key][1].cancel())

    async def forget_runs(self, before: float, limit: int) -> int:
        """Finished runs leave a row each, which nothing reads."""
        moment = datetime.fromtimestamp(before, UTC).isoformat()
        done = await DBOS.list_workflows_async(
            status="SUCCESS", end_time=moment, limit=limit, load_input=False, load_output=False
        )
        if done:
            await DBOS.delete_workflows_async([run.workflow_id for run in done])
        return len(done)

    async def _enqueue(self, tx: Transaction, key: str, delay: float = 0) -> None:
        options: EnqueueOptions = {
            "workflow_name": _WORKFLOW,
            "queue_name": _role_of(key),
            "queue_partition_key": key,
            "app_version": _VERSION,
        }
        if delay:
            options["delay_seconds"] = delay
        await tx.connection.run_sync(lambda connection: self._client.enqueue_in_transaction(connection, options, key))

    def _nudge(self, key: str) -> None:
        if key in self._running:
            self._running[key][0].woken.set()

    def _poll(self, key: str) -> None:
        if self._open.is_set():
            DBOS.wake_queue(_role_of(key))

    async def _serve(self, key: str) -> None:
        failures = 0
        while True:
            await self._open.wait()
            try:
                await self._run_once(key)
            except StoreDown as error:
                log.error("The run waits for the database", agent=key, error=str(error))
            except Exception:
                log.exception("The run failed and will be repeated", agent=key)
            else:
                # A run cut short by shutdown must not finish, so that DBOS recovers it at the next start.
                if self._open.is_set():
                    break
            failures += 1
            await asyncio.sleep(backoff(failures))
        # DBOS frees the key just after this returns, and would otherwise see that only at its next poll.
        for delay in (0.01, 0.05, 0.25):
            asyncio.get_running_loop().call_later(delay, self._poll, key, context=contextvars.Context())

    async def _run_once(self, key: str) -> None:
        # In a context of its own: DBOS refuses enqueueing from what it takes for a workflow's body.
        while True:
            task = asyncio.create_task(self._work(key), context=contextvars.Context())
            await asyncio.wait([task])
            if task.cancelled() or not isinstance(task.exception(), Outdated) or not self._open.is_set():
                break
        with suppress(asyncio.CancelledError, Fenced):
            task.result()

    async def _work(self, key: str) -> None:
        async with self._database.write() as tx:
            run = Run(key, await agents.next_epoch(tx, key, queued=False), self._database)
            task = asyncio.current_task()
            assert task is not None
            tx.after_commit.append(lambda: self._running.update({key: (run, task)}))
        try:
            await self._roles[_role_of(key)](run)
        finally:
            del self._running[key]


def _role_of(key: str) -> str:
    return key.partition(":")[0]
