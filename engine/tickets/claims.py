"""Silent work stands down for a person. Code knows the plain signs; the Worker and the second opinion read the rest."""

import re

from engine.domain import paths
from engine.domain.policy import Strength
from engine.domain.source import Event
from engine.domain.work import Mandate, StoredTrigger, Ticket
from engine.services import Services
from engine.store import subscriptions, tickets, triggers
from engine.tickets.mandates import Lapsed

_IT = r"(?:it|this|that)(?: one)?"
_CLAIM = re.compile(
    rf"(?:^|[.,!;:-]\s)(?:(?:i'?m |i am )?(?:already )?(?:on|fixing|looking into|working on) {_IT}"
    rf"|(?:i'?ll|i will|i can|let me) (?:take|fix|handle|look at|look into) {_IT}"
    rf"|(?:i'?ve |i have |i )?(?:already )?fixed(?: {_IT})?)(?: now| already| today)?\s*(?:$|[.,!;:(]|[^\w\s?])",
    re.IGNORECASE | re.MULTILINE,
)


def is_claim(trigger: StoredTrigger) -> bool:
    if trigger.strength is not Strength.INFERRED:
        return False
    if trigger.event in (Event.ASSIGNED, Event.CLOSED):
        return True
    return trigger.is_by_listed_person and bool(_CLAIM.search(trigger.text[:2000].replace("\u2019", "'")))


def reason(claim: StoredTrigger) -> str:
    return f"Stood down, because a person has taken this up (m{claim.id})."


async def check_threads(services: Services, ticket: Ticket, mandate: Mandate) -> None:
    """Raises `Lapsed` if someone has claimed the bug, perhaps before the Ticket was there to hear it."""
    async with services.database.read() as reader:
        origin = await triggers.get(reader, mandate.trigger_id)
        is_top_level = services.is_chat(origin.key) and not origin.is_reply
        said = await triggers.next_in_channel(reader, ticket.audience, origin, limit=1) if is_top_level else []
        for thread_id in await subscriptions.threads_of(reader, ticket.id, only_owned=True):
            said += await triggers.in_thread(reader, ticket.audience, thread_id, limit=100)
    for trigger in said:
        if trigger.id != origin.id and trigger.sent_at >= origin.sent_at and is_claim(trigger):
            raise Lapsed(reason(trigger))


async def check_pulls(services: Services, ticket: Ticket, mandate: Mandate, head: str) -> None:
    """Raises `Lapsed` if, since the complaint, a person has opened a pull request on the same code."""
    assert ticket.base is not None
    forge, repo = services.forge, ticket.repo
    async with services.database.read() as reader:
        origin = await triggers.get(reader, mandate.trigger_id)
    recent = [pull for pull in await forge.pulls_since(repo, origin.sent_at - 1) if pull.state != "closed"]
    async with services.database.read() as reader:
        own = await tickets.pull_numbers(reader, repo, [pull.number for pull in recent])
    changes = await services.workspaces.mirror(repo).changes(ticket.base, head)
    code = {change.path for change in changes if not paths.is_test(change.path, services.repos[repo])}
    for pull in recent:
        if (
            pull.number in own
            or pull.head == mandate.branch
            or code.isdisjoint(await forge.changed_files(repo, pull.number))
        ):
            continue
        author = await services.source_of(pull.thread_key).sender(pull.author, repo)
        if not pull.from_fork or services.policy.lists(author):
            raise Lapsed(f"Stood down, because {pull.url} changes the same code.")
