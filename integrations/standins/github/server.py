"""The stand-in itself: its repositories, its record of calls, and failures on demand."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Literal
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler

from integrations.standins.github import git, payloads
from integrations.standins.github.access import APP_ID, Access, app_key_pem
from integrations.standins.github.repo import Repo
from integrations.standins.github.rest import RestApi
from integrations.standins.github.smart_http import SmartHttp
from integrations.standins.server import LoopbackServer

Failure = int | Literal["rate_limit", "lost_answer"]

_GIT_PROBE = b"0000"


@dataclass
class _Fault:
    method: str
    suffix: str
    how: Failure
    times: int


class GitHubStandin(LoopbackServer):
    """The token and the App start with write access to contents and pull requests, not to workflows."""

    def __init__(self, folder: Path, token: str = "ghp_" + "standin00" * 4) -> None:
        super().__init__()
        self.token = token
        self.app_id = str(APP_ID)
        self.access = Access(token)
        self.repos: list[Repo] = []
        self.calls: list[tuple[str, str]] = []
        self._folder = folder.resolve()
        self._faults: list[_Fault] = []
        self.app.middlewares.append(self._record_and_fail)
        self.app.add_routes(RestApi(self.repos, self.access).routes())
        self.app.add_routes(SmartHttp(self.repos, self.access, self._folder / "hooks").routes())

    @property
    def api_url(self) -> str:
        return self.url + payloads.API_PATH

    @property
    def private_key(self) -> str:
        return app_key_pem()

    async def add_repo(
        self, name: str, source: Mapping[str, str] | Path, private: bool = True, default_branch: str = "main"
    ) -> Repo:
        """Host some files, a folder as `git add -A` sees it, or the history of a repository's HEAD."""
        path = self._folder / f"{name}-{uuid4().hex[:8]}.git"
        await git.create(path, default_branch, source)
        repo = Repo(self, len(self.repos) + 1, name, path, private, default_branch)
        self.repos.append(repo)
        await repo.pushed()
        return repo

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
        except git.GitError as error:
            return web.Response(status=500, text=str(error))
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
    return web.json_response(text=payloads.error(status, message), status=status, headers=headers)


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
