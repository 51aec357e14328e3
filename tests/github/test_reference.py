"""The stand-in and the Forge against GitHub's own description and recorded payloads."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest
from aiohttp import web

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import Repository
from integrations.github.credentials import AppKey, Token
from tests.github import openapi

REPO = "/repos/{owner}/{repo}"
MINT = "/app/installations/{installation_id}/access_tokens"


def essentials(pull):
    return pull.number, pull.url, pull.head, pull.state, pull.draft


@pytest.fixture(scope="module")
def description(reference):
    return openapi.load(reference("github") / "openapi/generated/api.github.com.json")


@pytest.fixture(scope="module")
def webhooks(reference):
    index = json.loads((reference("github") / "webhooks-examples/api.github.com/index.json").read_bytes())
    return {event["name"]: event["examples"] for event in index}


@pytest.fixture
def exchanges():
    return []


@pytest.fixture
def github_middlewares(exchanges):
    @web.middleware
    async def record(request, handler):
        sent = await request.json() if await request.read() else None

        def keep(response):
            path, answer = request.path.removeprefix("/api/v3"), json.loads(response.text or "null")
            exchanges.append(openapi.Exchange(request.method, path, dict(request.query), sent, response.status, answer))
            return response

        try:
            return keep(await handler(request))
        except web.HTTPException as refusal:
            keep(refusal)
            raise

    return [record]


@pytest.fixture
def canned_forge(canned, connect):
    return connect(Token("canary-19"), canned.url)


async def test_every_request_and_answer_fits_the_description(
    description, exchanges, github, repo, token_forge, app_forge, open_pull
):
    for forge in token_forge, app_forge:
        repo.supports_drafts = forge is token_forge
        await forge.remote("acme/api")
        opened = await open_pull(forge, draft=True)
        await forge.update_pull("acme/api", opened.number, title="T", body="")
        github.expire_tokens()
        await repo.review(repo.pulls[-1], state="PENDING")
        await repo.review(repo.pulls[-1], author="linter[bot]")
        await forge.is_reviewed("acme/api", opened.number)
        await forge.find_pull("acme/api", "fix")
        await repo.close(repo.pulls[-1])
        for change in {"branch": "unpushed"}, {"body": "x" * 65_537}, {"repo": "acme/missing"}:
            with pytest.raises(Refused):
                await open_pull(forge, **change)
    await repo.merge(repo.open_pull("fix"))
    await token_forge.find_pull("acme/api", "fix")
    await token_forge.update_pull("acme/api", 3, title="T", body="B")
    github.fail("GET", "/acme/api", "rate_limit")
    with pytest.raises(Unavailable):
        await token_forge.repository("acme/api")
    repo.rename("acme/service")
    github.expire_tokens()
    for forge in token_forge, app_forge:
        with pytest.raises(Refused):
            await forge.repository("acme/api")

    # GitHub redirects a former name to /repositories/{id}, an alias that it does not describe.
    named = [replace(e, path=e.path.replace("/repositories/1", "/repos/acme/service")) for e in exchanges]
    assert [(e.method, e.path, problem) for e in named for problem in description.problems(e)] == []
    assert {(e.method, description.template(e.path)) for e in named if e.status < 300} == {
        ("GET", REPO),
        ("GET", f"{REPO}/installation"),
        ("POST", MINT),
        ("GET", f"{REPO}/pulls"),
        ("POST", f"{REPO}/pulls"),
        ("PATCH", f"{REPO}/pulls/{{pull_number}}"),
        ("GET", f"{REPO}/pulls/{{pull_number}}/reviews"),
    }
    assert {e.status for e in named} == {200, 201, 301, 304, 401, 403, 404, 422}


async def test_the_check_can_fail(description, exchanges, token_forge, repo, open_pull):
    await open_pull(token_forge)
    good = exchanges[-1]
    nested = deepcopy(good.answer)
    del nested["head"]["repo"]["owner"]["login"]
    assert good.answer["merged_at"] is None
    assert description.problems(good) == []
    for fault in (
        {"answer": nested},
        {"answer": good.answer | {"title": None}},
        {"answer": good.answer | {"merged_at": 5}},
        {"answer": good.answer | {"state": "merged"}},
        {"sent": {"head": "fix"}},
        {"sent": good.sent | {"is_draft": True}},
        {"query": {"branch": "fix"}},
        {"status": 200},
        {"method": "PUT"},
    ):
        assert description.problems(replace(good, **fault)), fault


async def test_the_descriptions_examples_are_read(description, canned, canned_forge, open_pull):
    repository = description.example("get", REPO, 200)
    [listed] = description.example("get", f"{REPO}/pulls", 200)
    created = description.example("post", f"{REPO}/pulls", 201)
    name, branch = repository["full_name"], listed["head"]["ref"]
    canned.answer("GET", name, repository)
    canned.answer("GET", "/pulls", [listed])
    canned.answer("POST", "/pulls", created, 201)
    canned.answer("GET", "/reviews", description.example("get", f"{REPO}/pulls/{{pull_number}}/reviews", 200))

    assert await canned_forge.repository(name) == Repository(name, repository["default_branch"], False)
    assert (await canned_forge.remote(name)).url == repository["clone_url"]
    for pull, example in (
        (await canned_forge.find_pull(name, branch), listed),
        (await open_pull(canned_forge, name, branch="another"), created),
    ):
        assert essentials(pull) == (example["number"], example["html_url"], branch, "open", False)
    assert await canned_forge.is_reviewed(name, 1)


async def test_the_descriptions_installation_and_token_are_read(description, canned, connect, github):
    repository = description.example("get", REPO, 200)
    installation = description.example("get", f"{REPO}/installation", 200)
    minted = description.example("post", MINT, 201)
    forge = connect(AppKey(github.app_id, github.private_key), canned.url)
    canned.answer("GET", repository["full_name"], repository)
    canned.answer("POST", f"/installations/{installation['id']}/access_tokens", minted, 201)

    canned.answer("GET", "/installation", installation)
    with pytest.raises(Refused, match='"Contents: write" and "Pull requests: write"'):
        await forge.repository(repository["full_name"])

    canned.answer("GET", "/installation", installation | {"permissions": github.access.app_permissions})
    await forge.repository(repository["full_name"])
    assert canned.requests[-1].headers["Authorization"] == f"Bearer {minted['token']}"


async def test_recorded_pull_requests_are_read(webhooks, canned, canned_forge):
    seen = set()
    for event in webhooks["pull_request"] + webhooks["pull_request_review"]:
        pull, name = event["pull_request"], event["repository"]["full_name"]
        canned.answer("GET", name, event["repository"])
        canned.answer("GET", "/pulls", [pull])
        found = await canned_forge.find_pull(name, pull["head"]["ref"])

        state = "closed" if event["action"] == "closed" else "open"
        draft = event["action"] == "converted_to_draft"
        assert essentials(found) == (pull["number"], pull["html_url"], pull["head"]["ref"], state, draft)
        seen.add((state, draft))
    assert len(seen) == 3

    canned.answer("GET", "/pulls", [pull | {"head": pull["head"] | {"repo": None}}])
    assert await canned_forge.find_pull(name, pull["head"]["ref"]) is None


async def test_recorded_repositories_are_read(webhooks, canned, canned_forge):
    repositories = [event.get("repository") or {} for events in webhooks.values() for event in events]
    distinct = {(each["full_name"], each["private"]): each for each in repositories if "clone_url" in each}
    assert {private for _, private in distinct} == {True, False}
    for (name, private), repository in distinct.items():
        canned.answer("GET", name, repository)
        assert await canned_forge.repository(name) == Repository(name, repository["default_branch"], private)
        assert (await canned_forge.remote(name)).url == repository["clone_url"]


async def test_recorded_reviews_are_read(webhooks, canned, canned_forge):
    senders = (event.get("sender") or {} for events in webhooks.values() for event in events)
    bot = next(sender for sender in senders if sender.get("login", "").endswith("[bot]"))
    assert webhooks["pull_request_review"]
    for event in webhooks["pull_request_review"]:
        for review, counts in (event["review"], True), (event["review"] | {"user": bot}, False):
            canned.answer("GET", "/reviews", [review])
            assert await canned_forge.is_reviewed("acme/api", 1) == counts
