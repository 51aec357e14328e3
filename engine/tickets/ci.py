"""Waiting for CI, where the suite is left to it: the pull request is announced once that is green."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import structlog

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import CheckState
from engine.domain.source import Event
from engine.domain.wording import one_line
from engine.domain.work import LISTENING, RUNNABLE, Report, ReportKind, Stage, Ticket
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import effects, results, tickets
from engine.store.database import Reader, Transaction
from engine.store.effects import Effect
from engine.tickets import landing, leaves, reports, speech, stages, standing, withheld
from engine.tickets.withheld import Watch

log = structlog.get_logger()

# In units of `ci_settle_seconds`: how long a check that may never come is given to appear.
_PATIENCE = 10


@dataclass(frozen=True)
class _Status:
    is_green: bool
    trouble: str
    """What is said if it stays so."""
    settle: float | None
    """For how many units it must not change, to be final. None: only the time limit ends the wait."""
    is_red: bool = False


def left_alone(ticket: Ticket, check: str) -> str:
    """Names the one remark that this check fails on the base too."""
    return f"failed-before:t{ticket.id}:{check}"


async def look(services: Services, effect: Effect) -> Conclusion | None:
    watch = Watch(**effect.payload)
    async with services.database.read() as reader:
        ticket = await tickets.get(reader, watch.ticket_id)
    if not _is_waiting(ticket, watch):
        return None
    if ticket.repo not in services.repos:
        return partial(_give_up, services, watch, "I can no longer see its CI", is_red=False)
    try:
        return await _look(services, ticket, replace(watch, failures=0))
    except (Refused, Unavailable) as error:  # Only a look leads to the next one, so none may fail.
        log.warning("CI could not be read", ticket=f"t{ticket.id}", error=str(error))
        if watch.failures < _PATIENCE or time.time() - watch.since < services.limits.ci_minutes * 60:
            return partial(withheld.look_later, services, watch=replace(watch, failures=watch.failures + 1))
        return partial(_give_up, services, watch, "I cannot read its CI", is_red=False)


async def _look(services: Services, ticket: Ticket, watch: Watch) -> Conclusion:
    assert ticket.pull_number is not None
    # Its head may be a person's commit by now, and CI then drops ours.
    pull = await services.forge.pull(ticket.repo, ticket.pull_number)
    checks = await services.forge.checks(ticket.repo, pull.commit) if pull.state == "open" else {}
    now, seen = time.time(), hashlib.sha256(repr((pull.commit, sorted(checks.items()))).encode()).hexdigest()
    if seen != watch.seen:
        watch = replace(watch, seen=seen, changed_at=now)
    status, limits = await _judge(services, ticket, pull.commit, checks), services.limits
    is_settled = status.settle is not None and now - watch.changed_at >= status.settle * limits.ci_settle_seconds
    is_overdue = now - watch.since >= limits.ci_minutes * 60
    if pull.state != "open" or not (is_settled or (is_overdue and not status.is_green)):
        return partial(withheld.look_later, services, watch=watch)
    if not status.is_green:
        return partial(_give_up, services, watch, status.trouble, is_red=status.is_red)
    if lapse := (await standing.why_lapsed(services, ticket.id))[1]:
        return partial(_give_up, services, watch, f"I have stopped. {lapse.rstrip('.')}", is_red=True)
    return partial(_announce, services, watch)


def _is_waiting(ticket: Ticket, watch: Watch) -> bool:
    """After a hold or a stop, the watch begins anew when the Worker's next turn ends."""
    return ticket.awaits_ci == watch.awaited and ticket.stage in LISTENING


async def _judge(services: Services, ticket: Ticket, commit: str, checks: dict[str, CheckState]) -> _Status:
    assert ticket.base is not None
    required = services.repos[ticket.repo].ci_checks

    def those(state: CheckState) -> list[str]:
        return sorted(name for name, found in checks.items() if found is state)

    async with services.database.read() as reader:
        inherited = [
            name for name in those(CheckState.FAILED) if await effects.by_once(reader, left_alone(ticket, name))
        ]
        was_tried = commit in await tickets.repaired_heads(reader, ticket.id, Event.CHECK_FAILED)
        is_ours = commit in await results.submitted_heads(reader, ticket.id)
    # A check that was red before could hide a new failure, unless the operator has said that the suite is elsewhere.
    failed = [name for name in those(CheckState.FAILED) if name not in inherited or not required or name in required]
    unfinished = those(CheckState.RUNNING) + those(CheckState.CUT_SHORT)
    if failed:
        is_inherited = set(failed) <= set(inherited)
        trouble = f"CI fails at {_names(failed)}{', as it does on the base branch' * is_inherited}"
        is_final = not those(CheckState.RUNNING) and (is_inherited or was_tried or not is_ours)
        return _Status(False, trouble, 1 if is_final else None, is_red=True)
    if missing := unfinished or [name for name in required if checks.get(name) is not CheckState.PASSED]:
        return _Status(False, f"CI has not finished {_names(missing)} in time", None)
    expected = required or (await services.forge.checks(ticket.repo, ticket.base)).keys()
    if not those(CheckState.PASSED):
        return _Status(False, "I have seen no CI run on it", None if expected else _PATIENCE)
    # What ran on the base may be late here, or may run only there.
    return _Status(True, "", 1 if set(expected) <= checks.keys() else _PATIENCE)


def _names(checks: Sequence[str]) -> str:
    return ", ".join(f"“{one_line(name, 60)}”" for name in checks[:3]) + " and more" * (len(checks) > 3)


async def _announce(services: Services, watch: Watch, tx: Transaction) -> None:
    if not _is_waiting(ticket := await tickets.get(tx, watch.ticket_id), watch):
        return
    news, submission = await withheld.news(tx, ticket.id), await results.submission(tx, watch.awaited)
    pays = await withheld.debts_of(tx, ticket)
    await _stop_waiting(services, tx, ticket, (await results.submission(tx, news.summary_of)).summary)
    await landing.tell(services, tx, ticket, submission, news, pays, "CI is green")


async def _give_up(services: Services, watch: Watch, trouble: str, tx: Transaction, is_red: bool) -> None:
    if not _is_waiting(ticket := await tickets.get(tx, watch.ticket_id), watch):
        return
    if await _is_busy(tx, ticket):  # It may be about to mend that.
        await withheld.look_later(services, tx, watch)
    elif not await end_without_green(services, tx, ticket, trouble) and not is_red:
        text = (
            f"I have not announced {ticket.pull_url}: its suite is left to CI, but {trouble}. "
            "Check that CI runs on my branches, or change `suite` in hushfix.toml."
        )
        await speech.tell_admins(services, tx, f"ci:t{ticket.id}:{watch.awaited}", text)


async def end_without_green(services: Services, tx: Transaction, ticket: Ticket, trouble: str) -> bool:
    """Tells those who asked, if the Ticket waits for CI. False if there is nobody to tell."""
    if not ticket.awaits_ci:
        return False
    news, pays = await withheld.news(tx, ticket.id), await withheld.debts_of(tx, ticket)
    to = [] if (await tickets.mandate(tx, ticket.id)).is_silent else news.to
    text = f"I pushed a fix that its own tests prove, but the whole suite is left to CI, and {trouble}."
    await _stop_waiting(services, tx, ticket, text)
    await withheld.keep(tx, ticket.id, replace(news, to=[], is_given_up=bool(pays or to)))
    if pays or to:
        failure = Report(ticket.id, ReportKind.FAILURE, text, f"{ticket.pull_url} (CI has not passed)", pays, to)
        await reports.tell_of_failure(services, tx, failure)
    return bool(pays or to)


async def merged_meanwhile(services: Services, tx: Transaction, ticket: Ticket) -> None:
    """A merge answers those who asked. Those who did not still hear nothing."""
    if pays := await withheld.debts_of(tx, ticket):
        summary = (await results.submission(tx, (await withheld.news(tx, ticket.id)).summary_of)).summary
        fact = f"{ticket.pull_url} (merged while I waited for its CI)"
        await reports.pass_on(services, tx, Report(ticket.id, ReportKind.PULL_REQUEST, summary, fact, pays), True)


async def _is_busy(reader: Reader, ticket: Ticket) -> bool:
    asks_leave = bool(await leaves.awaited(reader, ticket.id))
    return ticket.stage in RUNNABLE or ticket.submission_id is not None or ticket.awaits_machine or asks_leave


async def _stop_waiting(services: Services, tx: Transaction, ticket: Ticket, status: str) -> None:
    await tickets.update(tx, ticket.id, awaits_ci=None)
    if ticket.stage is Stage.WAITING and not await _is_busy(tx, ticket):
        await stages.move(services, tx, ticket.id, Stage.NEEDS_REVIEW, status=status)
