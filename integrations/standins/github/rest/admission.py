"""Finding what a request names, if its caller may have it."""

from collections.abc import Sequence

from aiohttp import web

from integrations.standins.github.access import ANONYMOUS, Access, Grant, jwt_problem
from integrations.standins.github.hosted import Hosted, find_repo
from integrations.standins.github.payloads.basics import error
from integrations.standins.github.records import Comment, Commit, Issue, Pull, Review
from integrations.standins.github.rest.wire import first, not_found, refusal, unprocessable

REPOS: web.AppKey[Sequence[Hosted]] = web.AppKey("repos")
ACCESS = web.AppKey("access", Access)


def caller(request: web.Request) -> Grant:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    grant = request.app[ACCESS].grant(token) if scheme else ANONYMOUS
    if not grant or scheme.lower() not in ("", "bearer", "token"):
        raise refusal(web.HTTPUnauthorized, "Bad credentials")
    return grant


def require_app(request: web.Request) -> None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if problem := jwt_problem(token if scheme.lower() == "bearer" else ""):
        raise refusal(web.HTTPUnauthorized, problem)


async def admit(request: web.Request, *permissions: str) -> tuple[Hosted, Grant]:
    """Any one of the permissions will do; with none, it is enough to see the repository."""
    grant, repo = caller(request), named_repo(request)
    if not grant.sees(repo):
        raise not_found()
    redirect_old_name(request, repo)
    if permissions:
        _require(request, repo, grant, *permissions)
    await repo.index_pulls()
    return repo, grant


def denial(grant: Grant) -> web.HTTPClientError:
    if grant is ANONYMOUS:
        return refusal(web.HTTPUnauthorized, "Requires authentication")
    kind = "integration" if grant.is_app else "personal access token"
    return refusal(web.HTTPForbidden, f"Resource not accessible by {kind}")


def permission_for(issue: Issue) -> str:
    """Under /issues too, a pull request needs the permission for pull requests."""
    return "pull_requests" if isinstance(issue, Pull) else "issues"


def shows(review: Review | None, grant: Grant) -> bool:
    return not review or review.state != "PENDING" or review.author == grant.login


async def named_issue(request: web.Request) -> tuple[Hosted, Grant, Issue]:
    repo, grant = await admit(request, "issues", "pull_requests")
    issue = first(each for each in (*repo.issues, *repo.pulls) if each.number == int(request.match_info["number"]))
    _require(request, repo, grant, permission_for(issue))
    return repo, grant, issue


async def named_pull(request: web.Request) -> tuple[Hosted, Grant, Pull]:
    repo, grant = await admit(request, "pull_requests")
    return repo, grant, first(pull for pull in repo.pulls if pull.number == int(request.match_info["number"]))


async def named_comment(request: web.Request) -> tuple[Hosted, Grant, Comment]:
    repo, grant = await admit(request, "issues", "pull_requests")
    if request.match_info["kind"] == "pulls":
        comments = [each for pull in repo.pulls for each in pull.line_comments if shows(each.review, grant)]
    else:
        comments = [each for issue in (*repo.issues, *repo.pulls) for each in issue.comments]
    comment = first(each for each in comments if each.id == int(request.match_info["comment"]))
    _require(request, repo, grant, permission_for(comment.issue))
    return repo, grant, comment


async def named_commit(request: web.Request, permission: str) -> tuple[Hosted, Commit]:
    repo, _ = await admit(request, permission)
    ref = request.match_info["ref"]
    if commit := await repo.find_commit(ref):
        return repo, commit
    raise not_found("Ref not found") if permission == "statuses" else unprocessable(f"No commit found for SHA: {ref}")


def named_repo(request: web.Request) -> Hosted:
    repos = request.app[REPOS]
    if "id" in request.match_info:
        return first(repo for repo in repos if repo.id == int(request.match_info["id"]))
    if repo := find_repo(repos, request.match_info["name"]):
        return repo
    raise not_found()


def redirect_old_name(request: web.Request, repo: Hosted) -> None:
    name = request.match_info.get("name", repo.name)
    if name.lower() != repo.name.lower():
        kind = web.HTTPMovedPermanently if request.method == "GET" else web.HTTPTemporaryRedirect
        raise kind(
            str(request.url).replace(f"/repos/{name}", f"/repositories/{repo.id}", 1),
            text=error(kind.status_code, "Moved Permanently"),
            content_type="application/json",
        )


def _require(request: web.Request, repo: Hosted, grant: Grant, *permissions: str) -> None:
    level = "read" if request.method in ("GET", "HEAD") else "write"
    if not any(grant.may(repo, permission, level) for permission in permissions):
        refused = denial(grant)
        refused.headers["X-Accepted-GitHub-Permissions"] = "; ".join(f"{name}={level}" for name in permissions)
        raise refused
