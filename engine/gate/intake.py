"""Stage one of the gate: code stores each Trigger and decides who, if anyone, hears of it."""

from engine.domain.agents import router_of, triage_of
from engine.domain.audience import Audience, Circle
from engine.domain.policy import Strength
from engine.domain.source import Sender, SenderKind, Trigger
from engine.domain.work import Outcome, StoredTrigger, Subscriber
from engine.gate import commands, direct, edits
from engine.memory import erasure
from engine.services import Services
from engine.store import agents, debts, subscriptions, threads, triggers
from engine.store.database import Transaction
from engine.tickets import answers, history, inboxes, questions, speech

_CHANGES = {
    Circle.TEAM: "is now a public channel of the team alone",
    Circle.PRIVATE: "is now private, without guests",
    Circle.SHARED: "now has guests or outsiders",
    Circle.PRIVATE_SHARED: "is now private, and has guests or outsiders",
}


class Gate:
    """The `Intake` port."""

    def __init__(self, services: Services) -> None:
        self._services = services

    async def decide(self, approval_id: int, person: Sender, approve: bool) -> None:
        async with self._services.database.write() as tx:
            await answers.decide(self._services, tx, approval_id, person, approve)

    async def receive(self, *arrived: Trigger) -> None:
        kept = [history.as_kept(self._services, trigger) for trigger in arrived]
        async with self._services.database.write() as tx:
            for trigger in kept:
                known = await triggers.known(tx, trigger.key)
                if not known or known.outcome is Outcome.FETCHED:
                    await self._admit(tx, trigger, known)

    async def amend(self, trigger: Trigger) -> None:
        services = self._services
        trigger = history.as_kept(services, trigger)
        async with services.database.write() as tx:
            known = await triggers.known(tx, trigger.key)
            if await edits.amend(services, tx, trigger, known):
                await self._admit(tx, trigger, known)

    async def erase(self, trigger_key: str) -> None:
        async with self._services.database.write() as tx:
            await erasure.erase(self._services, tx, trigger_key)

    async def channel_changed(self, channel: str, audience: Audience) -> None:
        services = self._services
        if services.policy.channel(channel).reply_in or audience.circle not in _CHANGES:
            return
        async with services.database.write() as tx:
            last = await triggers.newest_in_channel(tx, channel)
            if last and last.audience != audience:
                # By its id: a private channel's name is not for every admin.
                name = channel if last.audience.is_private else last.channel_name
                text = (
                    f"The channel {name} {_CHANGES[audience.circle]}. What is said there from now on has a new "
                    "audience. Work from before speaks there only if everyone in it may read that work."
                )
                await speech.tell_admins(services, tx, f"audience:{channel}:{audience}:{last.id}", text)

    async def _admit(self, tx: Transaction, trigger: Trigger, known: StoredTrigger | None) -> None:
        services, version, thread = self._services, self._services.policy_version, trigger.thread
        policy, is_listed = services.policy, services.policy.lists(trigger.sender)
        strength = policy.strength(trigger.sender, trigger.site, trigger.addressed, trigger.is_reply)
        if_addressed = policy.strength(trigger.sender, trigger.site, addressed=True)
        # Whoever may ask for work here may also follow it up, even where chatter is not admitted.
        has_say = is_listed and (strength is not Strength.NOT_ADMITTED or if_addressed is Strength.EXPLICIT)
        subscribers: list[Subscriber] = []
        is_muted = is_answer = False
        if trigger.is_reply and (has_say or strength is not Strength.NOT_ADMITTED):
            is_muted = bool((found := await threads.known(tx, thread.key)) and found.muted)
        if (trigger.is_reply and has_say) or trigger.sender.kind is SenderKind.SELF:
            subscribers = await subscriptions.of_thread(tx, thread.key)
            is_answer = not is_muted and await questions.is_answered_by(services, tx, trigger)
        if is_answer and if_addressed is Strength.EXPLICIT:
            strength = if_addressed
        if is_muted and strength is Strength.EXPLICIT:
            await threads.update(tx, thread.key, muted=(is_muted := False))

        outcome, reason = await self._judge(tx, trigger, strength, is_muted)
        if has_say and subscribers and strength is Strength.NOT_ADMITTED:
            strength = Strength.INFERRED
        if known:
            await triggers.decide(tx, known.id, outcome, reason, version, strength=strength, is_listed=is_listed)
            await agents.remove_trigger(tx, known.id, [triage_of(known.audience), router_of(known.audience)])
            trigger_id = known.id
        else:
            trigger_id = await triggers.add(tx, trigger, strength, outcome, reason, version, is_listed)
        if strength is Strength.EXPLICIT and not (known and await debts.get(tx, trigger_id)):
            await speech.owe(services, tx, trigger_id, trigger.key, thread.channel)

        command = commands.parse(trigger, strength) if is_listed else None
        if command or subscribers:
            stored = await triggers.get(tx, trigger_id)
            if command and await commands.obey(services, tx, command, stored, trigger.sender, subscribers):
                return
            if not is_answer and await direct.deliver(services, tx, stored, subscribers, is_muted):
                return
        audience = known.audience if known else thread.audience
        if outcome is Outcome.IN_ROUTING:
            await inboxes.send(services, tx, router_of(audience), trigger_id)
        elif outcome is Outcome.IN_TRIAGE:
            await inboxes.send(services, tx, triage_of(audience), trigger_id)

    async def _judge(
        self, tx: Transaction, trigger: Trigger, strength: Strength, is_muted: bool
    ) -> tuple[Outcome, str]:
        """What becomes of it unless a subscriber takes it."""
        if trigger.sender.kind is SenderKind.SELF:
            return Outcome.CONTEXT, "Hushfix's own message"
        if strength is Strength.NOT_ADMITTED:
            if self._services.policy.lists(trigger.sender):
                return Outcome.CONTEXT, "the Policy admits no such message in this channel"
            return Outcome.CONTEXT, "the sender is not listed in the Policy"
        if strength is Strength.EXPLICIT:
            return Outcome.IN_ROUTING, "addressed to Hushfix"
        if is_muted:
            return Outcome.CONTEXT, "someone asked for quiet in this thread"
        if reason := inboxes.why_not_triaged(self._services, trigger.event, trigger.site):
            return Outcome.CONTEXT, reason
        if trigger.thread.audience.is_private and not self._services.policy.lists(trigger.sender):
            # Its Approval could go neither to its author, nor to admins who may not be in the channel.
            return Outcome.CONTEXT, "in a private channel, an unlisted sender's message needs `reply_in`"
        if trigger.details.failed_before:
            return Outcome.CONTEXT, "the check failed before this commit too"
        if trigger.sender.kind is SenderKind.BOT and await triggers.has_spoken_in(tx, trigger.thread.key):
            return Outcome.CONTEXT, "a bot answering Hushfix"
        return Outcome.IN_TRIAGE, "chatter"
