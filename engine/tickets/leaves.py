"""What a Worker needs a person's leave for while it goes on working: one more host, or a write once more."""

from engine.domain.agents import worker_of
from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.wording import one_line
from engine.domain.work import LEAVES, LISTENING, Approval, ApprovalKind, ApprovalState, Mandate, Priority, Ticket
from engine.services import Services
from engine.store import agents, debts, results, tickets, writes
from engine.store.database import Reader, Transaction
from engine.tickets import approvals, inboxes, speech

_HOSTS_A_TICKET = 5
_HOW_TO_WAIT = "You will hear the answer. Go on with other work, or report nothing to wait for it."


async def awaited(reader: Reader, ticket_id: int) -> list[Approval]:
    return [approval for approval in await results.open_approvals(reader, ticket_id) if approval.kind in LEAVES]


async def hosts_of(services: Services, reader: Reader, mandate: Mandate) -> list[str]:
    """A host that the operator has taken off the list since is gone from older Mandates too."""
    listed = set(mandate.hosts) & set(services.repos[mandate.repo].allow_hosts)
    asked = [] if mandate.is_silent else await results.approvals_of(reader, mandate.ticket_id, ApprovalKind.HOST)
    return sorted(listed | {found.action["host"] for found in asked if found.state is ApprovalState.APPROVED})


async def ask_for_host(services: Services, tx: Transaction, ticket: Ticket, host: str, reason: str) -> str:
    mandate, admins = await tickets.mandate(tx, ticket.id), services.policy.admins
    earlier = await results.approvals_of(tx, ticket.id, ApprovalKind.HOST)
    states = {found.state for found in earlier if found.action["host"] == host}
    if mandate.is_silent or not admins:
        raise Refused("there is nobody to ask. Do without it, or give up.")
    if host.partition(":")[0].endswith(".service"):
        raise Refused("what a named service allows is set in hushfix.toml, not by an approval. Report what you need.")
    if host in await hosts_of(services, tx, mandate):
        raise Refused(f"{host} is allowed already. If the proxy refuses it, its message says why.")
    if ApprovalState.OPEN in states:
        return f"The admins have been asked already. {_HOW_TO_WAIT}"
    if ApprovalState.REJECTED in states or len(earlier) >= _HOSTS_A_TICKET:
        raise Refused("the admins have said no, or have been asked too often. Do without it, or give up.")
    # An admin may not be able to read the conversation that the reason draws on.
    why = (
        "" if ticket.audience.is_private or ticket.owner else f" Its reason: “{one_line(services.redact(reason), 200)}”"
    )
    text = (
        f"May the Worker of t{ticket.id} in {ticket.repo} reach `{host}`?{why} It could send that host anything that "
        "it has seen. This is for that ticket alone; `allow_hosts` in hushfix.toml is for all. A host with a private "
        "address must also be in `private_hosts`."
    )
    question = approvals.Question(
        ApprovalKind.HOST, text, action={"host": host, "for": await debts.open_for(tx, ticket.id)}
    )
    await approvals.ask(services, tx, ticket, question, admins, [*map(services.chat.top_level, admins)], TEAM)
    for request in await debts.requests_of(tx, ticket.id):
        text = "I need a host that my sandbox may not reach, and have asked an admin."
        await speech.say(services, tx, request, text, once=f"host:{request.id}", ticket_id=ticket.id)
    return f"The admins have been asked. {_HOW_TO_WAIT}"


async def ask_to_repeat(
    services: Services, tx: Transaction, ticket: Ticket, write_id: int, service: str, action: str
) -> str:
    """Returns what to tell the Worker."""
    unknown = f"The outcome of your last {action} to {service} is unknown, so it was not sent again."
    earlier = await results.approvals_of(tx, ticket.id, ApprovalKind.REPEAT)
    states = {found.state for found in earlier if found.action["write"] == write_id}
    if ApprovalState.REJECTED in states:
        return f"{unknown} A person has said not to."
    if ApprovalState.OPEN not in states:
        text = (
            f"My call `{one_line(action, 150).replace('`', '')}` to {service} got no answer, so it may or may not have "
            "had its effect. Please look there. May I send it again?"
        )
        details = {"write": write_id, "for": await debts.open_for(tx, ticket.id)}
        await approvals.ask_requester(services, tx, ticket, approvals.Question(ApprovalKind.REPEAT, text, "", details))
    return f"{unknown} A person has been asked. {_HOW_TO_WAIT}"


async def answered(services: Services, tx: Transaction, approval: Approval, is_granted: bool) -> None:
    assert approval.ticket_id is not None
    what = f"reach {approval.action['host']}" if approval.kind is ApprovalKind.HOST else "send that write again"
    if is_granted and approval.kind is ApprovalKind.REPEAT:
        await writes.settle(tx, approval.action["write"])
    notice = f"You may now {what}." if is_granted else f"You were not allowed to {what}. Do without, or give up."
    notice += " Another of your requests is still open." * bool(await awaited(tx, approval.ticket_id))
    await agents.put(tx, worker_of(approval.ticket_id), notice=notice)
    if (await tickets.get(tx, approval.ticket_id)).stage in LISTENING:
        await inboxes.wake(services, tx, approval.ticket_id, Priority.FOLLOW_UP)
