"""Working on someone else's pull request."""

import re
from collections.abc import Sequence

from engine.domain.work import Ticket
from engine.runtime import Run
from engine.services import Services
from engine.store import subscriptions, triggers
from engine.tickets import history, inboxes
from engine.worker.branch import Subject
from engine.worker.endings import LineComment
from engine.workspace.checkouts import Checkout

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


async def follow_subject(services: Services, run: Run, ticket: Ticket, subject: Subject) -> None:
    """Asked elsewhere, a Worker still needs the pull request's description, and what is said there."""
    async with run.database.read() as reader:
        if any(
            found.ticket.id == ticket.id for found in await subscriptions.of_thread(reader, subject.pull.thread_key)
        ):
            return
    await history.fetch(services, subject.pull.thread_key)
    async with run.write() as tx:
        if opening := await triggers.opening_of_pull(tx, ticket.repo, subject.pull.number):
            await subscriptions.add(tx, ticket.id, (await triggers.get(tx, opening)).thread_id, owning=False)
            await inboxes.add_context(tx, ticket, opening)


async def misplaced(checkout: Checkout, subject: Subject | None, comments: Sequence[LineComment]) -> list[LineComment]:
    """The Forge refuses a whole review for one comment outside the diff."""
    if subject is None or not comments:
        return list(comments)
    changed = {change.path for change in await checkout.mirror.changes(subject.merge_base, checkout.base)}
    shown: set[tuple[str, int]] = set()
    for path in changed & {comment.path for comment in comments}:
        for start, count in _HUNK.findall(await checkout.mirror.diff(subject.merge_base, checkout.base, path)):
            shown.update((path, int(start) + offset) for offset in range(int(count or 1)))
    return [comment for comment in comments if (comment.path, comment.line) not in shown]
