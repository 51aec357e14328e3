"""Comments and reviews, whether a person writes them or a client of the API."""

from collections.abc import Sequence
from typing import NamedTuple

from integrations.standins.github import events
from integrations.standins.github.diffs import Anchor
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.records import Comment, Issue, Pull, Review, now


class Remark(NamedTuple):
    """A line comment that is yet to be made."""

    path: str | None
    line: int | None
    body: str
    anchor: Anchor | None
    parent: Comment | None = None


def comment(repo: Hosted, issue: Issue, author: str, body: str, *, by_bot: bool = False) -> Comment:
    made = Comment(id=repo.new_id("comment"), issue=issue, author=author, body=body, by_bot=by_bot)
    issue.comments.append(made)
    issue.updated = now()
    if by_bot:
        repo.bot_comments.append(made)
    events.about_comment(repo, made, "created", author)
    return made


def edit(repo: Hosted, comment: Comment, body: str, editor: str) -> None:
    before, comment.body = comment.body, body
    comment.updated = comment.issue.updated = now()
    events.about_comment(repo, comment, "edited", editor, changes={"body": {"from": before}})


def delete(repo: Hosted, comment: Comment) -> None:
    if review := comment.review:
        review.comments.remove(comment)
        review.pull.line_comments.remove(comment)
        if comment.parent:
            comment.parent.replies.remove(comment)
        elif comment.replies:  # The oldest reply now heads the thread.
            heir, *others = comment.replies
            heir.parent, heir.replies = None, others
            for other in others:
                other.parent = heir
    else:
        comment.issue.comments.remove(comment)
    comment.issue.updated = now()
    events.about_comment(repo, comment, "deleted", comment.author)


def review(
    repo: Hosted,
    pull: Pull,
    author: str,
    state: str,
    body: str,
    remarks: Sequence[Remark],
    *,
    commit: str | None = None,
    by_bot: bool = False,
) -> Review:
    number, commit = repo.new_id("review"), commit or pull.head_sha
    made = Review(id=number, pull=pull, author=author, state=state, body=body, commit=commit, by_bot=by_bot)
    made.comments = [_line_comment(repo, made, remark) for remark in remarks]
    pull.reviews.append(made)
    pull.line_comments += made.comments
    if by_bot:
        repo.bot_comments += [made, *made.comments] if body else made.comments
    if state != "PENDING":
        pull.updated = now()
        if author in pull.requested_reviewers:
            pull.requested_reviewers.remove(author)
        events.about_review(repo, made)
        for each in made.comments:
            events.about_comment(repo, each, "created", author)
    return made


def reply(repo: Hosted, to: Comment, author: str, body: str, *, by_bot: bool = False) -> Comment:
    """A thread is flat, and each reply comes in an empty review of its own."""
    if not to.review:
        raise ValueError("Only a line comment has replies")
    remark = Remark(to.path, to.line, body, to.anchor, to.parent or to)
    return review(repo, to.review.pull, author, "COMMENTED", "", [remark], by_bot=by_bot).comments[0]


def _line_comment(repo: Hosted, review: Review, remark: Remark) -> Comment:
    made = Comment(
        id=repo.new_id("line comment"),
        issue=review.pull,
        review=review,
        author=review.author,
        by_bot=review.by_bot,
        current_line=remark.parent.current_line if remark.parent else remark.line,
        **remark._asdict(),
    )
    if remark.parent:
        remark.parent.replies.append(made)
    return made
