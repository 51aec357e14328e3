"""Stage two of the gate: a model with no memory judges one Audience's chatter against the rules."""

import asyncio
import time
from itertools import islice

import structlog
from pydantic import BaseModel, Field

from engine.agent import prompts
from engine.agent.asking import ask_once
from engine.agent.cards import Cards
from engine.domain.agents import router_of
from engine.domain.audience import Audience
from engine.domain.errors import Refused, Unavailable
from engine.domain.policy import Mode
from engine.domain.retries import backoff
from engine.domain.wording import one_line
from engine.domain.work import Outcome, StoredTrigger
from engine.runtime import Run
from engine.services import Services
from engine.store import agents, triggers
from engine.store.agents import Item
from engine.store.database import Transaction
from engine.tickets import history, inboxes, mandates, speech

log = structlog.get_logger()

_BATCH = 20
_CALLS_AT_ONCE = 8
_CHARACTERS = 1500
# A conversation that never pauses is still read, after this many settling times.
_LONGEST_WAIT = 4


class Match(BaseModel):
    message: str = Field(description="Its id, such as m12")
    rule: str = Field(description="The rule's name")
    reason: str = Field(description="What is reported, in one short sentence")


class Verdict(BaseModel):
    """Name the candidates that match a rule. Usually none does: then give an empty list."""

    matches: list[Match]


class Triage:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def __call__(self, run: Run) -> None:
        settle = self._services.limits.settle_seconds
        while True:
            async with run.database.read() as reader:
                items = await agents.items(reader, run.key, _BATCH * _CALLS_AT_ONCE)
            if not items:
                return
            due = min(items[-1].created_at + settle, items[0].created_at + settle * _LONGEST_WAIT)
            if due > time.time():
                await asyncio.sleep(due - time.time())
                continue
            judged = await asyncio.gather(
                *(self._judge(run, batch) for batch in _batches(items)), return_exceptions=True
            )
            for error in filter(None, judged):
                raise error

    async def _judge(self, run: Run, batch: list[Item]) -> None:
        services = self._services
        async with run.database.read() as reader:
            candidates = await triggers.by_ids(reader, [item.trigger_id for item in batch if item.trigger_id])
        await history.complete(services, candidates.values())
        try:
            matches, otherwise = await self._ask(Audience.parse(run.subject), candidates), "it matches no rule"
        except Unavailable as error:
            await self._try_later(run, batch, error)
            return
        except Refused as error:
            if len(batch) > 1:
                await self._judge(run, batch[: len(batch) // 2])
                await self._judge(run, batch[len(batch) // 2 :])
                return
            matches, otherwise = {}, f"triage failed: {error}"
            async with run.write() as tx:
                await speech.tell_admins(services, tx, f"triage:{speech.today()}", f"Triage skipped a message. {error}")
        async with run.write() as tx:
            for trigger in (await triggers.by_ids(tx, candidates)).values():
                if trigger.outcome is not Outcome.IN_TRIAGE:
                    continue  # Deleted meanwhile, or edited into a request.
                if match := matches.get(f"m{trigger.id}"):
                    await self._pass_on(tx, trigger, match)
                else:
                    await triggers.decide(tx, trigger.id, Outcome.IGNORED, otherwise, services.policy_version)
            await agents.remove_items(tx, [item.id for item in batch])

    async def _ask(self, audience: Audience, candidates: dict[int, StoredTrigger]) -> dict[str, Match]:
        """One request for each set of rules, which is usually one in all."""
        by_rules: dict[tuple[tuple[str, str], ...], list[StoredTrigger]] = {}
        for trigger in sorted(candidates.values(), key=lambda trigger: trigger.sent_at):
            by_rules.setdefault(tuple(self._services.policy.rules_in(trigger.channel).items()), []).append(trigger)
        matches: dict[str, Match] = {}
        for rules, alike in by_rules.items():
            matches |= await self._match(audience, alike, dict(rules)) if rules else {}
        return matches

    async def _match(
        self, audience: Audience, candidates: list[StoredTrigger], rules: dict[str, str]
    ) -> dict[str, Match]:
        services = self._services
        cards, shown = Cards(services, audience), {trigger.id for trigger in candidates}
        repos = await mandates.reachable_repos(services, audience)
        system = prompts.render(__file__, "triage.md", rules=rules, repos=repos)
        system = prompts.with_instructions(system, services.policy.instructions.triage)
        names = [f"m{trigger.id}" for trigger in candidates]
        async with self._calls:
            # Read again: while this waited, some may have been deleted.
            async with services.database.read() as reader:
                fresh = await triggers.by_ids(reader, shown)
                text = "\n\n".join(
                    [await cards.message(reader, fresh[old.id], _CHARACTERS, shown) for old in candidates]
                )
            text = f"Candidates: {', '.join(names)}\n\n{text}"
            verdicts = await ask_once(services, services.minds.triage, system, text, "verdict", Verdict)
        named = {
            match.message.strip("[] "): match for found in verdicts for match in found.matches if match.rule in rules
        }
        return {name: match for name, match in named.items() if name in names}

    async def _pass_on(self, tx: Transaction, trigger: StoredTrigger, match: Match) -> None:
        services = self._services
        is_worked = services.policy.mode_in(trigger.site) in (Mode.SHADOW, Mode.AUTO)
        outcome = Outcome.IN_ROUTING if is_worked else Outcome.WOULD_ACCEPT
        await triggers.decide(tx, trigger.id, outcome, one_line(match.reason), services.policy_version, rule=match.rule)
        log.info("Chatter matches a rule", decision=str(outcome), rule=match.rule, message=trigger.url)
        if is_worked:
            await inboxes.send(services, tx, router_of(trigger.audience), trigger.id)

    async def _try_later(self, run: Run, batch: list[Item], error: Unavailable) -> None:
        failures = batch[0].failures + 1
        delay = backoff(failures, error.retry_after)
        async with run.write() as tx:
            await agents.postpone(tx, [item.id for item in batch], failures, delay)
            await self._services.runtime.wake_later(tx, run.key, delay)
            await speech.tell_of_outage(self._services, tx, error, failures, [])


def _batches(items: list[Item]) -> list[list[Item]]:
    """What keeps failing goes in ever smaller batches, so that one bad message holds up no other."""
    batches = []
    for failures in sorted({item.failures for item in items}):
        alike = (item for item in items if item.failures == failures)
        while batch := list(islice(alike, max(1, _BATCH >> min(failures, 8)))):
            batches.append(batch)
    return batches
