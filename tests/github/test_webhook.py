"""Deliveries: verified, answered only once stored, and no different from polling."""

import asyncio
import hmac
import io
import json
from dataclasses import replace

import aiohttp

from engine.domain.errors import StoreDown
from engine.domain.source import Event
from tests.github.recording import Recording


def by_key(triggers):
    return {trigger.key: trigger for trigger in triggers}


async def deliver(github, body, signature=None):
    valid = "sha256=" + hmac.new(github.webhook_secret.encode(), body, "sha256").hexdigest()
    headers = {"X-GitHub-Event": "issues", "X-Hub-Signature-256": valid if signature is None else signature}
    async with aiohttp.request("POST", github.webhook_url, data=io.BytesIO(body), headers=headers) as answer:
        return answer.status


def about_issue(action, repo):
    return json.dumps({"action": action, "repository": {"full_name": repo}, "issue": {"number": 1}}).encode()


async def test_polling_and_webhook_give_equal_triggers(github, repo, heard, watching):
    polled, github.copies, repo.permissions["reviewer"] = Recording(), 2, "write"
    heard.pulls["acme/api"] = polled.pulls["acme/api"] = [2]

    async def caught_up():
        await polled.until(lambda: by_key(polled.triggers).keys() >= by_key(heard.triggers).keys())

    issue = await repo.open_issue("reporter", "It breaks", "@hushfix look")
    pull = repo.open_pull("fix")
    async with watching(webhook=True), watching(into=polled):
        comment = await repo.comment(issue, "reviewer", "Mine.")
        await repo.assign(issue, "reviewer")
        await repo.review(pull, "reviewer", "PENDING", "Unseen.", [("fix.txt", 1, "Unseen.")])
        await repo.review(pull, "reviewer", "COMMENTED")
        await repo.review(pull, "reviewer", "CHANGES_REQUESTED")
        await caught_up()
        head = await repo.commit({"b.txt": "1\n2\n3\n"}, "More", branch="fix")
        notes = [("b.txt", line, f"Line {line}?") for line in (1, 2, 3)]
        review = await repo.review(pull, "reviewer", "COMMENTED", "Hm", notes)
        await repo.reply(review.comments[0], "reporter", "Agreed.")
        await repo.check(head, "lint", "failure", "E501")
        await repo.check(repo.heads["main"], "scan", "failure", "A finding", kind="check")
        await repo.review(pull, "reviewer", "APPROVED")
        await caught_up()
        await repo.edit(comment, "Not mine.")
        await repo.merge(pull)
        await repo.close(issue)
        await caught_up()
        await polled.until(lambda: polled.amended)

    assert {delivery.status for delivery in github.deliveries} == {200}
    assert by_key(heard.triggers) == by_key(polled.triggers)
    assert len(heard.triggers) == len(polled.triggers) == len(by_key(heard.triggers))
    assert heard.amended == polled.amended == [replace(heard.saying("Mine."), text="Not mine.")]
    unseen = {Event.MESSAGE, Event.EDIT, Event.CONFLICT, Event.REOPENED}
    assert {each.event for each in heard.triggers} == set(Event) - unseen
    assert not heard.saying("Unseen.")
    assert all(each.text for each in heard.triggers)
    assert {each.details.pull for each in heard.triggers if each.thread.key == "github:acme/api:2"} == {2}
    for recording in heard, polled:
        [together] = [call for call in recording.calls if len(call) > 1]
        assert [each.text for each in together] == ["Hm", "Line 1?", "Line 2?", "Line 3?"]
        assert together[2].evidence.startswith("On b.txt, line 2:\n")
        assert together[2].evidence.endswith("+1\n+2")


async def test_edits_amend_and_deletions_erase(repo, heard, watching):
    async with watching(webhook=True):
        pull = await repo.propose("reporter", {"a.txt": "1\n"}, "A change", fork=True)
        comment = await repo.comment(pull, "reporter", "Oops.")
        [line] = (await repo.review(pull, state="COMMENTED", comments=[("a.txt", 1, "Why?")])).comments
        for post in pull, comment, line:
            await repo.edit(post, "@hushfix look")
        await repo.delete(comment)
        await repo.delete(line)
    keys = [each.key for each in heard.triggers]
    assert [(each.key, each.addressed) for each in heard.amended] == [(key, True) for key in keys]
    assert heard.erased == keys[1:]


async def test_a_delivery_is_acknowledged_only_once_stored(github, repo, heard, watching):
    heard.failure = StoreDown()
    async with watching(webhook=True):
        await repo.open_issue("reporter", "It breaks")
        heard.failure = None
        await github.redeliver(github.deliveries[0])
    assert [delivery.status for delivery in github.deliveries] == [503, 200]
    assert len(heard.triggers) == 1


async def test_bad_deliveries_are_refused_and_foreign_ones_ignored(github, repo, heard, watching):
    async with watching(webhook=True):
        for signature in "", "sha256=" + "0" * 64, "sha256=é":
            assert await deliver(github, about_issue("deleted", "acme/api"), signature) == 401
        assert await deliver(github, b" " * 6 * 2**20) == 413
        assert await deliver(github, b"payload=%7B%7D") == 400
        assert await deliver(github, b"[]") == await deliver(github, about_issue("deleted", "acme/web")) == 200
        assert not heard.erased
        assert await deliver(github, about_issue("deleted", "ACME/api")) == 200
    assert heard.erased == ["github:acme/api:1:opening:1"]


async def test_a_burst_of_deliveries_shares_its_readings(github, repo, heard, watching):
    await repo.open_issue("reporter", "It breaks")
    async with watching(webhook=True):
        burst = [deliver(github, about_issue("edited", "acme/api")) for _ in range(30)]
        assert await asyncio.gather(*burst) == [200] * 30
    assert len(heard.triggers) == 1
    assert github.calls.count(("GET", "/api/v3/repos/acme/api/issues/1")) < 15
