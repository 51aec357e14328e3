"""Mandates: written by code from a Trigger's admission, and checked again before anything goes out."""

import secrets
from contextlib import suppress

from engine.domain.agents import worker_of
from engine.domain.audience import Audience, Circle
from engine.domain.errors import Refused, Unavailable
from engine.domain.policy import Mode, Repo, Strength
from engine.domain.work import Mandate, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, tickets, triggers
from engine.store.database import Reader, Transaction


class Lapsed(Refused):
    """The Policy does not allow this work now. Nothing is broken."""


async def grant(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, strength: Strength
) -> None:
    spent = await agents.usage(tx, worker_of(ticket.id))
    earlier = await tickets.all_mandates(tx, ticket.id)
    await tickets.add_mandate(
        tx,
        ticket_id=ticket.id,
        trigger_id=trigger.id,
        source=trigger.key.partition(":")[0],
        channel=trigger.channel,
        requester=trigger.sender_id,
        words=trigger.text,
        strength=strength,
        policy_version=services.policy_version,
        rule=trigger.rule,
        repo=ticket.repo,
        # No word of the request: a branch's name is published without review. The random part keeps
        # a new database off an old one's branches.
        branch=earlier[0].branch if earlier else f"{services.git.branch_prefix}t{ticket.id}-{secrets.token_hex(3)}",
        hosts=list(services.repos[ticket.repo].allow_hosts),
        max_steps=spent.steps + services.limits.steps,
        max_tokens=spent.tokens + services.limits.tokens,
    )


async def is_half_spent(services: Services, reader: Reader, mandate: Mandate) -> bool:
    spent, limits = await agents.usage(reader, worker_of(mandate.ticket_id)), services.limits
    return mandate.max_steps - spent.steps < limits.steps / 2 or mandate.max_tokens - spent.tokens < limits.tokens / 2


async def at_home(reader: Reader, ticket: Ticket) -> tuple[Mandate, StoredTrigger]:
    """The newest Mandate from within the Ticket's own Audience. Only there can people judge what may leave it."""
    granted = await tickets.all_mandates(reader, ticket.id)
    origins = await triggers.by_ids(reader, [mandate.trigger_id for mandate in granted])
    mandate = next((m for m in granted if origins[m.trigger_id].audience == ticket.audience), granted[-1])
    return mandate, origins[mandate.trigger_id]


async def began_unasked(reader: Reader, ticket: Ticket) -> bool:
    """Nobody has asked for it anywhere but on its own pull request."""
    granted = await tickets.all_mandates(reader, ticket.id)
    origins = await triggers.by_ids(reader, [mandate.trigger_id for mandate in granted])
    return all(mandate.is_silent or ticket.owns_pull_of(origins[mandate.trigger_id]) for mandate in granted)


async def is_overheard_in_private(reader: Reader, ticket: Ticket) -> bool:
    """Its Approvals go to a direct message. The model there must not learn of it, so only a file may say more."""
    return ticket.audience.is_private and (await at_home(reader, ticket))[0].is_silent


async def reasons_to_ask(reader: Reader, ticket: Ticket, closed_reads: int, is_public: bool) -> list[str]:
    """Why a person must see the exact words before they go to the Ticket's repository."""
    conditions = {
        "it comes from a private conversation": await is_overheard_in_private(reader, ticket),
        "this work has been on your computer": ticket.owner is not None,
        "the repository is public and the conversation is not": is_public and closed_reads > ticket.cleared_reads,
    }
    return [reason for reason, holds in conditions.items() if holds]


def has_say_over(services: Services, trigger: StoredTrigger, repo: str) -> bool:
    """Write permission on one repository says nothing about another."""
    return services.is_chat(trigger.key) or trigger.channel == repo


def may_start_in(services: Services, trigger: StoredTrigger, repo: str) -> bool:
    return has_say_over(services, trigger, repo) and services.policy.opens(repo, trigger.channel)


async def reachable_repos(services: Services, audience: Audience) -> dict[str, Repo]:
    """The repositories that an Audience may know of and work on."""
    reachable = {}
    for name, repo in services.repos.items():
        with suppress(Refused, Unavailable):
            if await _may_reach(services, audience, name):
                reachable[name] = repo
    return reachable


async def _may_reach(services: Services, audience: Audience, repo: str) -> bool:
    if services.policy.reads(audience, Audience(Circle.REPOSITORY, repo)):
        return True
    return audience.circle is not Circle.REPOSITORY and not (await services.forge.repository(repo)).private


async def check_standing(services: Services, mandate: Mandate, audience: Audience) -> None:
    """Raises `Lapsed` if today's Policy would not grant this Mandate."""
    closed = Lapsed(f"{mandate.repo} is no longer open to this conversation.")
    if mandate.repo not in services.repos:
        raise closed
    requester = await services.source_of(mandate.source).sender(mandate.requester, mandate.channel)
    await services.steering.refresh()
    if not await _may_reach(services, audience, mandate.repo) or not services.policy.opens(
        mandate.repo, mandate.channel
    ):
        raise closed
    async with services.database.read() as reader:
        origin = await triggers.get(reader, mandate.trigger_id)
    policy, site = services.policy, origin.site
    addressed, unaddressed = (policy.strength(requester, site, addressed) for addressed in (True, False))
    if mandate.is_silent:
        is_admitted = unaddressed is not Strength.NOT_ADMITTED or addressed is Strength.INFERRED
    else:
        is_admitted = Strength.EXPLICIT in (addressed, unaddressed)
    if not is_admitted:
        raise Lapsed("The person who raised this may no longer request work.")
    if mandate.is_silent and policy.mode_in(site) not in (Mode.SHADOW, Mode.AUTO):
        raise Lapsed("Silent work has been switched off in this channel.")
    if mandate.is_silent and mandate.rule not in policy.rules_in(mandate.channel):
        raise Lapsed(f"The rule {mandate.rule} has been switched off.")


async def pass_to_newer_request(services: Services, tx: Transaction, ticket: Ticket, lapsed: Mandate) -> bool:
    """Someone else may want the work too, and have the standing."""
    newer = [request for request in await debts.requests_of(tx, ticket.id) if request.id > lapsed.trigger_id]
    if is_wanted := bool(newer) and ticket.repo in services.repos:
        await grant(services, tx, ticket, newer[-1], Strength.EXPLICIT)
    return is_wanted
