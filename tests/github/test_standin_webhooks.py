"""Which webhooks the stand-in sends, and how."""

import asyncio
import hmac

import pytest

from tests.github import test_standin_support as support

api, pull, receiver, remote = support.api, support.pull, support.receiver, support.remote


def told(github):
    events = [(delivery.event, delivery.action) for delivery in github.deliveries]
    github.deliveries.clear()
    return events


async def test_an_unsigned_push_is_announced_but_cannot_be_merged(api, github, repo, pull, receiver, git, remote):
    repo.signatures_required = True
    await git("clone", "--branch", pull.head, remote.url, "clone", remote=remote)
    await git("-C", "clone", "commit", "--allow-empty", "-m", "Unsigned")
    await git("-C", "clone", "push", remote=remote)
    await github.delivered()

    assert github.deliveries[0].payload["sender"]["login"] == github.login
    assert told(github) == [("push", None), ("pull_request", "synchronize")]
    assert await api.column("type", "/rules/branches/main") == ["required_signatures"]
    assert (await api.get("/commits", sha=pull.head))[0]["author"] is None
    with pytest.raises(ValueError, match="signatures"):
        await repo.merge(pull)


async def test_webhooks_are_signed_and_tried_once_unless_asked_for_again(github, repo, receiver):
    receiver.status = 500
    issue = await repo.open_issue("reporter", "Brökén")
    [(headers, body)], [failed] = receiver.got, github.deliveries
    signature = hmac.new(github.webhook_secret.encode(), body, "sha256").hexdigest()
    assert (headers["X-Hub-Signature-256"], headers["X-GitHub-Event"]) == (f"sha256={signature}", "issues")

    receiver.status = 204
    await github.redeliver(failed)
    github.copies = 2
    await repo.close(issue)
    guids = [headers["X-GitHub-Delivery"] for headers, _ in receiver.got]
    assert guids[0] == guids[1] != guids[2] == guids[3]

    await receiver.stop()
    await repo.reopen(issue)
    await receiver.start()
    assert [each.status for each in github.deliveries] == [500, 204, 204, 204, None, None]


async def test_the_bots_own_writing_wakes_a_waiter_and_comes_back_as_a_webhook(api, github, pull, receiver):
    waiter = asyncio.create_task(github.until(lambda: github.deliveries, timeout=5))
    await api.send("POST", "/issues/1/comments", {"body": "Done"})
    [delivery] = await waiter
    assert (delivery.event, delivery.payload["sender"]["login"]) == ("issue_comment", github.login)
    assert "pull_request" in delivery.payload["issue"]


async def test_one_job_is_three_events_that_name_no_pull_from_a_fork(github, repo, receiver):
    for fork in False, True:
        pull = await repo.propose("author", {"b": str(fork)}, "Change", fork=fork)
        assert told(github) == [("push", None), ("pull_request", "opened")][fork:]
        await repo.check(pull.head_sha, "tests", "failure")
        assert [len(each.payload[each.event]["pull_requests"]) for each in github.deliveries] == [not fork] * 3
        assert told(github) == [(event, "completed") for event in ("check_run", "check_suite", "workflow_run")]
