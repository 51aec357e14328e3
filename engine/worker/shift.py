"""One run of a Worker: from a queued Ticket to an open sandbox, and what happens when something breaks."""

import time

import structlog

from engine.agent.transcript import Transcript
from engine.domain.errors import Refused, StoreDown, Unavailable
from engine.domain.machine import Offline
from engine.domain.retries import backoff
from engine.domain.work import RUNNABLE, Mandate, Stage, Ticket
from engine.runtime import Fenced, Run
from engine.services import Services
from engine.store import agents, debts, tickets
from engine.tickets import care, claims, expiry, life, mandates, pauses, speech, stages, waiting
from engine.worker import placing, reviewing
from engine.worker.branch import CatchUp
from engine.worker.reach import Reach
from engine.worker.worker import Worker
from engine.workspace.checkouts import EnvironmentFailed
from engine.workspace.opening import in_background

log = structlog.get_logger()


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
    """False if the Worker has to begin again, with commits that it lacked, under a new Mandate, or elsewhere."""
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
    async with services.workspaces.turn_of(ticket.id):
        return await _work_in_sandbox(services, run, ticket, mandate)


async def _work_in_sandbox(services: Services, run: Run, ticket: Ticket, mandate: Mandate) -> bool:
    if ticket.workspace:
        async with run.database.read() as reader:
            ticket = await tickets.get(reader, ticket.id)  # It may just have been put away.
    place = await placing.find(services, run, ticket)
    position = await CatchUp(services, run, place.ticket, mandate).position(may_move=not place.is_kept)
    if position.subject:
        await reviewing.follow_subject(services, run, ticket, position.subject)
    transcript, reach = await Transcript.load(run), Reach(services, run, position.ticket, mandate)
    checkout = await placing.check_out(services, place, position, has_begun=transcript.usage.steps > 0)
    await reach.follow(mandate)
    async with run.database.read() as reader:
        has_failed = await agents.failures(reader, run.key) > 0
    opening = placing.sandbox(services, run, place, position, mandate, checkout, reach.network)
    try:
        async with in_background(opening) as sandbox:
            if place.computer or has_failed or not await services.workspaces.find_warm(checkout):
                await sandbox.ready()  # No token is spent on work that may not start.
            return await Worker(services, transcript, place, position, mandate, checkout, sandbox, reach).work()
    except placing.Turned:
        return False
    except Unavailable:
        if services.workspaces.fleet.is_online(checkout.machine or ticket.machine):
            raise
        return False  # It looks for its place again, which is no failure to report.


async def _handle(services: Services, run: Run, ticket: Ticket, error: Exception) -> None:
    if not isinstance(error, Unavailable | EnvironmentFailed | Refused):
        log.exception("A Worker's run failed", ticket=f"t{ticket.id}")
    async with run.write() as tx:
        if (ticket := await tickets.get(tx, ticket.id)).stage is not Stage.WORKING:
            return
        match error:
            # One that has something on its way out must not look as if it waited for that.
            case Offline() if not ticket.submission_id:
                await waiting.wait_for_machine(services, tx, ticket)
            case Unavailable():
                failures = await agents.count_failure(tx, run.key)
                await stages.move(
                    services, tx, ticket.id, Stage.QUEUED, status=services.redact(f"Will be tried again. {error}")
                )
                delay = backoff(failures, error.retry_after)
                await agents.update(tx, run.key, not_before=time.time() + delay)
                await services.runtime.wake_later(tx, run.key, delay)
                await speech.tell_of_outage(services, tx, error, failures, await debts.requests_of(tx, ticket.id))
            case EnvironmentFailed():
                await speech.tell_of_broken_environment(services, tx, str(error), error.output)
                await life.fail(
                    services,
                    tx,
                    ticket.id,
                    f"{error} An admin has to mend that; then ask me again.",
                    environment_failed=True,
                )
            case Refused():
                await life.fail(services, tx, ticket.id, str(error))
                if not isinstance(error, mandates.Lapsed):
                    text = f"I cannot work on {ticket.repo}: {error}"
                    await speech.tell_admins(services, tx, f"refused:{ticket.repo}:{speech.today()}", text)
            case _:
                text = f"Work on t{ticket.id} ended with an internal error. The service's log has the details."
                await speech.tell_admins(services, tx, f"internal:{speech.today()}", text)
                await life.fail(services, tx, ticket.id, text)
