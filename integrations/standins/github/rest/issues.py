"""Issues, their conversations, and single comments of either kind."""

import re
from collections.abc import Iterable
from functools import partial
from typing import TypeVar

from aiohttp import web

from integrations.standins.github import discussion
from integrations.standins.github.payloads import comments, issues
from integrations.standins.github.records import Comment, Issue
from integrations.standins.github.rest.admission import admit, named_comment, named_issue, permission_for
from integrations.standins.github.rest.wire import Text, checked_text, invalid, ordered, page, read, since

Listed = TypeVar("Listed", bound=Issue)

COMMENT = r"/{kind:issues|pulls}/comments/{comment:\d+}"

routes = web.RouteTableDef()


def in_state(request: web.Request, candidates: Iterable[Listed]) -> list[Listed]:
    state = request.query.get("state", "open")
    if state not in ("open", "closed", "all"):
        raise invalid("Issue", code="invalid", field="state", value=state)
    return [each for each in candidates if state == "all" or (state == "open") == (each.state == "open")]


def in_order(request: web.Request, found: Iterable[Comment]) -> list[Comment]:
    """Without `sort`, the direction is ignored."""
    by_id = sorted(since(request, found), key=lambda comment: comment.id)
    return ordered(request, by_id, "desc") if "sort" in request.query else by_id


@routes.get("/issues")
async def _list_issues(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "issues")
    found = sorted((*repo.issues, *repo.pulls), key=lambda issue: issue.number)
    found = [issue for issue in in_state(request, found) if grant.may(repo, permission_for(issue), "read")]
    if assignee := request.query.get("assignee", "").lower():
        found = [issue for issue in found if assignee in _assignee_filters(issue)]
    if creator := request.query.get("creator"):
        found = [issue for issue in found if issue.author.lower() == creator.lower()]
    if mentioned := request.query.get("mentioned"):
        mention = re.compile(rf"(?<!\w)@{re.escape(mentioned)}(?![\w-])", re.IGNORECASE)
        found = [issue for issue in found if any(mention.search(post.body) for post in (issue, *issue.comments))]
    if request.query.get("labels"):
        found = []
    return page(request, ordered(request, since(request, found), "desc"), partial(issues.issue, repo))


@routes.get(r"/issues/{number:\d+}")
async def _get_issue(request: web.Request) -> web.Response:
    repo, _, issue = await named_issue(request)
    return web.json_response(issues.issue(repo, issue))


@routes.get(r"/issues/{number:\d+}/events")
async def _list_events(request: web.Request) -> web.Response:
    repo, _, issue = await named_issue(request)
    return page(request, issue.history, partial(issues.event, repo))


@routes.get("/issues/comments")
async def _list_all_comments(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "issues", "pull_requests")
    readable = [issue for issue in (*repo.issues, *repo.pulls) if grant.may(repo, permission_for(issue), "read")]
    found = in_order(request, (comment for issue in readable for comment in issue.comments))
    return page(request, found, partial(comments.comment, repo))


@routes.get(r"/issues/{number:\d+}/comments")
async def _list_comments(request: web.Request) -> web.Response:
    """Always oldest first."""
    repo, _, issue = await named_issue(request)
    return page(request, since(request, issue.comments), partial(comments.comment, repo))


@routes.post(r"/issues/{number:\d+}/comments")
async def _create_comment(request: web.Request) -> web.Response:
    repo, grant, issue = await named_issue(request)
    body = checked_text((await read(request, Text)).body, "IssueComment")
    comment = discussion.comment(repo, issue, grant.login, body, by_bot=True)
    return web.json_response(comments.comment(repo, comment), status=201)


@routes.get(COMMENT)
async def _get_comment(request: web.Request) -> web.Response:
    repo, _, comment = await named_comment(request)
    return web.json_response(comments.comment(repo, comment))


@routes.patch(COMMENT)
async def _edit_comment(request: web.Request) -> web.Response:
    repo, grant, comment = await named_comment(request)
    resource = "PullRequestReviewComment" if comment.review else "IssueComment"
    discussion.edit(repo, comment, checked_text((await read(request, Text)).body, resource), grant.login)
    return web.json_response(comments.comment(repo, comment))


def _assignee_filters(issue: Issue) -> list[str]:
    return ["*", *map(str.lower, issue.assignees)] if issue.assignees else ["none"]
