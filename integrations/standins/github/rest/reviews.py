"""Reviews and line comments."""

from functools import partial
from typing import Literal

from aiohttp import web
from pydantic import BaseModel

from integrations.standins.github import discussion
from integrations.standins.github.access import Grant
from integrations.standins.github.diffs import FileDiff
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads import comments
from integrations.standins.github.records import Pull, Review
from integrations.standins.github.rest.admission import admit, named_pull, shows
from integrations.standins.github.rest.issues import in_order
from integrations.standins.github.rest.pulls import PULL
from integrations.standins.github.rest.wire import (
    LONGEST_BODY,
    Text,
    checked_text,
    first,
    invalid,
    page,
    read,
    unprocessable,
)

_REVIEW = PULL + r"/reviews/{review:\d+}"
_STATES = {None: "PENDING", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
_RESOURCE = "PullRequestReviewComment"

# Here GitHub's errors are bare strings, not objects.
_rejected = partial(unprocessable, "Unprocessable Entity")

routes = web.RouteTableDef()


class _LineComment(Text):
    path: str
    line: int
    side: Literal["LEFT", "RIGHT"] = "RIGHT"
    start_line: int | None = None


class _NewReview(BaseModel, strict=True):
    commit_id: str | None = None
    body: str = ""
    event: Literal["APPROVE", "REQUEST_CHANGES", "COMMENT"] | None = None
    comments: list[_LineComment] = []


class _Reply(Text):
    in_reply_to: int


@routes.get("/pulls/comments")
async def _list_all_comments(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "pull_requests")
    found = (each for pull in repo.pulls for each in pull.line_comments if shows(each.review, grant))
    return page(request, in_order(request, found), partial(comments.comment, repo))


@routes.get(PULL + "/comments")
async def _list_comments(request: web.Request) -> web.Response:
    repo, grant, pull = await named_pull(request)
    found = (each for each in pull.line_comments if shows(each.review, grant))
    return page(request, in_order(request, found), partial(comments.comment, repo))


@routes.post(PULL + "/comments")
@routes.post(PULL + r"/comments/{comment:\d+}/replies")
async def _reply(request: web.Request) -> web.Response:
    repo, grant, pull = await named_pull(request)
    number = int(request.match_info.get("comment") or (await read(request, _Reply)).in_reply_to)
    body = checked_text((await read(request, Text)).body, _RESOURCE)
    parent = first(each for each in pull.line_comments if each.id == number and shows(each.review, grant))
    if parent.parent:
        raise invalid(_RESOURCE, code="custom", field="in_reply_to", message="Replies to replies are not supported")
    reply = discussion.reply(repo, parent, grant.login, body, by_bot=True)
    return web.json_response(comments.comment(repo, reply), status=201)


@routes.get(PULL + "/reviews")
async def _list_reviews(request: web.Request) -> web.Response:
    repo, grant, pull = await named_pull(request)
    return page(request, [each for each in pull.reviews if shows(each, grant)], partial(comments.review, repo))


@routes.get(_REVIEW)
async def _get_review(request: web.Request) -> web.Response:
    return web.json_response(comments.review(*await _named_review(request)))


@routes.get(_REVIEW + "/comments")
async def _list_review_comments(request: web.Request) -> web.Response:
    repo, review = await _named_review(request)
    return page(request, review.comments, partial(comments.comment_of_review, repo))


@routes.post(PULL + "/reviews")
async def _create_review(request: web.Request) -> web.Response:
    """All or nothing, and a refusal does not say which comment is at fault."""
    repo, grant, pull = await named_pull(request)
    new = await read(request, _NewReview)
    commit = new.commit_id or pull.head_sha
    if not await repo.find_commit(commit):
        raise _rejected("The commitOID is not part of the pull request")
    _check_review(new, pull, grant)
    files = pull.files if commit == pull.head_sha else await repo.files_changed(pull.base_sha, commit)
    remarks = [_place(each, files, commit) for each in new.comments]
    state = _STATES[new.event]
    review = discussion.review(repo, pull, grant.login, state, new.body, remarks, commit=commit, by_bot=True)
    return web.json_response(comments.review(repo, review))


def _check_review(new: _NewReview, pull: Pull, grant: Grant) -> None:
    if any(len(text) > LONGEST_BODY for text in (new.body, *(each.body for each in new.comments))):
        raise _rejected(f"Body is too long (maximum is {LONGEST_BODY} characters)")
    if not all(each.body.strip() for each in new.comments):
        raise _rejected("Body can't be blank")
    if new.event in ("COMMENT", "REQUEST_CHANGES") and not (new.body.strip() or new.comments):
        raise _rejected("Review comments is invalid and Review body can't be blank")
    if pull.author == grant.login and new.event in ("APPROVE", "REQUEST_CHANGES"):
        verb = "approve" if new.event == "APPROVE" else "request changes on"
        raise _rejected(f"Can not {verb} your own pull request")
    if any((each.author, each.state) == (grant.login, "PENDING") for each in pull.reviews):
        raise _rejected("User can only have one pending review per pull request")


def _place(comment: _LineComment, files: list[FileDiff], commit: str) -> discussion.Remark:
    file = next((file for file in files if file.path == comment.path), None)
    if not file:
        raise _rejected("Path could not be resolved")
    anchor = file.anchor(commit, comment.line, comment.side)
    if not anchor:
        raise _rejected("Line could not be resolved")
    if comment.start_line is not None:
        start = file.anchor(commit, comment.start_line, comment.side)
        if not start or comment.start_line >= comment.line or not anchor.hunk.startswith(start.hunk):
            raise _rejected("Pull request review thread start line must be part of the same hunk as the line.")
    return discussion.Remark(comment.path, comment.line, comment.body, anchor)


async def _named_review(request: web.Request) -> tuple[Hosted, Review]:
    repo, grant, pull = await named_pull(request)
    number = int(request.match_info["review"])
    return repo, first(each for each in pull.reviews if each.id == number and shows(each, grant))
