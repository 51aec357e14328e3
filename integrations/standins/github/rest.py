"""The REST endpoints, refusing what GitHub refuses in GitHub's words."""

from datetime import UTC, datetime
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from integrations.standins.github import payloads
from integrations.standins.github.access import ANONYMOUS, Access, Grant, covers, jwt_problem
from integrations.standins.github.payloads import API_PATH, Json, refusal
from integrations.standins.github.repo import Pull, Repo, find_repo

Body = TypeVar("Body", bound=BaseModel)

_LONGEST = {"title": 256, "body": 65_536}


class _TokenRequest(BaseModel, strict=True):
    repositories: list[str] = []
    permissions: dict[str, str] = {}


class _PullEdit(BaseModel, strict=True):
    title: str | None = None
    body: str | None = None


class _NewPull(_PullEdit):
    head: str
    base: str
    draft: bool = False


class RestApi:
    def __init__(self, repos: list[Repo], access: Access) -> None:
        self._repos = repos
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        routes = [web.post(API_PATH + r"/app/installations/{id:\d+}/access_tokens", self._mint_token)]
        for repo in (API_PATH + "/repos/{name:[^/]+/[^/]+}", API_PATH + r"/repositories/{id:\d+}"):
            routes += [
                web.get(repo, self._get_repository),
                web.get(repo + "/installation", self._get_installation),
                web.get(repo + "/pulls", self._list_pulls),
                web.post(repo + "/pulls", self._create_pull),
                web.patch(repo + r"/pulls/{number:\d+}", self._edit_pull),
                web.get(repo + r"/pulls/{number:\d+}/reviews", self._list_reviews),
            ]
        return routes

    async def _get_installation(self, request: web.Request) -> web.Response:
        _require_app(request)
        repo = self._named_repo(request)
        if not repo.app_installed:
            raise _not_found()
        _redirect_old_name(request, repo)
        return web.json_response(payloads.installation(repo, self._access.app_permissions))

    async def _mint_token(self, request: web.Request) -> web.Response:
        _require_app(request)
        installed = {
            repo.name.partition("/")[2].lower(): repo
            for repo in self._repos
            if repo.app_installed and payloads.account_id(repo.owner) == int(request.match_info["id"])
        }
        if not installed:
            raise _not_found()
        asked = await _body(request, _TokenRequest)
        names = [name.lower() for name in asked.repositories] or list(installed)
        if not installed.keys() >= set(names):
            raise _unprocessable(
                "There is at least one repository that does not exist or is not accessible to the parent installation."
            )
        granted = self._access.app_permissions
        if not all(covers(granted, name, level) for name, level in asked.permissions.items()):
            raise _unprocessable("The permissions requested are not granted to this installation.")
        repos = [installed[name] for name in names]
        token, grant = self._access.mint(repos, asked.permissions or granted)
        answer = {
            "token": token,
            "expires_at": payloads.timestamp(datetime.fromtimestamp(grant.expires, UTC)),
            "permissions": grant.permissions,
            "repository_selection": "selected",
            "repositories": [payloads.repository(repo) for repo in repos],
        }
        return web.json_response(answer, status=201)

    async def _get_repository(self, request: web.Request) -> web.Response:
        repo, _ = self._admit(request, "metadata", "read")
        return web.json_response(payloads.repository(repo))

    async def _list_pulls(self, request: web.Request) -> web.Response:
        repo, _ = self._admit(request, "pull_requests", "read")
        state = request.query.get("state", "open")
        pulls = [pull for pull in repo.pulls if state == "all" or (state == "open") == (pull.state == "open")]
        owner, colon, branch = request.query.get("head", "").partition(":")
        if colon:  # GitHub ignores a head without its owner.
            pulls = [p for p in pulls if ((p.fork or repo).owner.lower(), p.head) == (owner.lower(), branch)]
        if base := request.query.get("base"):
            pulls = [pull for pull in pulls if pull.base == base]
        if request.query.get("direction") != "asc":
            pulls.reverse()
        return _page(request, [payloads.listed_pull(repo, pull) for pull in pulls])

    async def _create_pull(self, request: web.Request) -> web.Response:
        repo, grant = self._admit(request, "pull_requests", "write")
        new = await _body(request, _NewPull)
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
            raise _unprocessable("Draft pull requests are not supported in this repository.")
        if not await repo.git("rev-list", "-1", f"{repo.heads[new.base]}..{repo.heads[head]}"):
            raise _invalid(code="custom", message=f"No commits between {new.base} and {head}")
        if any((p.state, p.fork, p.head, p.base) == ("open", None, head, new.base) for p in repo.pulls):
            raise _invalid(code="custom", message=f"A pull request already exists for {repo.owner}:{head}.")
        pull = repo.open_pull(head, new.base, title=new.title, body=new.body or "", draft=new.draft, author=grant.login)
        return web.json_response(payloads.full_pull(repo, pull), status=201)

    async def _edit_pull(self, request: web.Request) -> web.Response:
        repo, _ = self._admit(request, "pull_requests", "write")
        pull = _numbered_pull(request, repo)
        edit = await _body(request, _PullEdit)
        _check_lengths(edit)
        pull.title = edit.title or pull.title
        pull.body = pull.body if edit.body is None else edit.body
        return web.json_response(payloads.full_pull(repo, pull))

    async def _list_reviews(self, request: web.Request) -> web.Response:
        repo, _ = self._admit(request, "pull_requests", "read")
        pull = _numbered_pull(request, repo)
        return _page(request, [payloads.review(repo, pull, *each) for each in enumerate(pull.reviews)])

    def _admit(self, request: web.Request, permission: str, level: str) -> tuple[Repo, Grant]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        grant = self._access.grant(token) if scheme else ANONYMOUS
        if not grant or scheme.lower() not in ("", "bearer", "token"):
            raise refusal(web.HTTPUnauthorized, "Bad credentials")
        repo = self._named_repo(request)
        if not grant.sees(repo):
            raise _not_found()
        _redirect_old_name(request, repo)
        if grant.may(repo, permission, level):
            return repo, grant
        if grant is ANONYMOUS:
            raise refusal(web.HTTPUnauthorized, "Requires authentication")
        caller = "integration" if grant.is_app else "personal access token"
        raise refusal(web.HTTPForbidden, f"Resource not accessible by {caller}")

    def _named_repo(self, request: web.Request) -> Repo:
        if name := request.match_info.get("name"):
            repo = find_repo(self._repos, name)
        else:
            repo = next((repo for repo in self._repos if repo.id == int(request.match_info["id"])), None)
        if not repo:
            raise _not_found()
        return repo


def _require_app(request: web.Request) -> None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if problem := jwt_problem(token if scheme.lower() == "bearer" else ""):
        raise refusal(web.HTTPUnauthorized, problem)


def _redirect_old_name(request: web.Request, repo: Repo) -> None:
    name = request.match_info.get("name", repo.name)
    if name.lower() != repo.name.lower():
        kind = web.HTTPMovedPermanently if request.method == "GET" else web.HTTPTemporaryRedirect
        raise kind(
            str(request.url).replace(f"/repos/{name}", f"/repositories/{repo.id}", 1),
            text=payloads.error(kind.status_code, "Moved Permanently"),
            content_type="application/json",
        )


def _numbered_pull(request: web.Request, repo: Repo) -> Pull:
    number = int(request.match_info["number"])
    if not 1 <= number <= len(repo.pulls):
        raise _not_found()
    return repo.pulls[number - 1]


async def _body(request: web.Request, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(await request.read() or b"{}")
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            raise refusal(web.HTTPBadRequest, "Problems parsing JSON") from None
        raise _unprocessable(f"Invalid request.\n\n{problem['loc']}: {problem['msg']}") from None


def _check_lengths(edit: _PullEdit) -> None:
    for field, longest in _LONGEST.items():
        if len(getattr(edit, field) or "") > longest:
            message = f"{field} is too long (maximum is {longest} characters)"
            raise _invalid(resource="Issue", code="custom", field=field, message=message)


def _page(request: web.Request, items: list[Json]) -> web.Response:
    size = min(_positive(request, "per_page") or 30, 100)
    page = _positive(request, "page") or 1
    last = -(-len(items) // size)
    pages = {"prev": page - 1, "first": 1} if page > 1 else {}
    pages |= {"next": page + 1, "last": last} if page < last else {}
    link = ", ".join(f'<{request.url.update_query(page=to)}>; rel="{rel}"' for rel, to in pages.items())
    return web.json_response(items[(page - 1) * size : page * size], headers={"Link": link} if link else {})


def _positive(request: web.Request, name: str) -> int | None:
    value = request.query.get(name, "")
    return int(value) if value.isdecimal() else None


def _not_found() -> web.HTTPClientError:
    return refusal(web.HTTPNotFound, "Not Found")


def _unprocessable(message: str, *errors: Json) -> web.HTTPClientError:
    return refusal(web.HTTPUnprocessableEntity, message, *errors)


def _invalid(**error: str) -> web.HTTPClientError:
    return _unprocessable("Validation Failed", {"resource": "PullRequest", **error})
