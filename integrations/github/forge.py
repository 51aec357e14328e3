"""The Forge port on GitHub."""

import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, TypeVar

from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import PullRequest, Remote, Repository
from integrations.github import payloads
from integrations.github.api import Answer, Api
from integrations.github.credentials import AppKey, Token
from integrations.github.tokens import InstallationTokens, PersonalToken, Tokens, renamed

T = TypeVar("T")

_REPO_NAME = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)
_LONGEST_TITLE = 256
_READ_PULLS, _WRITE_PULLS = "Pull requests: read", "Pull requests: write"

# What GitHub's terser complaints about a pull request mean.
_HINTS = {
    "head invalid": "The branch is not on GitHub: push it first.",
    "base invalid": "The base branch is not on GitHub: check its name.",
    "No commits between": "The branch holds nothing that its base lacks.",
    "not all refs are readable": 'The credential also needs the permission "Contents: write".',
}


class GitHubForge:
    """Raises `Refused` at once for a malformed credential or address. Any thread or loop may use it."""

    def __init__(self, credential: Token | AppKey, api_url: str | None = None, *, timeout: int = 15) -> None:
        self._api = Api(api_url, timeout)
        self._tokens: Tokens = (
            PersonalToken(credential) if isinstance(credential, Token) else InstallationTokens(credential, self._api)
        )
        # Its own threads, so that a slow GitHub cannot use up the loop's.
        self._threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="github")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def repository(self, repo: str) -> Repository:
        found = await self._look_up(repo)
        return Repository(repo, found.default_branch, found.private)

    async def remote(self, repo: str) -> Remote:
        # Looking first also replaces a token that GitHub no longer takes.
        found = await self._look_up(repo)
        token = await asyncio.wrap_future(self._threads.submit(self._tokens.get, repo))
        return Remote(found.clone_url, "Basic " + b64encode(f"x-access-token:{token}".encode()).decode())

    async def find_pull(self, repo: str, branch: str) -> PullRequest | None:
        return await self._newest_pull(repo, branch, "all")

    async def open_pull(self, repo: str, *, branch: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        # GitHub would allow a second pull request if someone has changed the first one's base.
        if existing := await self._newest_pull(repo, branch, "open"):
            return existing
        new = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        answer = await self._send(repo, "POST", "/pulls", body=new)
        if draft and answer.status == 422 and "Draft pull requests are not supported" in answer.complaint:
            new |= {"draft": False, "title": f"Draft: {title}"[:_LONGEST_TITLE]}
            answer = await self._send(repo, "POST", "/pulls", body=new)
        if answer.status == 422 and "A pull request already exists" in answer.complaint:
            if existing := await self._newest_pull(repo, branch, "open"):
                return existing
            raise Unavailable(f"GitHub says that {branch} has a pull request, but does not list it yet.")
        self._check(answer, repo, "open a pull request in", _WRITE_PULLS)
        return answer.read(payloads.Pull).plain()

    async def update_pull(self, repo: str, number: int, *, title: str, body: str) -> None:
        answer = await self._send(repo, "PATCH", f"/pulls/{number}", body={"title": title, "body": body})
        self._check(answer, repo, f"update pull request {number} of", _WRITE_PULLS)

    async def is_reviewed(self, repo: str, number: int) -> bool:
        action = f"list the reviews of pull request {number} of"
        async for reviews in self._pages(repo, f"/pulls/{number}/reviews", {}, list[payloads.Review], action):
            if any(review.submitted_by_person for review in reviews):
                return True
        return False

    async def _look_up(self, repo: str) -> payloads.Repo:
        answer = await self._send(repo, "GET", "")
        self._check(answer, repo, "read", "Metadata: read")
        found = answer.read(payloads.Repo)
        # PyGithub follows a 301 in silence, so only the name shows it.
        if found.full_name.lower() != repo.lower():
            raise renamed(repo, found.full_name)
        return found

    async def _newest_pull(self, repo: str, branch: str, state: str) -> PullRequest | None:
        # Under a former owner's name, the filter would match nothing and look like "no pull request".
        owner = (await self._look_up(repo)).full_name.partition("/")[0]
        query = {"head": f"{owner}:{branch}", "state": state, "sort": "created", "direction": "desc"}
        async for pulls in self._pages(repo, "/pulls", query, list[payloads.Pull], "list pull requests of"):
            for pull in pulls:
                if pull.comes_from(branch):  # The filter lets through a fork with the same owner.
                    return pull.plain()
        return None

    async def _pages(
        self, repo: str, path: str, query: dict[str, str], shape: type[T], action: str
    ) -> AsyncIterator[T]:
        for page in count(1):
            answer = await self._send(repo, "GET", path, query={**query, "per_page": 100, "page": page})
            self._check(answer, repo, action, _READ_PULLS)
            yield answer.read(shape)
            if not answer.has_next_page:
                return

    async def _send(
        self,
        repo: str,
        method: str,
        path: str,
        *,
        query: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
    ) -> Answer:
        if not _REPO_NAME.fullmatch(repo):
            raise Refused(f"{repo!r} is not a repository's name. Write it as owner/name.")
        url = f"/repos/{repo}{path}"

        def send() -> Answer:
            token = self._tokens.get(repo)
            answer = self._api.send(token, method, url, query, body)
            # A 401 had no effect, so even a write may go out again under a fresh token.
            if answer.status == 401 and self._tokens.discard(repo, token):
                return self._api.send(self._tokens.get(repo), method, url, query, body)
            return answer

        return await asyncio.wrap_future(self._threads.submit(send))

    def _check(self, answer: Answer, repo: str, action: str, permission: str) -> None:
        if answer.ok:
            return
        if answer.status in (301, 307) and "/repositories/" in answer.headers.get("location", ""):
            raise renamed(repo)
        if answer.status < 400:
            remedy = "That is a redirect: check GITHUB_API_URL."
        elif answer.status in (401, 403, 404):
            remedy = self._tokens.remedy(answer.status, repo, permission)
        else:
            remedy = next((hint for words, hint in _HINTS.items() if words in answer.complaint), "")
        raise Refused(f"GitHub refused to {action} {repo} ({answer.complaint}). {remedy}".rstrip())
