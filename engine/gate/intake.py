"""Stage one of the gate: code stores each Trigger and decides who, if anyone, hears of it."""

from engine.domain.agents import router_of, triage_of, worker_of
from engine.domain.policy import Mode, Strength
from engine.domain.source import Mark, Sender, SenderKind, Trigger
from engine.domain.work import RUNNABLE, Outcome, Stage, Ticket
from engine.services import Services
from engine.store import agents, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import answers, history, life, speech


class Gate:
    """The `Intake` port."""

    def __init__(self, services: Services) -> None:
        self._services = services

    async def decide(self, approval_id: int, person: Sender, approve: bool) -> None:
        await answers.decide(self._services, approval_id, person, approve)

    async def receive(self, trigger: Trigger) -> None:
        services, version = self._services, self._services.policy_version
        trigger = history.redacted(services, trigger)
        strength = services.policy.strength(trigger.sender, trigger.addressed)
        async with services.database.write() as tx:
            known = await triggers.known(tx, trigger.key)
            if known and known.outcome is not Outcome.FETCHED:
                return
            listeners = await self._listeners(tx, trigger, strength)
            outcome, reason = await self._judge(tx, trigger, strength, listeners)
            if known:
                await triggers.decide(tx, known.id, outcome, reason, version, strength=strength)
            trigger_id = known.id if known else await triggers.add(tx, trigger, strength, outcome, reason, version)
            if outcome is Outcome.IN_ROUTING:
                await triggers.add_debt(tx, trigger_id)
                await speech.show_mark(services, tx, trigger.key, Mark.SEEN)
                await self._send(tx, router_of(trigger.thread.audience), trigger_id)
            elif outcome is Outcome.IN_TRIAGE:
                await self._send(tx, triage_of(trigger.thread.audience), trigger_id)
            elif outcome is Outcome.DELIVERED:
                for ticket in listeners:
                    await agents.put(tx, worker_of(ticket.id), trigger_id=trigger_id)
                    await life.resume(services, tx, ticket)

    async def _listeners(self, tx: Transaction, trigger: Trigger, strength: Strength) -> list[Ticket]:
        """Tickets that hear a person's remark in their Thread: those at work, and those that asked that person."""
        if not trigger.is_reply or strength is not Strength.INFERRED or trigger.sender.kind is not SenderKind.MEMBER:
            return []
        return [
            ticket
            for ticket in await tickets.subscribers(tx, trigger.thread.key)
            if ticket.audience.reads(trigger.thread.audience)
            and (ticket.stage in RUNNABLE or await _has_asked(tx, ticket, trigger.sender))
        ]

    async def _judge(
        self, tx: Transaction, trigger: Trigger, strength: Strength, listeners: list[Ticket]
    ) -> tuple[Outcome, str]:
        policy = self._services.policy
        if trigger.sender.kind is SenderKind.SELF:
            return Outcome.CONTEXT, "Hushfix's own message"
        if strength is Strength.NOT_ADMITTED:
            return Outcome.CONTEXT, "the sender is not listed in the Policy"
        if strength is Strength.EXPLICIT:
            return Outcome.IN_ROUTING, "addressed to Hushfix"
        if listeners:
            return Outcome.DELIVERED, "to " + ", ".join(f"t{ticket.id}" for ticket in listeners)
        if policy.mode_in(trigger.thread.channel) is Mode.OFF or not policy.active_rules:
            return Outcome.CONTEXT, "chatter is not looked at in this channel"
        if trigger.sender.kind is SenderKind.BOT and await triggers.has_spoken_in(tx, trigger.thread.key):
            return Outcome.CONTEXT, "a bot answering Hushfix"
        return Outcome.IN_TRIAGE, "chatter"

    async def _send(self, tx: Transaction, agent: str, trigger_id: int) -> None:
        await agents.put(tx, agent, trigger_id=trigger_id)
        await self._services.runtime.wake(tx, agent)


async def _has_asked(tx: Transaction, ticket: Ticket, person: Sender) -> bool:
    if ticket.stage is not Stage.NEEDS_ANSWER:
        return False
    requests = await triggers.by_ids(tx, await triggers.open_debts(tx, ticket.id))
    return person.id in {request.sender_id for request in requests.values()}
