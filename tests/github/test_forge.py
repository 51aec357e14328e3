"""The Forge's calls, each with a token and with an App."""

import asyncio
from base64 import b64decode
from dataclasses import replace
from datetime import timedelta

import pytest
from aiohttp import web

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import CheckState, PullRequest, Repository


def creations(github):
    return github.calls.count(("POST", "/api/v3/repos/acme/api/pulls"))


async def test_a_repository_is_read_afresh_under_the_name_asked_for(github, forge):
    repo = await github.add_repo("Acme/API", {"a": "1"}, default_branch="develop")
    assert await forge.repository("acme/api") == Repository("acme/api", "develop", private=True)
    repo.private = False
    assert not (await forge.repository("acme/api")).private


async def test_a_remote_keeps_its_credential_out_of_the_url(github, forge, repo):
    remote = await forge.remote("acme/api")
    user, token = b64decode(remote.authorization.removeprefix("Basic ")).decode().split(":")
    assert (remote.url, user) == (f"{github.url}/acme/api.git", "x-access-token")
    assert github.access.grant(token)


async def test_a_pull_request_is_opened_updated_and_found(github, forge, repo, open_pull):
    await repo.commit({"b": "1"}, "Develop", branch="develop")
    assert await forge.find_pull("acme/api", "fix") is None

    opened = await open_pull(forge, base="develop", draft=True)
    author = f"@{await forge.client.login('acme/api')}"
    url, key = f"{github.url}/acme/api/pull/1", "github:acme/api:1"
    text, commit = ("Fix it", "Because."), (await repo.branches())["fix"]
    assert opened == PullRequest(1, url, "fix", "open", True, key, "develop", False, author, *text, commit)
    assert await forge.pull("acme/api", 1) == opened
    [pull] = repo.pulls
    assert (pull.title, pull.body, pull.base) == ("Fix it", "Because.\n\n<!-- hushfix:pull -->", "develop")

    await forge.update_pull("acme/api", 1, title="修" * 256, body="é" * 65_536)
    assert (pull.title, pull.body) == ("修" * 256, "é" * 65_536)
    assert await forge.find_pull("acme/api", "fix") == replace(opened, title=pull.title, body=pull.body)


async def test_the_newest_pull_request_is_found_in_any_state(forge, repo, open_pull):
    branch = "hushfix/a+b&c#1"
    await repo.commit({"b": "1"}, "Odd name", branch=branch)
    await open_pull(forge, branch=branch)
    await repo.close(repo.pulls[0])
    assert (await forge.find_pull("acme/api", branch)).state == "closed"

    assert (await open_pull(forge, branch=branch)).number == 2
    await repo.merge(repo.pulls[1])
    repo.open_pull("fix")
    found = await forge.find_pull("acme/api", branch)
    assert (found.number, found.state) == (2, "merged")


@pytest.mark.parametrize("fork_name", ["stranger/api", "acme/api-fork"])
async def test_a_forks_branch_of_the_same_name_is_not_ours(github, token_forge, repo, open_pull, fork_name):
    fork = await github.add_repo(fork_name, {"a": "1"}, default_branch="fix")
    repo.open_pull("fix", fork=fork)
    assert await token_forge.find_pull("acme/api", "fix") is None

    ours = await open_pull(token_forge)
    for _ in range(100):
        repo.open_pull("fix", fork=fork)
    assert ours.number == 2
    assert await token_forge.find_pull("acme/api", "fix") == ours


async def test_a_lost_answer_leads_to_one_pull_request(github, forge, repo, open_pull):
    github.fail("POST", "/pulls", "lost_answer")
    with pytest.raises(Unavailable, match="dropped"):
        await open_pull(forge)
    assert creations(github) == 1

    assert (await open_pull(forge)).url == repo.pulls[0].url
    assert len(repo.pulls) == 1


async def test_a_pull_request_whose_base_was_changed_is_not_opened_again(forge, repo, open_pull):
    await repo.commit({"b": "1"}, "Release", branch="release")
    repo.open_pull("fix", "release")
    assert (await open_pull(forge)).number == 1


class TestLosingARace:
    @pytest.fixture
    def github_middlewares(self, rivals):
        @web.middleware
        async def rival_goes_first(request, handler):
            if request.method == "POST" and request.path.endswith("/pulls"):
                rivals.pop()()
            return await handler(request)

        return [rival_goes_first]

    @pytest.fixture
    def rivals(self):
        return []

    async def test_the_winners_pull_request_is_returned(self, github, forge, repo, open_pull, rivals):
        rivals.append(lambda: repo.open_pull("fix"))
        assert (await open_pull(forge)).number == 1
        assert (creations(github), len(repo.pulls)) == (1, 1)


@pytest.mark.parametrize(("title", "shown"), [("Fix it", "Draft: Fix it"), ("x" * 256, "Draft: " + "x" * 249)])
async def test_without_drafts_the_title_says_draft(forge, repo, open_pull, title, shown):
    repo.supports_drafts = False
    assert not (await open_pull(forge, title=title, draft=True)).draft
    assert [pull.title for pull in repo.pulls] == [shown]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"branch": "unpushed"}, "push it first"),
        ({"base": "nowhere"}, "base branch is not on GitHub"),
        ({"branch": "main", "base": "fix"}, "No commits between fix and main"),
        ({"title": "x" * 257}, "title is too long"),
        ({"title": ""}, "title missing"),
        ({"body": "x" * 65_537}, "body is too long"),
    ],
)
async def test_an_invalid_pull_request_is_refused(token_forge, repo, open_pull, change, reason):
    with pytest.raises(Refused, match=reason):
        await open_pull(token_forge, **change)
    assert not repo.pulls


async def test_an_invalid_update_is_refused(token_forge, repo):
    pull = repo.open_pull("fix", title="Before")
    with pytest.raises(Refused, match="body is too long"):
        await token_forge.update_pull("acme/api", 1, title="After", body="x" * 65_537)
    with pytest.raises(Refused, match=r"pull request 2 of acme/api \(Not Found"):
        await token_forge.update_pull("acme/api", 2, title="After", body="")
    assert pull.title == "Before"


async def test_only_a_persons_submitted_review_counts_on_whatever_page(forge, repo):
    pull = repo.open_pull("fix")
    assert not await forge.is_reviewed("acme/api", 1)
    await repo.review(pull, state="PENDING")
    for _ in range(100):
        await repo.review(pull, author="linter[bot]")
    assert not await forge.is_reviewed("acme/api", 1)

    await repo.review(pull, state="CHANGES_REQUESTED")
    assert await forge.is_reviewed("acme/api", 1)


async def test_calls_from_several_loops_get_their_own_answers(github, forge):
    names = [f"acme/repo-{number}" for number in range(3)]
    for name in names:
        await github.add_repo(name, {"a": "1"}, default_branch=name)

    async def branches():
        return [found.default_branch for found in await asyncio.gather(*map(forge.repository, names * 5))]

    answers = await asyncio.gather(branches(), asyncio.to_thread(asyncio.run, branches()))
    assert answers == [names * 5] * 2
    assert len(github.access.minted) <= len(names)


async def test_recent_pull_requests_and_their_files_are_listed(token_forge, repo):
    old = repo.open_pull("fix")
    old.created -= timedelta(hours=1)
    await repo.propose("Stranger", {f"{number:03}.txt": "1" for number in range(101)}, "Many", fork=True)
    [recent] = await token_forge.pulls_since("acme/api", old.created.timestamp() + 60)
    assert (recent.number, recent.author, recent.from_fork) == (2, "@stranger", True)
    assert await token_forge.changed_files("acme/api", 2) == [f"{number:03}.txt" for number in range(101)]


async def test_only_someone_with_access_is_asked_to_review(forge, repo):
    pull, repo.permissions["maintainer"] = repo.open_pull("fix"), "write"
    for reviewer in "@maintainer", "@maintainer", "@acme/backend":
        await forge.request_review("acme/api", 1, reviewer)
    for reviewer in "@stranger", "@other/backend":
        with pytest.raises(Refused, match=reviewer):
            await forge.request_review("acme/api", 1, reviewer)
    assert pull.requested_reviewers == ["maintainer", "acme/backend"]


async def test_a_demand_for_signatures_is_seen(forge, repo):
    assert not await forge.demands_signatures("acme/api", "main")
    repo.signatures_required = True
    assert await forge.demands_signatures("acme/api", "main")


async def test_checks_include_a_workflow_that_has_no_job_yet_and_cost_nothing_to_read_again(github, forge, repo):
    head = (await repo.branches())["fix"]
    assert await forge.checks("acme/api", head) == {}
    await repo.check(head, "lint", "success")
    await repo.check(head, "docs", "skipped")
    await repo.check(head, "jenkins", "error", kind="status")
    (await repo.check(head, "slow", None)).has_job = False
    (await repo.check(head, "broken", "startup_failure")).has_job = False

    checks = await forge.checks("acme/api", head)
    assert checks == {
        "lint": CheckState.PASSED,
        "docs": CheckState.SKIPPED,
        "jenkins": CheckState.FAILED,
        "workflow slow": CheckState.RUNNING,
        "workflow broken": CheckState.CUT_SHORT,
    }
    spent = github.counted
    assert await forge.checks("acme/api", head) == checks and github.counted == spent
