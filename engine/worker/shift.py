"""One run of a Worker: from a queued Ticket to an open sandbox, and what happens when something breaks."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from engine.agent.transcript import Transcript
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import Sandbox
from engine.domain.network import Network
from engine.domain.retries import backoff
from engine.domain.work import RUNNABLE, Mandate, Stage, Ticket
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import agents, debts, tickets
from engine.tickets import care, claims, expiry, life, mandates, pauses, speech, stages
from engine.worker import reviewing
from engine.worker.branch import CatchUp, Position
from engine.worker.worker import Worker
from engine.workspace.workspaces import Checkout, EnvironmentFailed, new_name

log = structlog.get_logger()

_FILES_AGAIN = "`read` a message to get its attached files again."
_REOPENED = f"Your sandbox was restarted. /workspace is as you left it; jobs and /tmp are gone. {_FILES_AGAIN}"
_REBUILT = f"You have a new sandbox with your last changes; jobs, /tmp and ignored files are gone. {_FILES_AGAIN}"


async def work(services: Services, run: Run) -> None:
    while found := await _take_up(services, run):
        try:
            if await _work(services, run, *found):
                return
        except (Fenced, StoreDown):
            raise
        except Exception as error:
            await _handle(services, run, found[0], error)
            return


async def _take_up(services: Services, run: Run) -> tuple[Ticket, Mandate] | None:
    async with run.database.read() as reader:
        ticket = await tickets.get(reader, int(run.subject))
        is_stale = ticket.updated_at <= stages.idle_since(services)
        if ticket.stage is Stage.WORKING and not is_stale:
            return ticket, await tickets.mandate(reader, ticket.id)
    if ticket.stage in RUNNABLE:
        async with run.write() as tx:
            if is_stale:
                await expiry.expire(services, tx, ticket)
            stages.fill_slots(services, tx)  # Its rest after a failure is over.
    return None


async def _work(services: Services, run: Run, ticket: Ticket, mandate: Mandate) -> bool:
    """False if the Worker has to begin again, with commits that it lacked or under a new Mandate."""
    try:
        await mandates.check_standing(services, mandate, ticket.audience)
    except mandates.Lapsed:
        async with run.write() as tx:
            if await mandates.pass_to_newer_request(services, tx, ticket, mandate):
                return False
        raise
    if ticket.pull_number and (state := (await services.forge.pull(ticket.repo, ticket.pull_number)).state) != "open":
        async with run.write() as tx:
            await care.pull_ended(services, tx, await tickets.get(tx, ticket.id), Stage(state))
        return True
    if mandate.is_silent and not ticket.pull_number:
        await pauses.check(services, ticket.repo)
        await claims.check_threads(services, ticket, mandate)
    is_kept = ticket.workspace is not None and await services.workspaces.exists(ticket.workspace)
    position = await CatchUp(services, run, ticket, mandate).position(may_move=not is_kept)
    if position.subject:
        await reviewing.follow_subject(services, run, ticket, position.subject)
    base = position.ticket.base
    assert base is not None
    checkout = await services.workspaces.prepare(ticket.repo, services.repos[ticket.repo], base, position.trusted)
    transcript = await Transcript.load(run)
    async with _sandbox(services, run, position, mandate, checkout, is_kept) as sandbox:
        notices = [_REOPENED if is_kept else _REBUILT] if transcript.messages else []
        return await Worker(services, transcript, position, mandate, checkout, sandbox, notices).work()


@asynccontextmanager
async def _sandbox(
    services: Services, run: Run, position: Position, mandate: Mandate, checkout: Checkout, is_kept: bool
) -> AsyncIterator[Sandbox]:
    ticket, workspaces, network = position.ticket, services.workspaces, Network(hosts=tuple(mandate.hosts))
    name = ticket.workspace if ticket.workspace and is_kept else new_name(f"t{ticket.id}")
    try:
        if is_kept:
            async with workspaces.open(name, network=network) as sandbox:
                yield sandbox
            return
        async with workspaces.create(name, checkout, position.start, mandate.branch, network) as sandbox:
            async with run.write() as tx:
                await tickets.update(tx, ticket.id, workspace=name)
            yield sandbox
    finally:
        async with run.database.read() as reader:
            is_needed = (await tickets.get(reader, ticket.id)).workspace == name
        if not is_needed:
            await workspaces.remove(name)


async def _handle(services: Services, run: Run, ticket: Ticket, error: Exception) -> None:
    if not isinstance(error, Unavailable | EnvironmentFailed | Refused):
        log.exception("A Worker's run failed", ticket=f"t{ticket.id}")
    async with run.write() as tx:
        if (await tickets.get(tx, ticket.id)).stage is not Stage.WORKING:
            return
        match error:
            case Unavailable():
                failures = await agents.count_failure(tx, run.key)
                await stages.move(
                    services, tx, ticket.id, Stage.QUEUED, status=services.redact(f"Will be tried again. {error}")
                )
                delay = backoff(failures, error.retry_after)
                await agents.update(tx, run.key, not_before=time.time() + delay)
                await services.runtime.wake_later(tx, run.key, delay)
                waiting = await debts.requests_of(tx, ticket.id)
                await speech.tell_of_outage(services, tx, error, failures, waiting)
            case EnvironmentFailed():
                await speech.tell_of_broken_environment(services, tx, str(error), error.output)
                await life.fail(services, tx, ticket.id, f"{error} An admin has to mend that.", environment_failed=True)
            case Refused():
                await life.fail(services, tx, ticket.id, str(error))
                if not isinstance(error, mandates.Lapsed):
                    text = f"I cannot work on {ticket.repo}: {error}"
                    await speech.tell_admins(services, tx, f"refused:{ticket.repo}:{speech.today()}", text)
            case _:
                text = f"Work on t{ticket.id} ended with an internal error. The service's log has the details."
                await speech.tell_admins(services, tx, f"internal:{speech.today()}", text)
                await life.fail(services, tx, ticket.id, text)
