"""Which failures are worth a retry, and what each one tells the operator."""

import time

import pytest

from engine.domain.errors import Refused, Unavailable
from integrations.github.credentials import Token


@pytest.fixture
def canned_forge(canned, connect):
    return connect(Token("canary-19"), canned.url, timeout=1)


@pytest.mark.parametrize("how", [500, 502, 429, "rate_limit"])
async def test_a_failed_write_is_sent_once(github, forge, repo, open_pull, how):
    github.fail("POST", "/pulls", how)
    with pytest.raises(Unavailable):
        await open_pull(forge)
    assert not repo.pulls
    assert (await open_pull(forge)).number == 1


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (403, "Slow down", {"Retry-After": "7", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, 7),
        (429, "Slow down", {"Retry-After": "7"}, 7),
        (429, "Slow down", {}, 60),
        (429, "Slow down", {"Retry-After": "soon"}, 60),
        (403, "You have exceeded a secondary rate limit", {"X-RateLimit-Reset": "1"}, 60),
        (403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, 1),
        (503, "Maintenance", {"Retry-After": "30"}, 30),
        (502, "Bad Gateway", {}, 0),
    ],
)
async def test_the_wait_follows_githubs_rules(canned, canned_forge, status, message, headers, wait):
    canned.answer("GET", "", {"message": message}, status, headers)
    with pytest.raises(Unavailable) as caught:
        await canned_forge.repository("acme/api")
    assert (caught.value.retry_after, len(canned.requests)) == (wait, 1)


async def test_a_used_up_quota_waits_for_its_reset(canned, canned_forge):
    before = time.time()
    reset = int(before) + 3000
    canned.answer("GET", "", {}, 403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset)})
    with pytest.raises(Unavailable, match="rate limit") as caught:
        await canned_forge.repository("acme/api")
    assert reset - time.time() <= caught.value.retry_after <= reset - before


@pytest.mark.parametrize(("body", "reason"), [("hang", "did not answer within 1 s"), ("drop", "dropped")])
async def test_no_answer_is_unavailable_and_not_retried(canned, canned_forge, body, reason):
    canned.answer("PATCH", "", body)
    with pytest.raises(Unavailable, match=reason):
        await canned_forge.update_pull("acme/api", 1, title="T", body="B")
    assert len(canned.requests) == 1


async def test_the_forge_outlives_an_outage(github, forge, repo):
    await github.stop()
    with pytest.raises(Unavailable, match="connection"):
        await forge.repository("acme/api")
    await github.start()
    assert await forge.repository("acme/api")


@pytest.mark.parametrize("body", ["<html>Sign in</html>", '{"cut', {"unrelated": 1}])
async def test_an_answer_that_is_not_githubs_points_at_the_address(canned, canned_forge, body):
    canned.answer("GET", "", body)
    with pytest.raises(Unavailable, match="GITHUB_API_URL"):
        await canned_forge.repository("acme/api")


@pytest.mark.parametrize("status", [301, 302])
async def test_a_redirect_elsewhere_is_not_followed(canned, canned_forge, status):
    canned.answer("GET", "", "", status, {"Location": canned.url.replace("http", "https") + "/login"})
    with pytest.raises(Refused, match="GITHUB_API_URL"):
        await canned_forge.repository("acme/api")


@pytest.mark.parametrize("url", ["127.0.0.1", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://a:b@127.0.0.1"])
def test_a_malformed_address_is_named(connect, url):
    with pytest.raises(Refused, match="GITHUB_API_URL"):
        connect(Token("canary-19"), url)


@pytest.mark.parametrize("name", ["api", "acme/api/pulls", "acme/..", "acme/api?x=1", "acme/api\n"])
async def test_a_malformed_name_is_never_sent(github, token_forge, name):
    with pytest.raises(Refused, match="owner/name"):
        await token_forge.repository(name)
    assert not github.calls


async def test_a_renamed_repository_is_reported_by_every_call_that_it_would_mislead(forge, repo, open_pull):
    await open_pull(forge)
    repo.rename("newco/service")
    for call in forge.repository, forge.remote, lambda name: forge.find_pull(name, "fix"):
        with pytest.raises(Refused, match="acme/api was renamed or moved to newco/service"):
            await call("acme/api")
    with pytest.raises(Refused, match="renamed"):
        await forge.update_pull("acme/api", 1, title="T", body="B")
    assert (await forge.find_pull("newco/service", "fix")).number == 1


async def test_an_app_that_starts_after_the_rename_reports_it_too(app_forge, repo):
    repo.rename("acme/service")
    with pytest.raises(Refused, match="renamed"):
        await app_forge.repository("acme/api")
