"""Pull requests, their files, and who is asked to review them."""

from functools import partial

from aiohttp import web
from pydantic import BaseModel

from integrations.standins.github import lifecycle
from integrations.standins.github.payloads import basics, commits, issues
from integrations.standins.github.rest.admission import admit, named_pull
from integrations.standins.github.rest.issues import in_state
from integrations.standins.github.rest.wire import LONGEST_BODY, invalid, ordered, page, read, unprocessable

PULL = r"/pulls/{number:\d+}"

_LONGEST = {"title": 256, "body": LONGEST_BODY}
_invalid = partial(invalid, "PullRequest")

routes = web.RouteTableDef()


class _PullText(BaseModel, strict=True):
    title: str | None = None
    body: str | None = None


class _PullEdit(_PullText):
    state: str | None = None


class _NewPull(_PullText):
    head: str
    base: str
    draft: bool = False


class _ReviewRequest(BaseModel, strict=True):
    reviewers: list[str] = []
    team_reviewers: list[str] = []


@routes.get("/pulls")
async def _list_pulls(request: web.Request) -> web.Response:
    """There is no `since` here, and any sort but `created` is ascending unless told otherwise."""
    repo, _ = await admit(request, "pull_requests")
    pulls = in_state(request, repo.pulls)
    owner, colon, branch = request.query.get("head", "").partition(":")
    if colon:  # GitHub ignores a head without its owner.
        pulls = [p for p in pulls if ((p.fork or repo).owner.lower(), p.head) == (owner.lower(), branch)]
    if base := request.query.get("base"):
        pulls = [pull for pull in pulls if pull.base == base]
    direction = "desc" if request.query.get("sort", "created") == "created" else "asc"
    return page(request, ordered(request, pulls, direction), partial(issues.listed_pull, repo))


@routes.post("/pulls")
async def _create_pull(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "pull_requests")
    new = await read(request, _NewPull)
    head = new.head.removeprefix(f"{repo.owner}:")
    if not grant.may(repo, "contents", "read"):
        raise _invalid(code="custom", message="not all refs are readable")
    for field, branch in (("base", new.base), ("head", head)):
        if branch not in repo.heads:
            raise _invalid(code="invalid", field=field)
    if not new.title or not new.title.strip():
        raise _invalid(code="missing_field", field="title")
    _check_lengths(new)
    if new.draft and not repo.supports_drafts:
        raise unprocessable("Draft pull requests are not supported in this repository.")
    if not await repo.git("rev-list", "-1", f"{repo.heads[new.base]}..{repo.heads[head]}"):
        raise _invalid(code="custom", message=f"No commits between {new.base} and {head}")
    if any((p.state, p.fork, p.head, p.base) == ("open", None, head, new.base) for p in repo.pulls):
        raise _invalid(code="custom", message=f"A pull request already exists for {repo.owner}:{head}.")
    body = new.body or ""
    pull = lifecycle.add_pull(repo, head, new.base, title=new.title, body=body, draft=new.draft, author=grant.login)
    pull.by_bot = True
    await lifecycle.announce(repo, pull, "opened", grant.login)
    return web.json_response(issues.full_pull(repo, pull), status=201)


@routes.get(PULL)
async def _get_pull(request: web.Request) -> web.Response:
    repo, _, pull = await named_pull(request)
    return web.json_response(issues.full_pull(repo, pull, await repo.mergeable(pull)))


@routes.patch(PULL)
async def _edit_pull(request: web.Request) -> web.Response:
    repo, grant, pull = await named_pull(request)
    edit = await read(request, _PullEdit)
    _check_lengths(edit)
    before = {"title": pull.title, "body": pull.body}
    pull.title = edit.title or pull.title
    pull.body = pull.body if edit.body is None else edit.body
    if changes := {name: {"from": old} for name, old in before.items() if old != getattr(pull, name)}:
        await lifecycle.announce(repo, pull, "edited", grant.login, changes=changes)
    if edit.state == "closed" and pull.state == "open":
        await lifecycle.close(repo, pull, grant.login)
    elif edit.state == "open" and pull.state != "open":
        try:
            await lifecycle.reopen(repo, pull, grant.login)
        except ValueError as reason:
            raise _invalid(code="custom", field="state", message=f"state cannot be changed. {reason}") from None
    return web.json_response(issues.full_pull(repo, pull))


@routes.get(PULL + "/files")
async def _list_files(request: web.Request) -> web.Response:
    repo, _, pull = await named_pull(request)
    return page(request, pull.files, partial(commits.changed_file, repo, pull.head_sha))


@routes.get(PULL + "/commits")
async def _list_commits(request: web.Request) -> web.Response:
    repo, _, pull = await named_pull(request)
    return page(request, await repo.log(f"{pull.base_sha}..{pull.head_sha}"), partial(commits.commit, repo))


@routes.get(PULL + "/requested_reviewers")
async def _list_requested(request: web.Request) -> web.Response:
    repo, _, pull = await named_pull(request)
    shown = issues.listed_pull(repo, pull)
    return web.json_response({"users": shown["requested_reviewers"], "teams": shown["requested_teams"]})


@routes.post(PULL + "/requested_reviewers")
async def _request_reviewers(request: web.Request) -> web.Response:
    """One bad name, and nobody is asked."""
    repo, grant, pull = await named_pull(request)
    asked = await read(request, _ReviewRequest)
    if not asked.model_fields_set:
        raise unprocessable('Invalid request.\n\nNo subschema in "anyOf" matched.')
    if pull.author.lower() in map(str.lower, asked.reviewers):
        raise unprocessable("Review cannot be requested from pull request author.")
    unknown = [slug for slug in asked.team_reviewers if "/" in slug or not (repo.teams is None or slug in repo.teams)]
    if unknown or not all(map(repo.permission, asked.reviewers)):
        raise unprocessable(
            "Reviews may only be requested from collaborators. "
            f"One or more of the users or teams you specified is not a collaborator of the {repo.name} repository."
        )
    whom = {login: {"requested_reviewer": basics.user(repo.server.url, login)} for login in asked.reviewers}
    for slug in asked.team_reviewers:
        whom[f"{repo.owner}/{slug}"] = {"requested_team": issues.team(repo, f"{repo.owner}/{slug}")}
    new = [name for name in whom if name not in pull.requested_reviewers]
    pull.requested_reviewers += new
    for name in new:
        await lifecycle.announce(repo, pull, "review_requested", grant.login, **whom[name])
    return web.json_response(issues.listed_pull(repo, pull), status=201)


def _check_lengths(text: _PullText) -> None:
    for field, longest in _LONGEST.items():
        if len(getattr(text, field) or "") > longest:
            message = f"{field} is too long (maximum is {longest} characters)"
            raise invalid("Issue", code="custom", field=field, message=message)
