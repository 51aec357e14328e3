"""A change of the Policy from chat: an admin asks for it, and an admin approves its exact diff."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

from engine.domain import overrides
from engine.domain.audience import TEAM
from engine.domain.errors import Refused, Unavailable
from engine.domain.overrides import Change, Tree, Version
from engine.domain.policy import Policy
from engine.domain.source import Mark, Sender
from engine.domain.wording import MAX_WORDS, count_words, one_line
from engine.domain.work import Approval, ApprovalKind, Outcome, StoredTrigger
from engine.services import Services
from engine.store import debts, policies, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import approvals, speech

_PEOPLE = ("people", "admins")
_NAMES_AT_MOST = 10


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


async def names_in(services: Services, request: StoredTrigger, changes: Sequence[Change]) -> dict[str, str]:
    """Whom and where the ids in the diff mean, so that an admin can judge it. Code looks them up, not a model."""
    async with services.database.read() as reader:
        version, _, after = await _planned(services, reader, changes)
        differences = overrides.differences(version.content, after)
        names = {request.channel: "this channel"}
        for channel in {key[1] for key in differences if key[0] == "channels"} - {request.channel}:
            known = await triggers.newest_in_channel(reader, channel)
            names |= {channel: known.channel_name} if known and TEAM.reads(known.audience) else {}
    lists = [pair for key, pair in differences.items() if key[0] in _PEOPLE]
    people = set[str]()
    for old, new in lists:
        people |= set(old if isinstance(old, list) else ()) ^ set(new if isinstance(new, list) else ())
    for person in sorted(people)[:_NAMES_AT_MOST]:
        with suppress(Refused, Unavailable):
            names[person] = (await services.chat.sender(person, request.channel)).name
    return {found: name for name, found in request.details.mentions} | {
        found: name for found, name in names.items() if name != found
    }


async def ask(
    services: Services, tx: Transaction, request: StoredTrigger, changes: Sequence[Change], names: Mapping[str, str]
) -> None:
    version, _, after = await _planned(services, tx, changes)
    if not (lines := overrides.diff(version.content, after)):
        raise Refused("the Policy says that already, so nothing would change.")
    diff = "\n".join(lines)
    legend = [
        f"{found} is {one_line(name, 40)}"
        for found, name in names.items()
        if re.search(rf"\b{re.escape(found)}\b", diff)
    ]
    remarks = " ".join(
        [*filter(None, ["; ".join(legend) + "." * bool(legend)]), *overrides.warnings(version.content, after)]
    )
    inline = f"Shall I change the Policy like this?\n```\n{diff}\n```\n{remarks}".strip()
    fits = count_words(inline) <= MAX_WORDS - 10 and "`" not in diff
    question = approvals.Question(
        ApprovalKind.POLICY,
        inline if fits else f"Shall I change the Policy as the file above shows? {remarks}".strip(),
        "" if fits else diff,
        {"changes": [*map(asdict, changes)], "diff": lines, "trigger": request.id},
        pays=[request.id],
    )
    # The Policy names people and channels that a guest need not know of.
    place = request if request.audience.reads(TEAM) else services.chat.top_level(request.sender_id)
    await approvals.ask(services, tx, None, question, services.policy.admins, [place], TEAM)
    reason = "asks for a change of the Policy"
    await triggers.decide(tx, request.id, Outcome.ANSWERED, reason, services.policy_version)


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
        text = "\n".join([f"{name} has changed the Policy (version {new.id}):", *approval.action["diff"]])
        await speech.say(services, tx, services.chat.top_level(other), text)


async def settle(services: Services, tx: Transaction, approval: Approval, mark: Mark) -> None:
    await debts.forgive(tx, [approval.action["trigger"]])
    await speech.show_mark(services, tx, await triggers.get(tx, approval.action["trigger"]), mark)


def _changes(approval: Approval) -> list[Change]:
    return [Change(**change) for change in approval.action["changes"]]
