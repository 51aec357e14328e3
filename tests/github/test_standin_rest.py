"""The stand-in's REST API, traps included."""

import re
from datetime import timedelta

import pytest

from tests.github import test_standin_support as support
from tests.github.test_standin_support import LINES

api, pull, remote = support.api, support.pull, support.remote


def age(*posts):
    for post in posts:
        post.created = post.updated = post.updated - timedelta(hours=1)


async def test_the_token_is_a_user_and_the_app_a_bot(api, github, repo):
    issue, token = await repo.open_issue("reporter", "Broken"), await api.app_token()
    assert (await api.get("~/user"))["login"] == github.login
    assert (await api.send("GET", "~/user", token=token)).status == 403
    assert (await api.get("~/app", token=api.jwt()))["slug"] == "hushfix"

    made = await api.send("POST", "/issues/1/comments", {"body": "On it"}, token=token)
    await repo.comment(issue, "reporter", "Thanks")
    assert (made.body["user"]["login"], made.body["user"]["type"]) == ("hushfix[bot]", "Bot")
    assert [comment.by_bot for comment in issue.comments] == [True, False]
    assert repo.bot_comments == issue.comments[:1]


async def test_issues_and_pulls_share_numbers_and_are_listed_by_their_last_update(api, repo):
    repo.next_number = 7
    issue, pull = await repo.open_issue("reporter", "Broken"), await repo.propose("author", {"b": "1"}, "Mend")
    age(issue, pull)
    assert await api.column("number", "/issues") == [8, 7]
    assert (await api.send("GET", "/pulls/7")).status == 404

    await repo.assign(issue, "maintainer")
    moment = (await api.get("/issues/7"))["updated_at"]
    assert await api.column("number", "/issues", sort="updated") == [7, 8]
    assert await api.column("number", "/issues", since=moment) == [7]
    assert await api.column("number", "/issues", assignee="none") == [8]

    await repo.review(pull)
    assert await api.column("number", "/issues", since=moment) == [8, 7]
    pull.body = "Fixes #7"
    await repo.merge(pull)
    assert await api.get("/issues") == []
    assert await api.column("event", "/issues/7/events") == ["assigned", "closed"]


async def test_comments_are_paged_and_an_edit_counts_as_new(api, repo):
    issue = await repo.open_issue("reporter", "Broken")
    one, two, three = [await repo.comment(issue, "reporter", text) for text in "123"]
    age(one, two, three)
    await repo.edit(one, "1!")
    await repo.delete(two)

    assert await api.column("body", "/issues/comments", direction="desc") == ["1!", "3"]
    assert await api.column("body", "/issues/comments", sort="updated", direction="asc") == ["3", "1!"]
    assert await api.column("body", "/issues/1/comments", since=one.updated.isoformat()) == ["1!"]
    assert 'rel="next"' in (await api.send("GET", "/issues/comments", per_page=1)).headers["Link"]
    assert (await api.send("GET", f"/issues/comments/{two.id}")).status == 404
    for size, status in (65_536, 201), (65_537, 422), (0, 422):
        assert (await api.send("POST", "/issues/1/comments", {"body": "é" * size})).status == status


async def test_a_review_with_a_line_outside_the_diff_is_refused_whole(api, repo, pull):
    async def review(*lines):
        comments = [{"path": "a.txt", "line": line, "body": "Why?"} for line in lines]
        return await api.send("POST", "/pulls/1/reviews", {"event": "COMMENT", "body": "Hm", "comments": comments})

    assert (await review(10, 14)).body["errors"] == ["Line could not be resolved"]
    assert (await review(6)).status == 422
    assert pull.reviews == []
    assert (await review(7, 13)).status == 200
    assert [each.body for each in repo.bot_comments] == ["Hm", "Why?", "Why?"]


async def test_a_reply_makes_an_empty_review_and_lines_move_with_pushes(api, repo, pull):
    review = await repo.review(pull, state="COMMENTED", comments=[("a.txt", 10, "Why?"), ("a.txt", 12, "And this?")])
    await repo.review(pull, state="PENDING", comments=[("a.txt", 10, "Unsent")])
    root = review.comments[0]
    reply = await api.send("POST", f"/pulls/1/comments/{root.id}/replies", {"body": "Clearer."})

    assert (reply.body["in_reply_to_id"], [each.body for each in root.replies]) == (root.id, ["Clearer."])
    assert [(each["state"], each["body"]) for each in await api.get("/pulls/1/reviews")] == [("COMMENTED", "")] * 2
    await repo.commit({"a.txt": "title\n" + LINES.replace("line 10", "TEN")}, "Shout", pull.head)
    assert await api.column("line", "/pulls/comments") == [None, 13, None]
    assert await api.column("original_line", "/pulls/1/comments") == [10, 12, 10]


async def test_a_reaction_is_made_once_and_updates_nothing(api, repo, pull):
    comment = await repo.comment(pull, "author", "Please look")
    [line] = (await repo.review(pull, comments=[("a.txt", 10, "Why?")])).comments
    for post, path in (
        (pull, "/issues/1"),
        (comment, f"/issues/comments/{comment.id}"),
        (line, f"/pulls/comments/{line.id}"),
    ):
        age(post)
        before = post.updated
        answers = [await api.send("POST", f"{path}/reactions", {"content": "eyes"}) for _ in range(2)]
        assert ([each.status for each in answers], post.reactions, post.updated) == ([201, 200], {"eyes"}, before)
        [number] = await api.column("id", f"{path}/reactions")
        assert (await api.send("DELETE", f"{path}/reactions/{number}")).status == 204
        assert post.reactions == set()


async def test_mergeable_is_unknown_at_first_after_each_change(api, repo, pull):
    assert [(await api.get("/pulls/1"))["mergeable"] for _ in range(2)] == [None, True]
    await repo.commit({"a.txt": LINES.replace("line 10", "X")}, "Conflict")
    assert [(await api.get("/pulls/1"))["mergeable"] for _ in range(2)] == [None, False]
    [file] = await api.get("/pulls/1/files")
    assert (file["filename"], file["additions"], file["deletions"]) == ("a.txt", 1, 1)


async def test_only_collaborators_other_than_the_author_can_be_asked_to_review(api, repo, pull):
    repo.permissions |= {"author": "write", "reviewer": "read"}
    for names in ["author"], ["reviewer", "stranger"]:
        assert (await api.send("POST", "/pulls/1/requested_reviewers", {"reviewers": names})).status == 422
    await api.send("POST", "/pulls/1/requested_reviewers", {"reviewers": ["reviewer"], "team_reviewers": ["core"]})
    assert pull.requested_reviewers == ["reviewer", "acme/core"]
    await repo.review(pull)
    assert pull.requested_reviewers == ["acme/core"]

    for repo.private, level in (True, "none"), (False, "read"):
        assert (await api.get("/collaborators/stranger/permission"))["permission"] == level


async def test_a_failed_job_has_a_log_that_is_served_only_without_the_token(api, github, repo, pull):
    sha = pull.head_sha
    await repo.check(sha, "tests", "failure", "collecting\nFAILED test_sum")
    await repo.check(repo.heads["main"], "tests", "success")
    assert (await api.get(f"/commits/{sha}/status"))["state"] == "pending"
    [run] = (await api.get("/actions/runs", head_sha=sha))["workflow_runs"]
    [job] = (await api.get(f"/actions/runs/{run['id']}/jobs"))["jobs"]

    link = (await api.send("GET", f"/actions/jobs/{job['id']}/logs")).headers["Location"]
    assert link.startswith(github.url)
    async with api.session.get(link, headers={"Authorization": f"Bearer {github.token}"}) as refused:
        assert refused.status == 401
    async with api.session.get(link) as log:
        assert re.fullmatch(r"\S+Z collecting\n\S+Z FAILED test_sum\n", await log.text())

    await repo.check(sha, "tests", "success")
    await repo.check(sha, "deploy", "error", kind="status")
    assert [each["conclusion"] for each in (await api.get(f"/commits/{sha}/check-runs"))["check_runs"]] == ["success"]
    assert (await api.get(f"/commits/{pull.head}/status"))["state"] == "failure"


async def test_an_etag_saves_quota_until_the_answer_or_the_token_changes(api, github, repo):
    etag = (await api.send("GET", "/issues")).headers["ETag"]
    assert (await api.send("GET", "/issues", etag=etag)).status == 304
    assert (github.counted, len(github.calls)) == (1, 2)
    assert (await api.send("GET", "/issues", etag=etag, token=await api.app_token())).status == 200
    await repo.open_issue("reporter", "Broken")
    assert (await api.send("GET", "/issues", etag=etag)).status == 200
    assert github.counted == 3


@pytest.mark.parametrize(
    ("permission", "path"),
    [
        ("issues", "/issues"),
        ("checks", "/commits/main/check-runs"),
        ("statuses", "/commits/main/status"),
        ("actions", "/actions/runs"),
    ],
)
async def test_a_revoked_permission_gives_403_and_a_removed_repository_404(api, github, permission, path):
    tokens = github.token, await api.app_token()
    await api.get(path)
    github.revoke(permission)
    assert [(await api.send("GET", path, token=token)).status for token in tokens] == [403, 403]
    github.remove_repo("acme/api")
    assert (await api.send("GET", path)).status == 404


async def test_the_head_of_a_pull_from_a_fork_is_fetched_but_never_pushed(api, repo, git, remote):
    pull = await repo.propose("stranger", {"b": "1"}, "From outside", fork=True)
    sha = await pull.fork.commit({"b": "2"}, "Again", pull.head, "stranger")
    await git("init", "--bare", "mirror")
    await git("-C", "mirror", "fetch", remote.url, "refs/pull/1/head:theirs", remote=remote)

    assert (await git("-C", "mirror", "show", "theirs:b")).stdout == "2"
    assert pull.head not in await repo.branches()
    assert (await api.get(f"/commits/{sha}"))["author"]["login"] == "stranger"
    pushed = await git("-C", "mirror", "push", remote.url, "theirs:refs/pull/2/head", remote=remote, check=False)
    assert "hidden ref" in pushed.stderr
