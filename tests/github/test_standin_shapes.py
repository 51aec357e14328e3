"""All that the stand-in says, against GitHub's own description and recorded payloads."""

import json

import pytest

from tests.github import openapi
from tests.github import test_standin_support as support

api, pull, receiver = support.api, support.pull, support.receiver


@pytest.fixture
async def busy(api, repo, pull, receiver):
    """Some of everything has happened. Gives the paths of what now exists."""
    repo.permissions["reviewer"], repo.signatures_required, token = "write", True, await api.app_token()
    issue = await repo.open_issue("reporter", "Broken")
    await repo.assign(issue, "reviewer")
    await repo.delete(await repo.comment(issue, "reporter", "Oops"))
    await repo.propose("stranger", {"b": "1"}, "From outside", fork=True)
    sha = await repo.commit({"c": "1"}, "More", pull.head)
    job = await repo.check(sha, "tests", "failure", "FAILED")
    await repo.check(sha, "lint", None, "Running", kind="check")
    await repo.check(sha, "deploy", "success", kind="status")

    async def write(method, path, sent):
        answer = await api.send(method, path, sent, token=token)
        assert answer.status < 300, answer.body
        return answer.body["id"]

    await write("POST", "/pulls/1/requested_reviewers", {"reviewers": ["reviewer"], "team_reviewers": ["core"]})
    remark = {"path": "a.txt", "line": 10, "body": "Why?"}
    review = await write("POST", "/pulls/1/reviews", {"event": "COMMENT", "comments": [remark]})
    line = await write("POST", f"/pulls/1/comments/{pull.line_comments[0].id}/replies", {"body": "So."})
    comment = await write("POST", "/issues/2/comments", {"body": "On it"})
    posts = [f"/pulls/comments/{line}", f"/issues/comments/{comment}"]
    for path in posts:
        await write("PATCH", path, {"body": "Edited"})
    for path in *posts, "/issues/2":
        await api.send("DELETE", f"{path}/reactions/{await write('POST', f'{path}/reactions', {'content': '+1'})}")
        await write("POST", f"{path}/reactions", {"content": "eyes"})
    await api.github.delivered()
    return f"""
        ~/user ~/users/reviewer /issues /issues/1 /issues/1/events /issues/2/comments /issues/2/reactions
        /issues/comments {posts[0]} {posts[0]}/reactions {posts[1]} {posts[1]}/reactions /pulls /pulls/1 /pulls/1
        /pulls/3 /pulls/1/files /pulls/1/commits /pulls/1/requested_reviewers /pulls/comments /pulls/1/comments
        /pulls/1/reviews /pulls/1/reviews/{review} /pulls/1/reviews/{review}/comments /branches/main /commits
        /collaborators/reviewer/permission /rules/branches/main /commits/{sha} /commits/{sha}/check-runs
        /commits/{sha}/status /check-runs/{job.id} /actions/runs /actions/runs/{job.run_id}
        /actions/runs/{job.run_id}/jobs /actions/jobs/{job.id}
    """.split()


async def test_every_answer_fits_githubs_description(reference, api, repo, busy):
    description = openapi.load(reference("github") / "openapi/generated/api.github.com.json")
    for path in busy:
        await api.get(path)
    await api.get("~/app", token=api.jwt())
    await api.send("GET", f"/actions/jobs/{repo.checks[0].id}/logs")
    outside = {"event": "COMMENT", "comments": [{"path": "a.txt", "line": 1, "body": "Why?"}]}
    await api.send("POST", "/pulls/1/reviews", outside)
    await api.send("POST", "/issues/1/comments", {"body": " "})
    assert [(e.method, e.path, problem) for e in api.exchanges for problem in description.problems(e)] == []


async def test_every_webhook_has_the_fields_of_githubs_examples(reference, github, repo, pull, busy):
    index = json.loads((reference("github") / "webhooks-examples/api.github.com/index.json").read_bytes())
    examples = {event["name"]: event["examples"] for event in index}
    await repo.merge(pull)

    def fields(payload):
        parts = {name: part for name, part in payload.items() if isinstance(part, dict) and name != "organization"}
        return set(payload) | {f"{name}.{field}" for name, part in parts.items() for field in part}

    missing = set()
    for delivery in github.deliveries:
        if "requested_team" in delivery.payload:  # No example asks a team.
            continue
        alike = [each for each in examples[delivery.event] if each.get("action") == delivery.action]
        always = set.intersection(*map(fields, alike or examples[delivery.event]))
        missing |= {f"{delivery.event}: {field}" for field in always - fields(delivery.payload)}
    assert sorted(missing) == []
    assert len({delivery.event for delivery in github.deliveries}) == 10
