"""What the Source says on GitHub, and what it answers when asked."""

import pytest

from engine.domain.audience import PUBLIC, Audience, Circle
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import Attachment, Event, LineNote, Mark, Post, SenderKind
from integrations.github.credentials import Token
from integrations.github.source import GitHubSource

THREAD = "github:acme/api:1"


@pytest.fixture
def source(token_forge):
    return GitHubSource(token_forge, {"acme/api": None})


async def test_a_post_whose_answer_is_lost_is_found_and_revised(github, forge, repo):
    source, issue = GitHubSource(forge, {"acme/api": None}), await repo.open_issue("reporter", "It breaks")
    assert await source.find(THREAD, "out:1", 0) is None
    github.fail("POST", "/comments", "lost_answer")
    with pytest.raises(Unavailable):
        await source.send(THREAD, Post("May I?", approval_id=12), "out:1")
    [comment] = issue.comments
    assert "`@hushfix approve 12` or `@hushfix reject 12`" in comment.body

    reference = await source.find(THREAD, "out:1", 0)
    await source.revise(THREAD, reference, "Approved.")
    assert await source.find(THREAD, "out:1", 0) == reference
    ours = (await source.history(THREAD))[-1]
    assert (ours.text, ours.sender.kind, ours.addressed) == ("Approved.", SenderKind.SELF, False)


async def test_it_takes_our_login_and_our_marker_to_be_us(github, source, repo):
    issue = await repo.open_issue("reporter", "It breaks")
    await source.send(THREAD, Post("Done."), "out:1")
    sent = issue.comments[0]
    await repo.comment(issue, "stranger", sent.body)
    await repo.comment(issue, github.login, f"> {sent.body}\n\n@hushfix thanks")
    await repo.comment(issue, "stranger", f"@{github.login} look")
    await repo.comment(issue, "linter[bot]", "Tidy.")
    await repo.delete(sent)

    assert await source.find(THREAD, "out:1", 0) is None
    assert [(each.sender.kind, each.addressed) for each in (await source.history(THREAD))[1:]] == [
        (SenderKind.OUTSIDER, False),
        (SenderKind.MEMBER, True),
        (SenderKind.OUTSIDER, False),
        (SenderKind.BOT, False),
    ]


async def test_an_app_also_answers_to_its_slug(app_forge, repo):
    issue = await repo.open_issue("reporter", "@fixer look")
    await repo.comment(issue, "reporter", "@hushfix look")
    history = await GitHubSource(app_forge, {"acme/api": None}, handle="fixer").history(THREAD)
    assert [each.addressed for each in history] == [True, True]


async def test_a_review_lands_on_its_lines_or_else_as_one_comment(source, token_forge, repo):
    pull = repo.open_pull("fix")
    inside, outside = LineNote("fix.txt", 1, "Why?"), LineNote("README.md", 9, "Stale.")
    review = await source.send(THREAD, Post("One point.", notes=(inside,), commit=pull.head_sha), "out:1")
    comment = await source.send(THREAD, Post("Two.", notes=(inside, outside), commit=pull.head_sha), "out:2")

    assert [(each.state, each.comments[0].path, each.comments[0].line) for each in pull.reviews] == [
        ("COMMENTED", "fix.txt", 1)
    ]
    assert pull.comments[0].body.startswith("Two.\n\n`fix.txt:1`\n\nWhy?\n\n`README.md:9`\n\nStale.")
    assert [await source.find(THREAD, marker, 0) for marker in ("out:1", "out:2")] == [review, comment]
    assert {each.sender.kind for each in (await source.history(THREAD))[1:]} == {SenderKind.SELF}
    assert not await token_forge.is_reviewed("acme/api", 1)


async def test_a_review_is_revised_under_its_pull_request(canned, connect):
    canned.answer("PUT", "", {})
    source = GitHubSource(connect(Token("canary-19"), canned.url), {"acme/api": None})
    await source.revise(THREAD, "review:5:out:1", "No point.")
    assert [request.path for request in canned.requests] == ["/repos/acme/api/pulls/1/reviews/5"]


async def test_an_answer_to_a_line_comment_stays_on_its_line_while_that_exists(source, repo):
    pull = repo.open_pull("fix")
    [first] = (await repo.review(pull, state="COMMENTED", comments=[("fix.txt", 1, "Why?")])).comments
    await repo.reply(first, "reviewer", "Well?")
    _, question, reminder = await source.history(THREAD)
    assert (question.event, reminder.event) == (Event.REVIEW, Event.COMMENT)

    reference = await source.send(reminder.details.reply_key, Post("Because."), "out:1")
    assert first.replies[-1].body.startswith("Because.")
    assert await source.find(question.details.reply_key, "out:1", 0) == reference

    await repo.delete(first)
    reference = await source.send(question.details.reply_key, Post("Still."), "out:2")
    assert pull.comments[0].body.startswith("Still.")
    assert await source.find(question.details.reply_key, "out:2", 0) == reference


async def test_a_long_post_is_cut_and_an_attachment_never(source, repo):
    issue = await repo.open_issue("reporter", "It breaks")
    reference = await source.send(THREAD, Post("é" * 70_000), "out:1")
    await source.send(THREAD, Attachment("fix.diff", "+é\n".encode()), "out:2")
    for content, reason in (b"x" * 65_536, "does not fit"), (b"\x89PNG", "not text"), (b"a\0", "not text"):
        with pytest.raises(Refused, match=reason):
            await source.send(THREAD, Attachment("file", content), "out:3")
    cut, attached = issue.comments
    assert "The rest was cut" in cut.body
    assert await source.find(THREAD, "out:1", 0) == reference
    assert "```\n+é\n```" in attached.body


async def test_marks_replace_each_other(source, repo):
    pull = repo.open_pull("fix")
    comment = await repo.comment(pull, "reviewer", "Hm.")
    review = await repo.review(pull, body="Hm.", comments=[("fix.txt", 1, "Why?")])
    keys, posts = [each.key for each in await source.history(THREAD)], (pull, comment, *review.comments)
    for mark, replacing, shown in (
        (Mark.SEEN, [], {"eyes"}),
        (Mark.WORKING, [Mark.SEEN], {"eyes"}),
        (Mark.DONE, [Mark.SEEN, Mark.ASKED], {"rocket"}),
        (Mark.HELD, [Mark.DONE], set()),
    ):
        for key in keys:
            await source.mark(key, mark, replacing)
        assert [post.reactions for post in posts] == [shown] * 3


async def test_history_is_the_opening_and_the_latest_replies(source, repo):
    issue = await repo.open_issue("reporter", "It breaks", "<!-- Describe it. -->\nBadly.")
    for number in range(105):
        await repo.comment(issue, "linter[bot]", str(number))
    history = await source.history(THREAD)
    assert [each.text for each in history] == ["It breaks\n\nBadly.", *map(str, range(75, 105))]
    assert [each.is_reply for each in history[:2]] == [False, True]


async def test_standing_and_audience_are_current(source, repo):
    repo.permissions["Maintainer"] = "write"
    assert (await source.sender("@maintainer", "acme/api")).listed
    assert await source.audience(THREAD) == Audience(Circle.REPOSITORY, "acme/api")
    repo.permissions["Maintainer"], repo.private = "read", False
    assert (await source.sender("@maintainer", "acme/api")).kind is SenderKind.OUTSIDER
    assert await source.audience(THREAD) == PUBLIC


async def test_no_other_repository_and_no_branch_takes_a_post(github, source):
    for key in "github:acme/web:1", "github:acme/api:branch", "slack:T1:C1":
        with pytest.raises(Refused):
            await source.send(key, Post("Hello."), "out:1")
    assert not github.calls


async def test_an_issue_that_was_transferred_is_not_read_in_its_new_place(canned, connect):
    times = dict.fromkeys(["created_at", "updated_at"], "2027-01-01T00:00:00Z")
    issue = {"id": 1, "number": 9, "title": "Secret", "state": "open", "user": None, **times}
    canned.answer("GET", "/pulls/1", {"message": "Not Found"}, 404)
    canned.answer("GET", "/issues/1", "", 301, {"Location": f"{canned.url}/repositories/2/issues/9"})
    canned.answer("GET", "/issues/9", issue | {"html_url": f"{canned.url}/acme/vault/issues/9"})
    with pytest.raises(Refused, match="moved to another repository"):
        await GitHubSource(connect(Token("canary-19"), canned.url), {"acme/api": None}).history(THREAD)
