"""The caller, the App and its tokens, and who has access to a repository."""

from datetime import UTC, datetime

from aiohttp import web
from pydantic import BaseModel

from integrations.standins.github.access import ANONYMOUS, APP_ID, APP_SLUG, covers
from integrations.standins.github.payloads import basics
from integrations.standins.github.records import account_id
from integrations.standins.github.rest import admission
from integrations.standins.github.rest.admission import ACCESS, REPOS, admit
from integrations.standins.github.rest.wire import not_found, read, unprocessable

site_routes = web.RouteTableDef()
routes = web.RouteTableDef()


class _TokenRequest(BaseModel, strict=True):
    repositories: list[str] = []
    permissions: dict[str, str] = {}


@site_routes.get("/user")
async def _get_caller(request: web.Request) -> web.Response:
    grant = admission.caller(request)
    if grant.is_app or grant is ANONYMOUS:
        raise admission.denial(grant)
    return web.json_response(basics.profile(str(request.url.origin()), grant.login))


@site_routes.get("/users/{login}")
async def _get_user(request: web.Request) -> web.Response:
    admission.caller(request)
    return web.json_response(basics.profile(str(request.url.origin()), request.match_info["login"]))


@site_routes.get("/app")
async def _get_app(request: web.Request) -> web.Response:
    admission.require_app(request)
    permissions = request.app[ACCESS].app_permissions
    return web.json_response(basics.app(str(request.url.origin()), APP_ID, APP_SLUG, permissions))


@site_routes.post(r"/app/installations/{installation:\d+}/access_tokens")
async def _mint_token(request: web.Request) -> web.Response:
    admission.require_app(request)
    installed = {
        repo.name.partition("/")[2].lower(): repo
        for repo in request.app[REPOS]
        if repo.app_installed and account_id(repo.owner) == int(request.match_info["installation"])
    }
    if not installed:
        raise not_found()
    asked = await read(request, _TokenRequest)
    names = [name.lower() for name in asked.repositories] or list(installed)
    if not installed.keys() >= set(names):
        raise unprocessable(
            "There is at least one repository that does not exist or is not accessible to the parent installation."
        )
    granted = request.app[ACCESS].app_permissions
    if not all(covers(granted, name, level) for name, level in asked.permissions.items()):
        raise unprocessable("The permissions requested are not granted to this installation.")
    repos = [installed[name] for name in names]
    token, grant = request.app[ACCESS].mint(repos, asked.permissions or granted)
    answer = {
        "token": token,
        "expires_at": basics.timestamp(datetime.fromtimestamp(grant.expires, UTC)),
        "permissions": grant.permissions,
        "repository_selection": "selected",
        "repositories": [basics.repository(repo) for repo in repos],
    }
    return web.json_response(answer, status=201)


@routes.get("")
async def _get_repository(request: web.Request) -> web.Response:
    repo, _ = await admit(request, "metadata")
    return web.json_response(basics.repository(repo))


@routes.get("/installation")
async def _get_installation(request: web.Request) -> web.Response:
    admission.require_app(request)
    repo = admission.named_repo(request)
    if not repo.app_installed:
        raise not_found()
    admission.redirect_old_name(request, repo)
    return web.json_response(basics.installation(repo, request.app[ACCESS].app_permissions))


@routes.get("/collaborators/{login}/permission")
async def _get_permission(request: web.Request) -> web.Response:
    repo, grant = await admit(request, "metadata")
    if not grant.reaches(repo):
        raise admission.denial(grant)
    login = request.match_info["login"]
    # Everyone may read a public repository, so "read" does not make a collaborator.
    outsider = "none" if repo.private or login.endswith("[bot]") else "read"
    level = repo.permission(login) or ("write" if login == request.app[ACCESS].personal.login else outsider)
    role = "" if level == "none" else level
    user = basics.user(repo.server.url, login) | {"role_name": role}
    return web.json_response({"permission": level, "role_name": role, "user": user})
