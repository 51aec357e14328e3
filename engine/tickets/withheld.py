"""News of a pull request that is kept back until its CI is green. It outlives repairs, which add to it."""

import json
import time
from dataclasses import asdict, dataclass, field

from engine.domain.work import Ticket
from engine.services import Services
from engine.store import bookmarks, debts, effects, results
from engine.store.database import Reader, Transaction

LOOK_AT_CI = "ci"


@dataclass(frozen=True)
class News:
    is_first: bool = False
    """Nobody has been told of the pull request yet."""
    summary_of: int = 0
    """The Submission whose summary says it best. That of a repair is about the repair."""
    to: list[int] = field(default_factory=list)
    """The remarks, other than requests, that led to it."""
    reviewers: list[str] = field(default_factory=list)
    """Those who are to be asked for another review."""
    is_given_up: bool = False
    """Those who asked have been told that CI did not pass."""


@dataclass(frozen=True)
class Watch:
    """What one look at CI hands on to the next."""

    ticket_id: int
    awaited: int
    since: float
    seen: str = ""
    changed_at: float = 0
    failures: int = 0
    """Looks in a row that could not read it."""


async def news(reader: Reader, ticket_id: int) -> News:
    return News(**json.loads(await bookmarks.get(reader, _name(ticket_id)) or "{}"))


async def keep(tx: Transaction, ticket_id: int, kept: News) -> None:
    await bookmarks.put(tx, _name(ticket_id), json.dumps(asdict(kept)))


async def debts_of(reader: Reader, ticket: Ticket) -> list[int]:
    """The requests that the news will answer."""
    answers = (await results.submission(reader, ticket.awaits_ci)).answers if ticket.awaits_ci else []
    return [debt for debt in await debts.open_for(reader, ticket.id) if debt in answers]


async def watch_ci(services: Services, tx: Transaction, ticket: Ticket) -> None:
    """Does nothing if the Ticket waits for no CI, or that is being watched."""
    if ticket.awaits_ci:
        watch = Watch(ticket.id, ticket.awaits_ci, time.time())
        if all(effect.lane != _lane(watch) for effect in await effects.heads(tx)):
            await look_later(services, tx, watch)


async def look_later(services: Services, tx: Transaction, watch: Watch) -> None:
    """The longer nothing has changed, the less often."""
    settle, quiet = services.limits.ci_settle_seconds, time.time() - (watch.changed_at or watch.since)
    await services.outbox.add(tx, _lane(watch), LOOK_AT_CI, asdict(watch), delay=min(max(quiet, settle) / 4, settle))


def _name(ticket_id: int) -> str:
    return f"news of t{ticket_id}"


def _lane(watch: Watch) -> str:
    return f"{LOOK_AT_CI}:t{watch.ticket_id}:{watch.awaited}"
