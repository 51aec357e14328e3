"""What the property-based tests share: Hypothesis against one running service, and a view of all that it has posted.

For the long form, set HUSHFIX_EXAMPLES to a number of examples. They are then new at each run.
"""

import asyncio
import json
import os
import re
from dataclasses import dataclass

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, given, settings

from engine.store import effects, results, tables
from integrations.standins.slack import markup
from tests.scenarios.team import REVIEWER

_EXAMPLES = int(os.environ.get("HUSHFIX_EXAMPLES", "0"))
time_limit = pytest.mark.timeout(0 if _EXAMPLES else 600)


async def for_all(strategy, check, examples):
    """Hypothesis gets a thread, so that the stand-ins go on serving between examples."""
    loop, failures = asyncio.get_running_loop(), []

    # The service remembers every example, and timing varies, so a failure can be neither shrunk nor run again.
    @settings(
        max_examples=_EXAMPLES or examples,
        derandomize=not _EXAMPLES,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def holds(example):
        if not failures and (failure := asyncio.run_coroutine_threadsafe(check(example), loop).exception()):
            failures.append(failure)
        if failures:
            raise failures[0]

    await asyncio.to_thread(holds)


async def start(team, brain, **policy):
    team.model.brain = brain
    team.world.use_webhook()
    # A retry on a busy machine would deliver an event later than the test believes.
    team.slack.delivery.ack_timeout = 60
    await team.start(**policy)


def ticket_of(request):
    return int(re.search(r"(?m)^Ticket t(\d+): ", request.text)[1])


async def rows(team, table, *conditions):
    async with team.store() as reader:
        query = sa.select(table).where(*conditions).order_by(*table.primary_key)
        return list(await reader.connection.execute(query))


async def count(team, table):
    async with team.store() as reader:
        return await reader.value(sa.select(sa.func.count()).select_from(table))


@dataclass(frozen=True)
class Posted:
    channel: str
    """A channel's id or a repository's name."""
    thread: object
    text: str
    is_file: bool = False


async def posted(team):
    """All of Hushfix's words that Slack and GitHub hold, its commits included."""
    found = []
    for message in team.slack.bot_posts():
        found.append(Posted(message.channel, message.thread_ts, json.dumps(message.raw.get("blocks")) + message.text))
        found += [Posted(message.channel, message.thread_ts, text, True) for text in message.files.values()]
    found += [Posted(message.channel, None, message.text) for message in team.slack.ephemerals]
    for repo in team.github.repos:
        for post in repo.bot_comments:
            parent = getattr(post, "parent", None)
            thread = (post.pull if hasattr(post, "pull") else post.issue).number, parent and parent.id
            found.append(Posted(repo.name, thread, post.body))
        found += [Posted(repo.name, pull.number, f"{pull.title}\n{pull.body}") for pull in repo.pulls]
        found.append(Posted(repo.name, None, await repo.git("log", "--all", "--patch", "--format=%D%n%B"), True))
    return found


async def open_approvals(team):
    return await rows(team, tables.approvals, tables.approvals.c.state == "open")


def question_of(team, approval_id):
    """The Slack message that has this Approval's buttons."""
    for message in reversed(team.slack.bot_posts()):
        if any(node.get("value") == str(approval_id) for node in markup.walk(message.raw.get("blocks"))):
            return message
    return None


async def decide(team, approval, approve):
    """As the person who was asked, where they were asked. False if the question has not been shown yet."""
    if question := question_of(team, approval.id):
        person = next(person for person in approval.approvers if person in team.slack.workspace.users)
        return await team.slack.click(person, question, "Approve" if approve else "Reject")
    async with team.store() as reader:
        lane = (await effects.with_once_prefix(reader, f"approval:{approval.id}:"))[0].lane
        is_open = (await results.approval(reader, approval.id)).state == "open"
    source, name, number = lane.split(":")[:3] if lane.startswith("github") else (None, None, None)
    if not source or not is_open:
        return False
    repo = next(repo for repo in team.github.repos if repo.name == name)
    issue = next(issue for issue in (*repo.issues, *repo.pulls) if issue.number == int(number))
    await repo.comment(issue, REVIEWER, f"@hushfix {'approve' if approve else 'reject'} {approval.id}")
    return True
