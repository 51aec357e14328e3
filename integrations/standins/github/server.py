"""The stand-in itself: its repositories, its record of calls, and failures on demand."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import Literal
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler

from integrations.standins.github import git, rest
from integrations.standins.github.access import APP_ID, Access, app_key_pem
from integrations.standins.github.hosted import find_repo
from integrations.standins.github.payloads.basics import API_PATH, error
from integrations.standins.github.quota import Quota
from integrations.standins.github.repo import Repo
from integrations.standins.github.smart_http import SmartHttp
from integrations.standins.github.webhooks import WebhookSender

Failure = int | Literal["rate_limit", "lost_answer"]

_GIT_PROBE = b"0000"


@dataclass
class _Fault:
    method: str
    suffix: str
    how: Failure
    times: int


class GitHubStandin(WebhookSender):
    """The token and the App may write contents, issues and pull requests and read CI, but not write workflows."""

    def __init__(self, folder: Path, token: str = "ghp_" + "standin00" * 4) -> None:
        super().__init__()
        self.token = token
        self.app_id = str(APP_ID)
        self.access = Access(token)
        self.repos: list[Repo] = []
        self.calls: list[tuple[str, str]] = []
        self._folder = folder.resolve()
        self._faults: list[_Fault] = []
        self._repo_ids = count(1)
        self._quota = Quota(self.access)
        self.app.middlewares.extend([self._record_and_fail, self._quota.meter])
        rest.serve(self.app, self.repos, self.access)
        self.app.add_routes(SmartHttp(self.repos, self.access, self._folder / "hooks").routes())

    @property
    def api_url(self) -> str:
        return self.url + API_PATH

    @property
    def login(self) -> str:
        """The token's user. The App writes as `hushfix[bot]`."""
        return self.access.personal.login

    @property
    def counted(self) -> int:
        """How many of the `calls` cost primary quota."""
        return self._quota.counted

    @property
    def private_key(self) -> str:
        return app_key_pem()

    async def add_repo(
        self, name: str, source: Mapping[str, str] | Path, private: bool = True, default_branch: str = "main"
    ) -> Repo:
        """Host some files, a folder as `git add -A` sees it, or the history of a repository's HEAD."""
        path = self._folder / f"{name}-{uuid4().hex[:8]}.git"
        await git.create(path, default_branch, source)
        repo = Repo(self, next(self._repo_ids), name, path, private, default_branch)
        repo.heads = await repo.branches()
        self.repos.append(repo)
        self.changed()
        return repo

    def remove_repo(self, name: str) -> None:
        removed = find_repo(self.repos, name)
        if not removed:
            raise ValueError(f"There is no repository {name}")
        removed.sends_webhooks = False
        self.repos[:] = [repo for repo in self.repos if repo is not removed]
        self.changed()

    def revoke(self, permission: str) -> None:
        """Take a permission from the token, the App, and the tokens that the App has minted."""
        self.access.app_permissions.pop(permission, None)
        for grant in (self.access.personal, *self.access.minted.values()):
            grant.permissions.pop(permission, None)
        self.changed()

    def expire_tokens(self) -> None:
        """Every installation token minted so far is now past its hour."""
        for grant in self.access.minted.values():
            grant.expires = 0
        self.changed()

    def fail(self, method: str, suffix: str, how: Failure, times: int = 1) -> None:
        """Fail the next calls whose path ends in `suffix`. Only a lost answer lets them take effect."""
        self._faults.append(_Fault(method, suffix, how, times))

    @web.middleware
    async def _record_and_fail(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self.calls.append((request.method, request.path))
        try:
            match await self._next_failure(request):
                case None:
                    return await handler(request)
                case "lost_answer":
                    return await _lose_answer(request, handler)
                case "rate_limit":
                    limit = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 1)}
                    return _error(403, "API rate limit exceeded", limit)
                case status:
                    return _error(status, HTTPStatus(status).phrase, {})
        except git.GitError as failure:
            return web.Response(status=500, text=str(failure))
        finally:
            self.changed()

    async def _next_failure(self, request: web.Request) -> Failure | None:
        # Before a large push, git tries its credentials with an empty one.
        if await request.read() == _GIT_PROBE:
            return None
        for fault in self._faults:
            if fault.times > 0 and fault.method == request.method and request.path.endswith(fault.suffix):
                fault.times -= 1
                return fault.how
        return None


def _error(status: int, message: str, headers: Mapping[str, str]) -> web.Response:
    return web.json_response(text=error(status, message), status=status, headers=headers)


async def _lose_answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        status = (await handler(request)).status
    except web.HTTPException as refusal:
        status = refusal.status
    # The headers do go out: after total silence on a reused connection, curl would send the request again.
    cut_short = web.StreamResponse(status=status, headers={"Content-Length": "1000"})
    await cut_short.prepare(request)
    if request.transport:
        request.transport.close()
    return cut_short
