"""What people say reaches the Intake once, whatever gets in the way."""

import time
from datetime import timedelta
from email.utils import formatdate

import pytest
from aiohttp import web

from engine.domain.audience import PUBLIC
from engine.domain.errors import StoreDown, Unavailable
from engine.domain.source import Event, SenderKind
from integrations.github.credentials import Token


def polls(github, repo="acme/api"):
    return github.calls.count(("GET", f"/api/v3/repos/{repo}/issues"))


async def test_history_is_not_replayed_and_a_restart_misses_nothing(repo, heard, watching):
    old = await repo.open_issue("reporter", "Old", "@hushfix old")
    await repo.comment(old, "reporter", "@hushfix older")
    await repo.assign(old, "maintainer")
    await repo.check(repo.heads["main"], "e2e", "failure")
    async with watching(first_start=True):
        await repo.comment(old, "reporter", "First.")
        await heard.until(lambda: heard.triggers)

    for number in range(32):
        await repo.open_issue("linter[bot]", f"Issue {number}")
    for number in range(101):
        await repo.comment(old, "linter[bot]", f"Comment {number}")
    async with watching():
        await heard.until(lambda: len(heard.triggers) >= 134)
    expected = ["First.", *(f"Issue {n}" for n in range(32)), *(f"Comment {n}" for n in range(101))]
    assert sorted(each.text for each in heard.triggers) == sorted(expected)
    assert not heard.amended


async def test_a_review_drafted_long_ago_counts_from_its_submission(repo, heard, watching):
    pull = repo.open_pull("fix")
    review = await repo.review(pull, state="COMMENTED", comments=[("fix.txt", 1, "Why?")])
    review.comments[0].created = review.comments[0].updated = review.created - timedelta(days=3)
    async with watching():
        assert (await heard.until(lambda: heard.saying("Why?"))).sent_at == review.created.timestamp()


async def test_what_cannot_be_read_or_stored_holds_the_bookmark_and_nothing_else(github, repo, heard, watching):
    stuck = await repo.open_issue("reporter", "Stuck")
    github.fail("GET", "/issues/1/comments", 500, times=10_000)
    heard.started_earlier("acme/api")
    before, heard.failure = dict(heard.bookmarks), StoreDown()
    async with watching():
        await repo.open_issue("reporter", "Fine")
        await github.until(lambda: github.calls.count(("GET", "/api/v3/repos/acme/api/issues/2")) > 1)
        heard.failure = None
        await heard.until(lambda: heard.saying("Fine"))
    assert (heard.bookmarks, heard.saying(stuck.title)) == (before, None)


async def test_two_repositories_neither_mix_nor_stall_each_other(github, repo, heard, watching):
    web_repo = await github.add_repo("Acme/Web", {"a": "1"}, private=False)
    issues = [await each.open_issue("reporter", each.name) for each in (repo, web_repo)]
    async with watching("acme/api", "acme/web"):
        await heard.until(lambda: len(heard.triggers) == len(heard.audiences) == 2)
        github.remove_repo("acme/api")
        await heard.until(lambda: heard.warnings)
        await web_repo.comment(issues[1], "reporter", "Still here.")
        thread = (await heard.until(lambda: heard.saying("Still here."))).thread
    assert (thread.key, thread.channel, thread.channel_name) == ("github:acme/web:1", "acme/web", "acme/web#1")
    assert thread.audience == heard.audiences["acme/web"] == PUBLIC
    assert heard.saying("acme/api").thread.key == "github:acme/api:1"
    assert all("acme/api" in text for text in heard.warnings.values())


async def test_contents_and_pull_requests_are_enough_to_go_on(github, forge, repo, heard, watching, open_pull):
    for permission in "issues", "checks", "statuses", "actions":
        github.revoke(permission)
    heard.pulls["acme/api"] = [(await open_pull(forge)).number]
    async with watching(forge=forge):
        await repo.comment(repo.pulls[0], "reviewer", "Why?")
        await heard.until(lambda: heard.saying("Why?") and len(heard.warnings) == 3)
    for name in "Issues: write", "Checks: read", "Actions: read", "Commit statuses: read":
        assert name in str(heard.warnings)
    assert heard.of(Event.PULL)[0].sender.kind is SenderKind.SELF


async def test_quiet_pull_requests_cost_no_quota_and_few_requests(github, app_forge, repo, heard, watching):
    for _ in range(50):
        pull = repo.open_pull("fix")
        pull.created = pull.updated = pull.created - timedelta(days=1)
        pull.merge_tests[repo.heads["main"], pull.head_sha] = True
        heard.pulls["acme/api"].append(pull.number)

    async def cost_of_polls(count):
        counted, calls, before = github.counted, len(github.calls), polls(github)
        await github.until(lambda: polls(github) >= before + count)
        return github.counted - counted, len(github.calls) - calls

    async with watching(forge=app_forge):
        await heard.until(lambda: len(heard.of(Event.PUSH)) == 50)
        await github.until(lambda: any(path.endswith("/status") for _, path in github.calls))
        await cost_of_polls(5)
        counted, calls = await cost_of_polls(10)
        assert counted <= 4
        assert calls <= 10 * 20

        github.expire_tokens()
        counted, _ = await cost_of_polls(10)
        assert counted <= 15


async def test_a_rate_limit_stops_every_repository_that_shares_it(github, repo, heard, watching, canned, connect):
    canned.answer("GET", "", {"message": "Slow down"}, 429, {"Retry-After": "3000"})
    forge = connect(Token("canary-19"), canned.url)
    with pytest.raises(Unavailable, match="rate limit"):
        await forge.repository("acme/web")
    issue = await repo.open_issue("reporter", "It breaks")
    async with watching(forge=forge, webhook=True):
        await repo.comment(issue, "reporter", "Hello?")
    assert ([each.status for each in github.deliveries], len(canned.requests)) == ([503], 1)


class TestAClockThatIsAhead:
    @pytest.fixture
    def github_middlewares(self):
        @web.middleware
        async def ten_minutes_behind(request, handler):
            response = await handler(request)
            response.headers["Date"] = formatdate(time.time() - 600, usegmt=True)
            return response

        return [ten_minutes_behind]

    async def test_githubs_clock_says_what_is_news(self, repo, heard, watching):
        for title, minutes in ("History", 20), ("News", 10):
            issue = await repo.open_issue("reporter", title)
            issue.created = issue.updated = issue.created - timedelta(minutes=minutes)
        async with watching():
            await heard.until(lambda: heard.triggers)
        assert [each.text for each in heard.triggers] == ["News"]
