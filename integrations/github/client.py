"""Requests about one repository: signed in, off the event loop, and conditional where they are repeated."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar, cast

from engine.domain.errors import Refused
from integrations.github.api import Answer, Api, RateLimited
from integrations.github.credentials import AppKey, Token
from integrations.github.gauges import Gauges
from integrations.github.payloads import Repo
from integrations.github.recent import Recent
from integrations.github.tokens import InstallationTokens, PersonalToken, Tokens, renamed

T = TypeVar("T")

Query = Mapping[str, str]

PAGE = 100
_ALL: Query = {}
_REPO_NAME = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)

# What GitHub's terser complaints about a pull request mean.
_HINTS = {
    "head invalid": "The branch is not on GitHub: push it first.",
    "base invalid": "The base branch is not on GitHub: check its name.",
    "No commits between": "The branch holds nothing that its base lacks.",
    "not all refs are readable": 'The credential also needs the permission "Contents: write".',
}


class Forbidden(Refused):
    """The credential lacks a permission."""


class Missing(Refused):
    """It is gone, or hidden from the credential."""


@dataclass(frozen=True, slots=True)
class Need:
    """What to say if a request is refused."""

    action: str
    """Completes "GitHub refused to ... owner/name"."""
    permission: str


class Client:
    def __init__(self, credential: Token | AppKey, api_url: str | None, timeout: int) -> None:
        self._api = Api(api_url, timeout)
        self.tokens: Tokens = (
            PersonalToken(credential, self._api)
            if isinstance(credential, Token)
            else InstallationTokens(credential, self._api)
        )
        self.gauges = Gauges(by_owner=isinstance(credential, AppKey))
        # Its own threads, so that a slow GitHub cannot use up the loop's.
        self._threads = ThreadPoolExecutor(max_workers=32, thread_name_prefix="github")
        self._kept: Recent[str, tuple[str, object]] = Recent(5000)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def run(self, blocking: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(blocking))

    async def login(self, repo: str) -> str:
        """The account under which Hushfix writes, in lower case."""
        return (await self.run(lambda: self.tokens.login(repo))).lower()

    async def repository(self, repo: str) -> Repo:
        found = await self.get(repo, "", Repo, Need("read", "Metadata: read"))
        # PyGithub follows a 301 in silence, so only the name shows it.
        if found.full_name.lower() != repo.lower():
            raise renamed(repo, found.full_name)
        return found

    async def get(self, repo: str, path: str, shape: type[T], need: Need, query: Query = _ALL) -> T:
        """Always asks GitHub, but an answer that has not changed costs none of the hourly quota."""
        return await self._get(repo, path, dict(query), need, lambda answer: answer.read(shape))

    async def each(
        self, repo: str, path: str, shape: type[T], need: Need, query: Query = _ALL, inside: str = "", size: int = PAGE
    ) -> AsyncGenerator[T, None]:
        """The items of a listing, which may lie `inside` an object. Pages are fetched as they are reached."""
        for page in count(1):
            items, listed = await self._page(repo, path, shape, need, {**query, "per_page": size, "page": page}, inside)
            for item in items:
                yield item
            # Not the Link header: a full page stays "not modified" when another appears behind it.
            if listed < size:
                return

    async def every(
        self, repo: str, path: str, shape: type[T], need: Need, query: Query = _ALL, inside: str = ""
    ) -> list[T]:
        return [item async for item in self.each(repo, path, shape, need, query, inside)]

    async def first(self, repo: str, path: str, shape: type[T], need: Need, query: Query, size: int) -> list[T]:
        return (await self._page(repo, path, shape, need, {**query, "per_page": size, "page": 1}, ""))[0]

    async def write(self, repo: str, method: str, path: str, need: Need, body: dict[str, Any] | None = None) -> Answer:
        return self.check(await self.send(repo, method, path, body=body), repo, need)

    async def send(
        self,
        repo: str,
        method: str,
        path: str,
        *,
        query: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
        etag: str = "",
    ) -> Answer:
        if not _REPO_NAME.fullmatch(repo):
            raise Refused(f"{repo!r} is not a repository's name. Write it as owner/name.")
        url = f"/repos/{repo}{path}"

        def send() -> Answer:
            token = self.tokens.get(repo)
            answer = self._api.send(token, method, url, query, body, etag)
            # A 401 had no effect, so even a write may go out again under a fresh token.
            if answer.status == 401 and self.tokens.discard(repo, token):
                answer = self._api.send(self.tokens.get(repo), method, url, query, body, etag)
            self.gauges.note(repo, answer)
            return answer

        try:
            return await self.run(send)
        except RateLimited as limit:
            self.gauges.rest(repo, limit.retry_after)
            raise

    def check(self, answer: Answer, repo: str, need: Need) -> Answer:
        if answer.ok:
            return answer
        if answer.status in (301, 307) and "/repositories/" in answer.headers.get("location", ""):
            raise renamed(repo)
        if answer.status < 400:
            remedy = "That is a redirect: check GITHUB_API_URL."
        elif answer.status in (401, 403, 404):
            remedy = self.tokens.remedy(answer.status, repo, need.permission)
        else:
            remedy = next((hint for words, hint in _HINTS.items() if words in answer.complaint), "")
        kind = {403: Forbidden, 404: Missing, 410: Missing}.get(answer.status, Refused)
        raise kind(f"GitHub refused to {need.action} {repo} ({answer.complaint}). {remedy}".rstrip())

    async def _page(
        self, repo: str, path: str, shape: type[T], need: Need, query: dict[str, Any], inside: str
    ) -> tuple[list[T], int]:
        return await self._get(repo, path, query, need, lambda answer: answer.read_items(shape, inside))

    async def _get(self, repo: str, path: str, query: dict[str, Any], need: Need, read: Callable[[Answer], T]) -> T:
        address = f"{repo}{path}?{query}"
        etag, kept = self._kept.get(address) or ("", None)
        answer = await self.send(repo, "GET", path, query=query, etag=etag)
        if etag and answer.status == 304:
            return cast(T, kept)
        value = read(self.check(answer, repo, need))
        self._kept.put(address, (answer.headers.get("etag", ""), value))
        return value
