"""Branches, their rules, and commits."""

from functools import partial

from aiohttp import web

from integrations.standins.github.payloads import commits
from integrations.standins.github.rest.admission import admit, named_commit
from integrations.standins.github.rest.wire import not_found, page

routes = web.RouteTableDef()


@routes.get("/branches/{branch:.+}/protection/required_signatures")
async def _get_classic_protection(request: web.Request) -> web.Response:
    await admit(request, "administration")
    raise not_found("Branch not protected")


@routes.get("/branches/{branch:.+}")
async def _get_branch(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "contents")
    name = request.match_info["branch"]
    if name not in repo.heads:
        raise not_found("Branch not found")
    [head] = await repo.log("-1", repo.heads[name])
    return web.json_response(commits.branch(repo, name, head))


@routes.get("/rules/branches/{branch:.+}")
async def _list_rules(request: web.Request) -> web.Response:
    """The branch need not exist. The one ruleset covers the default branch, so pushes elsewhere succeed."""
    repo, _ = await admit(request, "metadata")
    applies = repo.signatures_required and request.match_info["branch"] == repo.default_branch
    source = {"ruleset_source_type": "Repository", "ruleset_source": repo.name, "ruleset_id": repo.id}
    return page(request, ["required_signatures"] if applies else [], lambda rule: {"type": rule, **source})


@routes.get("/commits")
async def _list_commits(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "contents")
    start = await repo.find_commit(request.query.get("sha", repo.default_branch))
    if not start:
        raise not_found()
    newest_first = (await repo.log("--date-order", start.sha))[::-1]
    return page(request, newest_first, partial(commits.commit, repo))


@routes.get("/commits/{ref:.+}")
async def _get_commit(request: web.Request) -> web.Response:
    repo, commit = await named_commit(request, "contents")
    files = [commits.changed_file(repo, commit.sha, file) for file in await commits.files_of(repo, commit)]
    added, removed = (sum(file[count] for file in files) for count in ("additions", "deletions"))
    stats = {"additions": added, "deletions": removed, "total": added + removed}
    return web.json_response(commits.commit(repo, commit) | {"files": files, "stats": stats})
