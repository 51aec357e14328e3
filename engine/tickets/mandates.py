"""Mandates: written by code from a Trigger's admission, and checked again before anything goes out."""

import secrets
from contextlib import suppress

from engine.domain.agents import worker_of
from engine.domain.audience import Audience, Circle
from engine.domain.errors import Refused, Unavailable
from engine.domain.policy import Mode, Repo, Strength
from engine.domain.work import Mandate, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, tickets
from engine.store.database import Transaction


class Lapsed(Refused):
    """The Policy does not allow this work now. Nothing is broken."""


async def grant(
    services: Services, tx: Transaction, ticket: Ticket, trigger: StoredTrigger, branch: str | None
) -> None:
    spent = await agents.usage(tx, worker_of(ticket.id))
    await tickets.add_mandate(
        tx,
        ticket_id=ticket.id,
        trigger_id=trigger.id,
        source=trigger.key.partition(":")[0],
        channel=trigger.channel,
        requester=trigger.sender_id,
        words=trigger.text,
        strength=trigger.strength,
        policy_version=services.policy_version,
        rule=trigger.rule,
        repo=ticket.repo,
        # No word of the request: a branch's name is published without review. The random part keeps
        # a new database off an old one's branches.
        branch=branch or f"hushfix/t{ticket.id}-{secrets.token_hex(3)}",
        hosts=list(services.repos[ticket.repo].allow_hosts),
        max_steps=spent.steps + services.limits.steps,
        max_tokens=spent.tokens + services.limits.tokens,
    )


async def reachable_repos(services: Services, audience: Audience) -> dict[str, Repo]:
    """The repositories that an Audience may know of and work on."""
    reachable = {}
    for name, repo in services.repos.items():
        with suppress(Refused, Unavailable):
            if await _may_reach(services, audience, name):
                reachable[name] = repo
    return reachable


async def _may_reach(services: Services, audience: Audience, repo: str) -> bool:
    return (
        Circle.REPOSITORY in audience.circles_read
        or repo in services.policy.channel(audience.scope).repos
        or not (await services.forge.repository(repo)).private
    )


async def check_standing(services: Services, mandate: Mandate, audience: Audience) -> None:
    """Raises `Lapsed` if today's Policy would not grant this Mandate."""
    policy = services.policy
    if mandate.repo not in services.repos or not await _may_reach(services, audience, mandate.repo):
        raise Lapsed(f"{mandate.repo} is no longer open to this conversation.")
    requester = await services.sources[mandate.source].sender(mandate.requester)
    if policy.strength(requester, addressed=not mandate.is_silent) is Strength.NOT_ADMITTED:
        raise Lapsed("The person who raised this may no longer request work.")
    if mandate.is_silent and policy.mode_in(mandate.channel) not in (Mode.SHADOW, Mode.AUTO):
        raise Lapsed("Silent work has been switched off in this channel.")
    if mandate.is_silent and mandate.rule not in policy.active_rules:
        raise Lapsed(f"The rule {mandate.rule} has been switched off.")
