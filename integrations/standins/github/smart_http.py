"""Clone, fetch and push over git's smart HTTP protocol, served by git itself."""

from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from integrations.standins.github import lifecycle
from integrations.standins.github.access import ANONYMOUS, Access, Grant
from integrations.standins.github.git import GitError, run_git
from integrations.standins.github.hosted import Hosted, find_repo

_FETCH, _PUSH = "git-upload-pack", "git-receive-pack"

# With -m, a merge that brings in the base's workflow changes counts too, as it can on GitHub.
_WORKFLOW_GUARD = r"""#!/bin/sh
while read -r old new ref; do
    case $new in *[!0]*) ;; *) continue ;; esac
    file=$(git log -m --full-history --format= --name-only "$new" --not --all -- .github/workflows |
        grep . | head -n 1)
    if [ -n "$file" ]; then
        echo "refusing to allow $PUSHER to create or update workflow \`$file\` without $LACKING" >&2
        exit 1
    fi
done
"""


class SmartHttp:
    def __init__(self, repos: Sequence[Hosted], access: Access, hooks: Path) -> None:
        self._repos = repos
        self._access = access
        self._hooks = hooks
        hooks.mkdir(parents=True, exist_ok=True)
        (hooks / "pre-receive").write_text(_WORKFLOW_GUARD)
        (hooks / "pre-receive").chmod(0o755)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/{owner}/{repo}/info/refs", self._advertise),
            web.post("/{owner}/{repo}/{service:git-(?:upload|receive)-pack}", self._exchange),
        ]

    async def _advertise(self, request: web.Request) -> web.Response:
        service = request.query.get("service", "")
        if service not in (_FETCH, _PUSH):
            raise web.HTTPForbidden(text="Please upgrade your git client.")
        repo, _ = self._admit(request, service)
        await repo.index_pulls()
        command = [service.removeprefix("git-"), "--stateless-rpc", "--advertise-refs", "."]
        refs = await run_git(repo.path, *command, env=_protocol(request))
        banner = f"# service={service}\n"
        body = f"{len(banner) + 4:04x}{banner}0000".encode() + refs
        return web.Response(body=body, content_type=f"application/x-{service}-advertisement")

    async def _exchange(self, request: web.Request) -> web.Response:
        service = request.match_info["service"]
        repo, grant = self._admit(request, service)
        command = [service.removeprefix("git-"), "--stateless-rpc", "."]
        env = _protocol(request)
        if not grant.may(repo, "workflows", "write"):
            command = ["-c", f"core.hooksPath={self._hooks}", *command]
            env["PUSHER"] = "a GitHub App" if grant.is_app else "a Personal Access Token"
            env["LACKING"] = "`workflows` permission" if grant.is_app else "`workflow` scope"
        try:
            # aiohttp has already undone gzip and chunking.
            result = await run_git(repo.path, *command, stdin=await request.read(), env=env)
        except GitError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        if service == _PUSH:
            await lifecycle.pushed(repo, grant.login)
        return web.Response(body=result, content_type=f"application/x-{service}-result")

    def _admit(self, request: web.Request, service: str) -> tuple[Hosted, Grant]:
        header = request.headers.get("Authorization")
        grant = self._access.grant(_password(header)) if header else ANONYMOUS
        name = f"{request.match_info['owner']}/{request.match_info['repo'].removesuffix('.git')}"
        repo = find_repo(self._repos, name)
        if grant and repo and grant.may(repo, "contents", "write" if service == _PUSH else "read"):
            return repo, grant
        if not grant or grant is ANONYMOUS:
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            raise web.HTTPUnauthorized(text="Invalid username or token.", headers=challenge)
        if not repo or not grant.sees(repo):
            raise web.HTTPNotFound(text="Repository not found.")
        raise web.HTTPForbidden(text=f"Permission to {repo.name}.git denied to {grant.login}.")


def _password(authorization: str) -> str:
    """GitHub's git endpoints take a token only as the password of Basic authentication."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        return b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def _protocol(request: web.Request) -> dict[str, str]:
    return {"GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}
