"""A change of the Policy from chat: an admin asks for it, and an admin approves its exact diff."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

from engine.domain import overrides
from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.overrides import Change, Tree, Version
from engine.domain.policy import Policy
from engine.domain.source import Mark, Sender
from engine.domain.wording import MAX_WORDS, count_words, one_line, shorten
from engine.domain.work import Approval, ApprovalKind, Outcome, StoredTrigger
from engine.services import Services
from engine.store import debts, policies, results, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import approvals, speech

_ID = re.compile(r"\b[A-Z][A-Z0-9]+\b")


def may_ask(services: Services, request: StoredTrigger) -> bool:
    return request.is_request and services.is_chat(request.key) and request.sender_id in services.policy.admins


async def _planned(services: Services, reader: Reader, changes: Sequence[Change]) -> tuple[Version, Tree, Tree]:
    """The stored version, and the overrides and the whole Policy that would follow it."""
    (version,) = await policies.history(reader, 1)
    changed = overrides.amended(version, changes, services.steering.check)
    policy = Policy.model_validate(overrides.merged(version.base, changed))
    if not policy.admins:
        raise Refused("that would leave no admin, and nobody could change the Policy from chat again.")
    return version, changed, overrides.as_tree(policy)


def legend(services: Services, text: str, more: Mapping[str, str] | None = None) -> str:
    """Whom and where the ids in `text` mean. Code looks that up, so an admin can rely on it."""
    names = {found: services.chat.name_of(found) or (more or {}).get(found) for found in _ID.findall(text)}
    known = [f"{found} is {one_line(name, 40)}" for found, name in names.items() if name]
    return "; ".join(known) + "." * bool(known)


def described(services: Services, version: Version) -> str:
    listing = "\n".join(overrides.listing(version))
    return f"{listing}\n\n{legend(services, listing)}".strip()


async def ask(services: Services, tx: Transaction, request: StoredTrigger, changes: Sequence[Change]) -> None:
    version, _, after = await _planned(services, tx, changes)
    if not (lines := overrides.diff(version.content, after)):
        raise Refused("the Policy says that already, so nothing would change.")
    diff, warnings = "\n".join(lines), " ".join(overrides.warnings(version.content, after))
    named = {found: name for name, found in request.details.mentions} | {request.channel: "where you asked"}
    remarks = f"{warnings} {legend(services, f'{diff} {warnings}', named)}".strip()
    inline = f"Shall I change the Policy like this?\n```\n{diff}\n```\n{remarks}".strip()
    fits = count_words(inline) <= MAX_WORDS - 10 and "`" not in diff
    question = approvals.Question(
        ApprovalKind.POLICY,
        inline if fits else f"Shall I change the Policy as the attachment above shows? {shorten(warnings, 70)}".strip(),
        "" if fits else f"{diff}\n\n{remarks}",
        {"changes": [*map(asdict, changes)], "diff": lines, "trigger": request.id},
        pays=[request.id],
    )
    # The Policy names people and channels that a guest need not know of.
    place = request if request.audience.reads(TEAM) else services.chat.top_level(request.sender_id)
    await approvals.ask(services, tx, None, question, services.policy.admins, [place], TEAM)
    reason = "asks for a change of the Policy"
    await triggers.decide(tx, request.id, Outcome.ANSWERED, reason, services.policy_version)


async def awaited_in(reader: Reader, thread_key: str) -> Approval | None:
    for approval in await results.open_approvals(reader, None):
        if await approvals.is_shown_in(reader, approval, thread_key):
            return approval
    return None


async def check(services: Services, reader: Reader, approval: Approval) -> None:
    """Raises `Refused` if approving would no longer do what its diff shows."""
    with suppress(Refused):
        version, _, after = await _planned(services, reader, _changes(approval))
        if overrides.diff(version.content, after) == approval.action["diff"]:
            return
    raise Refused("The Policy has changed since I asked, so this diff no longer fits. Reject it, and ask again.")


async def carry_out(services: Services, tx: Transaction, approval: Approval, admin: Sender) -> None:
    version, changed, _ = await _planned(services, tx, _changes(approval))
    name = one_line(admin.name, 40)
    new = await services.steering.override(tx, version, changed, f"{name} ({admin.id})")
    await settle(services, tx, approval, Mark.DONE)
    for other in sorted({*version.content["admins"], *new.content["admins"]} - {admin.id}):
        diff = "\n".join(approval.action["diff"])
        text = f"{name} has changed the Policy (version {new.id}):\n{diff}\n{legend(services, diff)}"
        await speech.say(services, tx, services.chat.top_level(other), text)


async def settle(services: Services, tx: Transaction, approval: Approval, mark: Mark) -> None:
    await debts.forgive(tx, [approval.action["trigger"]])
    await speech.show_mark(services, tx, await triggers.get(tx, approval.action["trigger"]), mark)


def _changes(approval: Approval) -> list[Change]:
    return [Change(**change) for change in approval.action["changes"]]
