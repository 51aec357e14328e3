"""GitHub's stand-in, with a record of what each API request was answered."""

import re
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from integrations.standins.github import GitHubStandin
from integrations.standins.github.payloads.basics import API_PATH


@dataclass(frozen=True)
class Exchange:
    request: str
    """The method and path, with N for a number and SHA for a commit."""
    status: int
    is_later_page: bool
    is_read_again: bool
    """It would have been a 304, but an ETag holds for one token only."""


class MeteredGitHub(GitHubStandin):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.exchanges: list[Exchange] = []
        self._last_read: dict[str, tuple[str | None, str | None]] = {}
        self.app.middlewares.insert(0, self._note)

    @web.middleware
    async def _note(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except web.HTTPException as refusal:
            self._add(request, refusal)
            raise
        self._add(request, response)
        return response

    def _add(self, request: web.Request, response: web.StreamResponse) -> None:
        if not request.path.startswith(API_PATH):
            return
        is_read_again = False
        if request.method == "GET" and response.status == 200 and isinstance(response, web.Response):
            token = request.headers.get("Authorization")
            last_token, last_text = self._last_read.get(request.path_qs, (token, None))
            # The App's own requests have a new JWT each time, and cost no quota.
            is_read_again = token != last_token and response.text == last_text and "/installation" not in request.path
            self._last_read[request.path_qs] = token, response.text
        path = re.sub(r"/\d+\b", "/N", re.sub(r"[0-9a-f]{40}", "SHA", request.path.removeprefix(API_PATH)))
        is_later_page = request.query.get("page", "1") != "1"
        name = f"{request.method} {path}{'?page=2+' * is_later_page}"
        self.exchanges.append(Exchange(name, response.status, is_later_page, is_read_again))
