"""When silent work in a repository pauses. Silence must not hide that, so the admins are told."""

import time

from engine.services import Services
from engine.store import tickets
from engine.tickets import speech
from engine.tickets.mandates import Lapsed

_ENVIRONMENT_FAILURES = 3
_ENVIRONMENT_WINDOW_SECONDS = 3600


async def check(services: Services, repo: str) -> None:
    """Raises `Lapsed` while silent work is paused."""
    async with services.database.read() as reader:
        failures = await tickets.count_environment_failures(reader, repo, time.time() - _ENVIRONMENT_WINDOW_SECONDS)
    if failures >= _ENVIRONMENT_FAILURES:
        cause, once = (
            "its `setup` or `test` keeps failing. I try again within the hour",
            f"broken:{speech.today()}",
        )
    elif unreviewed := await _too_many_unreviewed(services, repo):
        numbers = ", ".join(f"#{number}" for number in unreviewed)
        cause, once = f"my pull requests {numbers} have no review. Review, merge or close one", numbers
    else:
        return
    reason = f"Silent work in {repo} is paused: {cause}."
    async with services.database.write() as tx:
        await speech.tell_admins(services, tx, f"paused:{repo}:{once}", reason)
    raise Lapsed(reason)


async def _too_many_unreviewed(services: Services, repo: str) -> list[int]:
    limit = services.limits.unreviewed_silent_pulls
    async with services.database.read() as reader:
        in_review = await tickets.silent_in_review(reader, repo)
    if len(in_review) < limit:
        return []
    unreviewed = []
    for number in (ticket.pull_number for ticket in in_review if ticket.pull_number):
        # Asked directly: polling may not have seen a merge yet.
        if (await services.forge.pull(repo, number)).state == "open" and not await services.forge.is_reviewed(
            repo, number
        ):
            unreviewed.append(number)
    return sorted(unreviewed) if len(unreviewed) >= limit else []
