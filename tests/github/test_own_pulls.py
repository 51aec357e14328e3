"""Checks, pushes, conflicts and endings of the pull requests that the Ledger lists."""

import pytest
from aiohttp import web

from engine.domain.source import Event, SenderKind
from integrations.github.credentials import Token
from integrations.github.incoming.logs import job_log
from integrations.standins.server import LoopbackServer


@pytest.fixture
def pull(repo, heard):
    heard.pulls["acme/api"] = [1]
    return repo.open_pull("fix")


@pytest.mark.parametrize("revoked", [None, "checks"])
async def test_failures_come_together_once_a_commit_with_their_logs(github, repo, pull, heard, watching, revoked):
    github.revoke(revoked)
    await repo.check(repo.heads["main"], "e2e", "failure")
    await repo.check(repo.heads["main"], "lint", "failure")
    await repo.check(await repo.commit({"a": "1"}, "Mend lint"), "lint", "success")
    await repo.commit({"a": "2"}, "Not checked yet")
    await repo.check(pull.head_sha, "lint", "failure", "noise\n" * 50_000 + "\x1b[31mE501\x1b[0m too long")
    await repo.check(pull.head_sha, "lint", "error", kind="status")
    await repo.check(pull.head_sha, "e2e", "timed_out")
    await repo.check(pull.head_sha, "deploy", "error", kind="status")
    await repo.check(pull.head_sha, "docs", "cancelled")
    await repo.check(pull.head_sha, "flaky", "failure")
    await repo.check(pull.head_sha, "flaky", "success")
    async with watching():
        await heard.until(lambda: heard.of(Event.CHECK_FAILED))
        deploy, e2e, lint = next(call for call in heard.calls if call[0].event is Event.CHECK_FAILED)
        await repo.check(pull.head_sha, "lint", "failure")
        head = await repo.commit({"b": "1"}, "Try again\n\nAt length.", branch="fix", author="maintainer")
        await repo.check(head, "lint", "failure")
        await heard.until(lambda: heard.of(Event.CHECK_FAILED)[-1].details.commit == head)

    assert [each.details.check for each in heard.of(Event.CHECK_FAILED)] == ["deploy", "e2e", "lint", "lint"]
    assert [each.details.failed_before for each in (deploy, e2e, lint)] == [False, True, False]
    assert "\nnoise\nE501 too long" in lint.evidence
    assert len(lint.evidence) <= 15_000
    assert heard.of(Event.PUSH)[-1].text.endswith(f"{head[:7]} by maintainer: Try again")
    assert not heard.warnings


async def test_a_failure_without_its_log_is_still_told(github, repo, pull, heard, watching):
    github.revoke("actions")
    await repo.check(pull.head_sha, "lint", "failure", "E501")
    async with watching():
        [failure] = await heard.until(lambda: heard.of(Event.CHECK_FAILED))
    assert (failure.details.check, failure.details.pull) == ("lint", 1)
    assert "Actions: read" in str(heard.warnings)


async def test_the_configured_base_is_compared_with_its_parent(repo, heard, watching):
    await repo.check(await repo.commit({"a": "1"}, "One", branch="release/1"), "e2e", "failure")
    head = await repo.commit({"a": "2"}, "Two", branch="release/1")
    for name in "e2e", "unit":
        await repo.check(head, name, "failure")
    async with watching(base="release/1") as source:
        e2e, unit = await heard.until(lambda: heard.triggers)
        assert await source.sender(unit.sender.id, "acme/api") == unit.sender
    assert (e2e.details.failed_before, unit.details.failed_before) == (True, False)
    assert (unit.thread.key, unit.is_reply, unit.sender.kind) == ("github:acme/api:branch", False, SenderKind.SYSTEM)


async def test_a_conflict_is_told_once_a_head_when_the_base_moves(repo, pull, heard, watching):
    async with watching():
        await heard.until(lambda: pull.merge_tests)
        await repo.commit({"fix.txt": "otherwise\n"}, "Collide")
        await heard.until(lambda: heard.of(Event.CONFLICT))
        first = pull.head_sha
        await repo.commit({"fix.txt": "and again\n"}, "Collide again")
        second = await repo.commit({"b": "1"}, "More", branch="fix")
        await heard.until(lambda: heard.of(Event.CONFLICT)[-1].details.commit == second)
    assert [each.details.commit for each in heard.of(Event.CONFLICT)] == [first, second]


async def test_endings_follow_the_current_state_however_events_arrive(github, repo, pull, heard, watching):
    github.copies = 2
    async with watching(webhook=True):
        for _ in range(2):
            await repo.close(pull)
            closing, heard.pulls["acme/api"] = github.deliveries[-1], []
            await repo.reopen(pull)
            heard.pulls["acme/api"] = [1]
            await github.redeliver(closing)
        await repo.merge(pull)
    told = [each.event for each in heard.triggers if each.event not in (Event.PULL, Event.PUSH)]
    assert told == [Event.CLOSED, Event.REOPENED, Event.CLOSED, Event.REOPENED, Event.MERGED]


async def test_a_merge_before_the_first_start_is_told(repo, pull, heard, watching):
    heard.pulls["acme/api"] = [404, 1]
    await repo.merge(pull)
    async with watching(first_start=True):
        await heard.until(lambda: heard.triggers)
    assert [each.event for each in heard.triggers] == [Event.MERGED]


async def test_of_unlisted_pull_requests_only_our_reopening_is_told(github, repo, heard, watching):
    async with watching(webhook=True):
        for author in "stranger", github.login:
            pull = repo.open_pull("fix", author=author)
            await repo.check(pull.head_sha, "lint", "failure")
            await repo.close(pull)
            await repo.reopen(pull)
    facts = [(each.event, each.details.pull) for each in heard.triggers if each.sender.kind is SenderKind.SYSTEM]
    assert facts == [(Event.REOPENED, 2)]


async def test_of_a_huge_log_only_the_end_is_downloaded(canned, connect, tmp_path):
    log, storage, asked = tmp_path / "log.txt", LoopbackServer(), []
    log.write_text("noise\n" * 500_000 + "The end.")

    async def serve(request):
        asked.append((request.headers.get("Range"), request.headers.get("Authorization")))
        return web.FileResponse(log)

    storage.app.router.add_get("/log", serve)
    async with storage:
        canned.answer("GET", "/logs", "", 302, {"Location": f"{storage.url}/log"})
        end = await job_log(connect(Token("canary-19"), canned.url).client, "acme/api", 1)
    assert end.endswith("noise\nThe end.")
    assert asked == [(None, None), (f"bytes={log.stat().st_size - 2**20}-", None)]
