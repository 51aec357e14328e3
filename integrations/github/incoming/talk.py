"""What people say and do on issues and pull requests."""

from datetime import datetime

from engine.domain.source import Details, Event, Thread
from integrations.github.client import Need
from integrations.github.conversation import READ_ISSUES, Message, read_messages
from integrations.github.incoming.feed import Feed
from integrations.github.keys import Key, Part
from integrations.github.payloads import Issue, IssueComment, IssueEvent, Opening
from integrations.github.recent import Recent
from integrations.github.triggers import fact


class Talk:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._told: Recent[Key, int] = Recent(10_000)
        """The wording in which the Intake last had each message."""

    async def deliver(self, key: Key, opening: Opening) -> None:
        feed, thread = self._feed, None

        async def deliver(group: list[Message]) -> None:
            nonlocal thread
            if untold := [message for message in group if self._is_untold(message)]:
                thread = thread or await feed.triggers.thread(key)
                await self._deliver(untold, thread, opening)

        await feed.each(await read_messages(feed.client, key, opening), deliver)

    async def deliver_state(self, key: Key, issue: Issue) -> None:
        facts = await self._assignments(key, issue)
        if issue.state == "closed" and issue.closed_at:
            closing = key.at(Part.CLOSED, int(issue.closed_at.timestamp()))
            facts.append((closing, Event.CLOSED, f"Issue #{issue.number} was closed.", issue.closed_at))
        feed = self._feed
        for fact_key, event, text, at in facts:
            if feed.is_news(at) and not await feed.knows(fact_key):
                thread = await feed.triggers.thread(key)
                await feed.intake.receive(fact(fact_key, thread, event, text, at, issue.html_url, Details()))

    def _is_untold(self, message: Message) -> bool:
        touched = max(message.sent_at, message.touched_at)
        return self._feed.is_news(touched) and self._told.get(message.key) != _wording(message)

    async def _deliver(self, group: list[Message], thread: Thread, opening: Opening) -> None:
        feed, new, edited = self._feed, [], []
        for message in group:
            known = await feed.knows(message.key)
            if not known and feed.is_news(message.sent_at):
                new.append(await feed.triggers.of(message, thread, opening))
            elif _may_be_edited(message, known, seen=self._told.get(message.key) is not None):
                edited.append(await feed.triggers.of(message, thread, opening))
        if new:
            await feed.intake.receive(*new)
        for trigger in edited:
            await feed.intake.amend(trigger)
        for message in group:
            self._told.put(message.key, _wording(message))

    async def _assignments(self, key: Key, issue: Issue) -> list[tuple[Key, Event, str, datetime]]:
        if not (assignees := {user.id for user in issue.assignees or ()}):
            return []
        need = Need(f"list the events of issue {issue.number} of", READ_ISSUES)
        return [
            (key.at(Part.ASSIGNED, each.id), Event.ASSIGNED, f"Assigned to {each.assignee.login}.", each.created_at)
            for each in await self._feed.client.every(key.repo, f"/issues/{issue.number}/events", IssueEvent, need)
            if each.event == "assigned" and each.assignee and each.assignee.id in assignees
        ]


def _wording(message: Message) -> int:
    written = message.written
    return hash((written.title if isinstance(written, Opening) else "", written.body))


def _may_be_edited(message: Message, known: bool, seen: bool) -> bool:
    if seen:  # in another wording
        return True
    # Only a plain comment's time proves an edit. Without proof, to amend an unknown message would replay history.
    return message.touched_at > message.sent_at and (known or isinstance(message.written, IssueComment))
