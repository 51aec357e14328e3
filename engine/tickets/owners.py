"""So that a pull request can be merged: one person is asked to review it, and a missing signature is noticed."""

from collections import Counter
from contextlib import suppress

from engine.domain import codeowners
from engine.domain.errors import Refused
from engine.domain.work import Ticket
from engine.services import Services
from engine.store import tickets
from engine.store.effects import Effect
from engine.tickets import links, mandates, speech

ASK_FOR_REVIEW = "review"
_CANDIDATES = 5


async def ask_for_review(services: Services, effect: Effect) -> None:
    """Of those who have reviewed it before, or else of its one owner."""
    async with services.database.read() as reader:
        ticket = await tickets.get(reader, effect.payload["ticket_id"])
    if ticket.repo not in services.repos or not ticket.pull_number or not ticket.has_open_pull:
        return
    for reviewer in effect.payload["again"]:
        with suppress(Refused):
            await services.forge.request_review(ticket.repo, ticket.pull_number, reviewer)
    if effect.payload["again"]:
        return
    await _check_signatures(services, ticket)
    for candidate in (await _candidates(services, ticket, effect.payload["head"]))[:_CANDIDATES]:
        with suppress(Refused):
            await services.forge.request_review(ticket.repo, ticket.pull_number, candidate)
            return


async def _candidates(services: Services, ticket: Ticket, head: str) -> list[str]:
    assert ticket.base is not None
    async with services.database.read() as reader:
        mandate, origin = await mandates.at_home(reader, ticket)
        accounts = await links.accounts(services, reader)
    requester = accounts.get(mandate.requester) if services.is_chat(origin.key) else mandate.requester
    mirror = services.workspaces.mirror(ticket.repo)
    files = await mirror.files(ticket.base)
    rules = next((files[path] for path in codeowners.PLACES if path in files), None)
    changed = [change.path for change in await mirror.changes(ticket.base, head)]
    votes = Counter(codeowners.owners(await mirror.read(rules), changed) if rules else ())
    people_first = sorted((owner for owner, _ in votes.most_common()), key=lambda owner: "/" in owner)
    return [requester, *people_first] if requester and not mandate.is_silent else people_first


async def _check_signatures(services: Services, ticket: Ticket) -> None:
    assert ticket.base_branch is not None
    with suppress(Refused):
        if not services.git.signing_key and await services.forge.demands_signatures(ticket.repo, ticket.base_branch):
            text = (
                f"{ticket.repo} takes only signed commits, so {ticket.pull_url} cannot be merged as it is. "
                "Set `signing_key` under `[git]` in hushfix.toml."
            )
            async with services.database.write() as tx:
                await speech.tell_admins(services, tx, f"unsigned:{ticket.repo}:{speech.today()}", text)
