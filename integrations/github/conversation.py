"""Everything that was said on one issue or pull request."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from engine.domain.source import Event
from integrations.github.client import Client, Missing, Need
from integrations.github.forge import READ_PULLS, read_pull, read_reviews
from integrations.github.keys import Key, Part
from integrations.github.payloads import Issue, IssueComment, LineComment, Opening, Pull, Review, Written

READ_ISSUES = "Issues: read"

_VERDICTS = {"CHANGES_REQUESTED": Event.REVIEW, "APPROVED": Event.APPROVED}


@dataclass(frozen=True, slots=True)
class Message:
    key: Key
    event: Event
    written: Written
    sent_at: datetime
    """When others could first see it."""
    touched_at: datetime
    """It has not been edited since."""


async def read_issue(client: Client, repo: str, number: int) -> Issue:
    issue = await client.get(repo, f"/issues/{number}", Issue, Need(f"read issue {number} of", READ_ISSUES))
    # A transferred issue redirects to its new repository, whose Audience may be narrower.
    if "/".join(issue.html_url.split("/")[-4:-2]).lower() != repo.lower():
        raise Missing(f"Issue {number} of {repo} has moved to another repository.")
    return issue


async def read_opening(client: Client, thread: Key) -> Opening:
    with suppress(Missing):
        return await read_pull(client, thread.repo, thread.numbered)
    return await read_issue(client, thread.repo, thread.numbered)


async def read_messages(client: Client, thread: Key, opening: Opening) -> list[list[Message]]:
    """Oldest first, in groups: a review with its comments on lines, or one other message."""
    is_pull = isinstance(opening, Pull)
    event = Event.PULL if is_pull else Event.ISSUE
    first = Message(thread.at(Part.OPENING, opening.number), event, opening, opening.created_at, opening.updated_at)
    need = Need(f"list the comments on number {opening.number} of", READ_PULLS if is_pull else READ_ISSUES)
    groups = [
        [Message(thread.at(Part.COMMENT, comment.id), Event.COMMENT, comment, comment.created_at, comment.updated_at)]
        for comment in await client.every(thread.repo, f"/issues/{opening.number}/comments", IssueComment, need)
    ]
    if is_pull:
        # Reviews first: one that is submitted between the two requests must not be seen without its comments.
        reviews = await read_reviews(client, thread.repo, opening.number)
        lines = await client.every(thread.repo, f"/pulls/{opening.number}/comments", LineComment, need)
        groups += _reviews(thread, opening, reviews, lines)
    return [[first], *sorted(groups, key=lambda group: group[0].sent_at)]


def _reviews(thread: Key, pull: Opening, reviews: list[Review], lines: list[LineComment]) -> list[list[Message]]:
    by_review: defaultdict[int | None, list[LineComment]] = defaultdict(list)
    for line in lines:
        by_review[line.pull_request_review_id].append(line)
    groups = [[_line(thread, line, line.created_at)] for line in by_review[None]]
    for review in reviews:
        if review.state == "PENDING" or not (submitted := review.submitted_at):
            continue
        group = [_line(thread, line, submitted) for line in by_review[review.id]]
        if review.body.strip() or review.state in _VERDICTS:
            event = _VERDICTS.get(review.state, Event.COMMENT)
            if event is Event.REVIEW and not review.body.strip() and any(line.event is event for line in group):
                event = Event.COMMENT  # The comments on lines are all that it asks.
            group.insert(0, Message(thread.at(Part.REVIEW, review.id), event, review, submitted, pull.updated_at))
        if group:
            groups.append(group)
    return groups


def _line(thread: Key, line: LineComment, submitted: datetime) -> Message:
    event = Event.COMMENT if line.in_reply_to_id else Event.REVIEW
    # Its own time is when it was drafted, which may be days before its review was submitted.
    return Message(thread.at(Part.LINE, line.id), event, line, max(line.created_at, submitted), line.updated_at)
