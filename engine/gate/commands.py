"""The few things that people say which need no model, and so work even while it is down."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from engine.domain.errors import Refused
from engine.domain.policy import Strength
from engine.domain.source import Event, Mark, Sender, SenderKind, Trigger
from engine.domain.work import ENDED, RUNNABLE, ApprovalKind, Outcome, Stage, StoredTrigger, Subscriber, Ticket
from engine.gate import inquiries
from engine.gate.direct import is_direct_conversation
from engine.services import Services
from engine.store import debts, results, subscriptions, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import amendments, answers, approvals, computers, control, links, mandates, pairing, speech

_IT = r"(?: (?:it|this|that|work|working|now))?"
_COMMANDS = {
    "stop": rf"stop{_IT}",
    "quiet": r"(?:be )?quiet(?: here| in here| in this thread)?",
    "assent": r"(?:(?:yes|ok|okay|sure)[,.!]? )?(?:yes|go ahead|go for it|do it|approved?|lgtm)",
    "stop all": r"stop (?:everything|all)",
    "hold": rf"(?:hold|pause){_IT}|i'?ll take (?:(?:it |this )?over|it from here)",
    "release": rf"(?:release|resume|continue|go on|back to you){_IT}",
    "approve": r"approve ([0-9]{1,9})",
    "reject": r"reject ([0-9]{1,9})",
    "claim": r"link (?:my )?github (?:account )?(?:@|https://[\w.-]+/)?([a-z0-9][a-z0-9_-]{0,38})/?",
    # Without a login, or with a mistyped code, it gets told how linking works.
    "prove": r"link (github|[0-9a-f]{6,20})",
    "unlink": r"unlink(?: github)?",
    "pair": r"pair (?:my |a )?(?:computer|laptop|machine)",
    "unpair": r"unpair (?:my (?:computer|laptop|machine)s?|([a-z0-9][a-z0-9-]{0,60}))",
    "memories": r"(?:(?:list|show) (?:your )?)?memories|what do you remember\??",
    "forget": r"forget f([0-9]{1,9})",
    "policy": r"(?:show (?:me )?(?:the |your )?)?policy",
    "why": r"why did(?:n'?t you| you not| you) (?:act on|fix|take up|pick up|ignore) (?:that|this|it)\??",
}
_WITHOUT_MENTION = ("stop", "quiet", "assent")
_PATTERNS = {name: re.compile(rf"(?:please )?(?:{words})(?:,? please)?") for name, words in _COMMANDS.items()}
_MENTION = re.compile(r"^@[^\s,:]+[,:]? | @\S+$")
_LONGEST = 120
_AT_WORK = (*RUNNABLE, Stage.WAITING, Stage.NEEDS_ANSWER)


@dataclass(frozen=True)
class Command:
    name: str
    argument: str


def parse(trigger: Trigger, strength: Strength) -> Command | None:
    if len(trigger.text) > _LONGEST or trigger.sender.kind is not SenderKind.MEMBER:
        return None
    if strength is Strength.NOT_ADMITTED or trigger.event not in (Event.MESSAGE, Event.COMMENT):
        return None
    words = " ".join(trigger.text.lower().replace("\u2019", "'").replace("`", "").replace("*", "").split()).strip(".! ")
    # In a direct message there is no mention, and a name at the end may be part of the command.
    for said in (words, _MENTION.sub("", words, count=1).strip(",. ")) if trigger.addressed else (words,):
        for name, pattern in _PATTERNS.items():
            if (trigger.addressed or name in _WITHOUT_MENTION) and (found := pattern.fullmatch(said)):
                return Command(name, found[1] or "" if pattern.groups else "")
    return None


async def obey(
    services: Services,
    tx: Transaction,
    command: Command,
    trigger: StoredTrigger,
    sender: Sender,
    subscribers: Sequence[Subscriber],
) -> bool:
    """False if it is not plain what is meant, so that it goes the way of any other message."""
    match command.name:
        case "approve" | "reject":
            await _answer_approval(services, tx, trigger, sender, command)
            return True
        case "claim" | "prove" | "unlink":
            await _reply(
                services, tx, trigger, await links.change(services, tx, trigger, command.name, command.argument)
            )
            return True
        case "pair" | "unpair":
            await _reply(
                services, tx, trigger, await pairing.on_request(services, tx, trigger, command.name, command.argument)
            )
            return True
        case "memories" | "forget" | "policy" | "why":
            return await inquiries.answer(services, tx, command.name, command.argument, trigger)
        case "stop all":
            await _stop_all(services, tx, trigger)
            return True
    in_thread = trigger.is_reply and not is_direct_conversation(services, trigger)
    owners = [subscriber.ticket for subscriber in subscribers if subscriber.owning] if in_thread else []
    if in_thread:
        meant = await _meant_in_thread(tx, trigger, owners, command)
    else:
        meant = await _senders_only_ticket(services, tx, trigger, command)
    if command.name == "release":
        meant = [ticket for ticket in meant if not await computers.is_deaf_to(services, tx, ticket, trigger)]
    match command.name:
        case "assent" if not meant and trigger.sender_id in services.policy.admins:
            if awaited := await amendments.awaited_in(tx, trigger.thread_key):
                await _reply(
                    services,
                    tx,
                    trigger,
                    f"Nothing has changed yet: press Approve, or mention me with “approve {awaited.id}”.",
                )
            return awaited is not None
        case "assent":
            return in_thread and await _approve_plan(services, tx, trigger, sender, meant)
        case "quiet":
            if is_plain := in_thread and bool(meant or trigger.is_request):
                await control.mute(services, tx, trigger)
            return is_plain
        case "stop" if meant or trigger.is_reply:
            unrouted = [
                found for found in await _unrouted(services, tx, trigger) if found.thread_id == trigger.thread_id
            ]
            if any(found.is_request for found in unrouted):
                await control.stop(services, tx, meant, trigger, unrouted)
                return True
    if meant:
        await control.ACTIONS[command.name](services, tx, meant, trigger)
        return True
    # Taken for any other request, it would resume what it means to stop.
    if command.name != "release" and trigger.is_request and any(ticket.stage is Stage.STOPPED for ticket in owners):
        await _reply(services, tx, trigger, "My work here is stopped already.")
        return True
    return False


async def _meant_in_thread(
    tx: Transaction, trigger: StoredTrigger, owners: Sequence[Ticket], command: Command
) -> list[Ticket]:
    return [
        ticket
        for ticket in owners
        if (ticket.stage is Stage.HELD if command.name == "release" else ticket.stage not in ENDED)
        # Nobody knows of unpublished silent work, so a word that is not addressed to Hushfix cannot mean it.
        and (trigger.is_request or ticket.pull_number or not (await tickets.mandate(tx, ticket.id)).is_silent)
    ]


async def _senders_only_ticket(
    services: Services, tx: Transaction, trigger: StoredTrigger, command: Command
) -> list[Ticket]:
    if not trigger.is_request:
        return []
    theirs = []
    for ticket in await _within_reach(services, tx, trigger, [Stage.HELD] if command.name == "release" else _AT_WORK):
        mandate = await tickets.mandate(tx, ticket.id)
        if not mandate.is_silent and mandate.requester == trigger.sender_id:
            theirs.append(ticket)
    return theirs if len(theirs) == 1 else []


async def _within_reach(
    services: Services, tx: Transaction, trigger: StoredTrigger, stages: Sequence[Stage]
) -> list[Ticket]:
    found = await tickets.in_stages(tx, services.policy.viewer(trigger.audience), stages)
    return [ticket for ticket in found if mandates.has_say_over(services, trigger, ticket.repo)]


async def _unrouted(services: Services, tx: Transaction, trigger: StoredTrigger) -> list[StoredTrigger]:
    found = await triggers.with_a_router(tx, services.policy.viewer(trigger.audience))
    return [waiting for waiting in found if mandates.has_say_over(services, trigger, waiting.channel)]


async def _stop_all(services: Services, tx: Transaction, trigger: StoredTrigger) -> None:
    at_work = {ticket.id: ticket for ticket in await _within_reach(services, tx, trigger, _AT_WORK)}
    # A Thread's own work may belong to an Audience that the Thread cannot read, as on a pull request.
    for subscriber in await subscriptions.of_thread(tx, trigger.thread_key):
        if subscriber.owning and subscriber.ticket.stage in _AT_WORK:
            at_work[subscriber.ticket.id] = subscriber.ticket
    if (unrouted := await _unrouted(services, tx, trigger)) or at_work:
        await control.stop(services, tx, list(at_work.values()), trigger, unrouted)
    else:
        await _reply(services, tx, trigger, "Nothing is running that this conversation can see.")


async def _answer_approval(
    services: Services, tx: Transaction, trigger: StoredTrigger, sender: Sender, command: Command
) -> None:
    approval = await results.approval(tx, int(command.argument))
    try:
        repo = (await tickets.get(tx, approval.ticket_id)).repo if approval and approval.ticket_id else ""
        if not approval or not mandates.has_say_over(services, trigger, repo):
            raise Refused("I know of no such approval.")
        await answers.decide(services, tx, approval.id, sender, approve=command.name == "approve")
    except Refused as refusal:
        await _reply(services, tx, trigger, str(refusal), Mark.FAILED)
        return
    await _note_decided(services, tx, trigger)


async def _approve_plan(
    services: Services, tx: Transaction, trigger: StoredTrigger, sender: Sender, meant: Sequence[Ticket]
) -> bool:
    """A plain yes will do for a plan. What is published needs the button, or the Approval's number."""
    awaited = [approval for ticket in meant for approval in await results.open_approvals(tx, ticket.id)]
    if [approval.kind for approval in awaited] != [ApprovalKind.PLAN]:
        return False
    if not await approvals.is_shown_in(tx, awaited[0], trigger.thread_key):
        return False
    try:
        await answers.decide(services, tx, awaited[0].id, sender, approve=True)
    except Refused:
        return False
    await _note_decided(services, tx, trigger)
    return True


async def _note_decided(services: Services, tx: Transaction, trigger: StoredTrigger) -> None:
    """The question itself now shows the answer."""
    await triggers.decide(tx, trigger.id, Outcome.ANSWERED, "answers an Approval", services.policy_version)
    await debts.forgive(tx, [trigger.id])
    await speech.show_mark(services, tx, trigger, Mark.DONE)


async def _reply(
    services: Services, tx: Transaction, trigger: StoredTrigger, text: str, mark: Mark = Mark.DONE
) -> None:
    await triggers.decide(tx, trigger.id, Outcome.ANSWERED, "by code", services.policy_version)
    await speech.say(services, tx, trigger, text, pays=[trigger.id], mark=mark)
