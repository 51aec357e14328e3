"""One run of a Worker: from a queued Ticket to an open sandbox, and what happens when something breaks."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import structlog

from engine.agent.transcript import Transcript
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import Network, Sandbox
from engine.domain.retries import backoff
from engine.domain.work import RUNNABLE, Mandate, Stage, Ticket
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import agents, results, tickets, triggers
from engine.tickets import life, mandates, pauses, speech, stages
from engine.worker.worker import Worker
from engine.workspace.workspaces import Checkout, EnvironmentFailed, new_name

log = structlog.get_logger()

_REOPENED = "Your sandbox was restarted. The files in /workspace are as you left them; jobs and /tmp are gone."
_REBUILT = "You have a new sandbox. It has your last saved changes; jobs, /tmp and ignored files are gone."


async def work(services: Services, run: Run) -> None:
    ticket_id = int(run.subject)
    async with run.write() as tx:
        ticket = await tickets.get(tx, ticket_id)
        # While it rests, a later run is queued already; trying now would start a second chain of retries.
        if ticket.stage not in RUNNABLE or await agents.is_resting(tx, run.key):
            return
        mandate = await tickets.mandate(tx, ticket_id)
        await stages.move(tx, ticket_id, Stage.WORKING)
    try:
        await _work(services, run, ticket, mandate)
    except (Fenced, StoreDown):
        raise
    except Exception as error:
        await _handle(services, run, ticket, error)


async def _work(services: Services, run: Run, ticket: Ticket, mandate: Mandate) -> None:
    await mandates.check_standing(services, mandate, ticket.audience)
    if mandate.is_silent:
        await pauses.check(services, ticket.repo)
    ticket = await _with_base(services, run, ticket)
    assert ticket.base is not None
    checkout = await services.workspaces.prepare(ticket.repo, services.repos[ticket.repo], ticket.base)
    transcript = await Transcript.load(run)
    async with _sandbox(services, run, ticket, mandate, checkout) as (sandbox, notice):
        notices = [notice] if transcript.messages else []
        await Worker(services, transcript, ticket, mandate, checkout, sandbox, notices).work()


async def _with_base(services: Services, run: Run, ticket: Ticket) -> Ticket:
    """A Ticket starts from the newest commit, and keeps that base."""
    mirror = services.workspaces.mirror(ticket.repo)
    if ticket.base and await mirror.has(ticket.base):
        return ticket
    branch = (
        ticket.base_branch
        or services.repos[ticket.repo].base
        or (await services.forge.repository(ticket.repo)).default_branch
    )
    if not (newest := await mirror.fetch_if_any(branch)):
        raise Refused(f"{ticket.repo} has no branch {branch}. An admin can name another as its `base`.")
    ticket = replace(ticket, base_branch=branch, base=ticket.base or newest)
    async with run.write() as tx:
        await tickets.update(tx, ticket.id, base_branch=branch, base=ticket.base)
    return ticket


@asynccontextmanager
async def _sandbox(
    services: Services, run: Run, ticket: Ticket, mandate: Mandate, checkout: Checkout
) -> AsyncIterator[tuple[Sandbox, str]]:
    workspaces, network = services.workspaces, Network(hosts=tuple(mandate.hosts))
    is_kept = ticket.workspace is not None and await workspaces.exists(ticket.workspace)
    name = ticket.workspace if ticket.workspace and is_kept else new_name(f"t{ticket.id}")
    try:
        if is_kept:
            async with workspaces.open(name, network=network) as sandbox:
                yield sandbox, _REOPENED
            return
        async with run.database.read() as reader:
            save = await results.save(reader, ticket.id)
        if save:
            await checkout.mirror.take(save.pack)
        commit = save.head if save else checkout.base
        async with workspaces.create(name, checkout, commit, mandate.branch, network) as sandbox:
            async with run.write() as tx:
                await tickets.update(tx, ticket.id, workspace=name)
            yield sandbox, _REBUILT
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
                await stages.move(tx, ticket.id, Stage.QUEUED, status=services.redact(f"Will be tried again. {error}"))
                delay = backoff(failures, error.retry_after)
                await agents.update(tx, run.key, not_before=time.time() + delay)
                await services.runtime.wake_later(tx, run.key, delay)
                waiting = await triggers.by_ids(tx, await triggers.open_debts(tx, ticket.id))
                await speech.tell_of_outage(services, tx, error, failures, list(waiting.values()))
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
