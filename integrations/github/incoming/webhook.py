"""GitHub's deliveries. A verified one only says what to read again."""

import asyncio
import hashlib
import hmac
import json
from collections.abc import Iterable
from typing import Any

from aiohttp import web

from integrations.github.client import Missing
from integrations.github.incoming.repository import WatchedRepository
from integrations.github.keys import Key, Part
from integrations.github.results import FAILURES

# GitHub sends up to 25 MB, but only a huge push comes near this, and polling makes up for it.
_LARGEST_BODY = 5 * 2**20
# GitHub hangs up after ten.
_ANSWER_SECONDS = 9


class Webhook:
    def __init__(self, secret: str, repositories: Iterable[WatchedRepository]) -> None:
        self._secret = secret.encode()
        self._repositories = {each.feed.repo.lower(): each for each in repositories}
        self.readings: set[asyncio.Task[bool]] = set()

    async def handle(self, request: web.Request) -> web.Response:
        deadline = asyncio.get_running_loop().time() + _ANSWER_SECONDS
        try:
            async with asyncio.timeout_at(deadline):
                payload = await self._verified(request)
                if not (watched := self._repository(payload)):
                    return web.Response(text="Not a configured repository.")
                reading = asyncio.create_task(_read(watched, request.headers.get("X-GitHub-Event", ""), payload))
                self.readings.add(reading)
                reading.add_done_callback(self.readings.discard)
                # A slow reading goes on after the answer, because GitHub will not deliver again.
                if await asyncio.shield(reading):
                    return web.Response(text="Stored.")
        except TimeoutError:
            pass
        return web.Response(status=503, text="Not stored yet. Polling will make up for it.")

    async def _verified(self, request: web.Request) -> Any:
        if (request.content_length or 0) > _LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(_LARGEST_BODY, request.content_length or 0)
        body = await request.clone(client_max_size=_LARGEST_BODY).read()
        expected = "sha256=" + hmac.new(self._secret, body, hashlib.sha256).hexdigest()
        given = request.headers.get("X-Hub-Signature-256", "")
        if not (given.isascii() and hmac.compare_digest(given, expected)):
            raise web.HTTPUnauthorized(text="The signature does not match GITHUB_WEBHOOK_SECRET.")
        try:
            return json.loads(body)
        except ValueError:
            raise web.HTTPBadRequest(text="Set the webhook's content type to application/json.") from None

    def _repository(self, payload: Any) -> WatchedRepository | None:
        match payload:
            case {"repository": {"full_name": str(name)}}:
                return self._repositories.get(name.lower())
        return None


async def _read(watched: WatchedRepository, event: str, payload: dict[str, Any]) -> bool:
    feed = watched.feed
    try:
        if deleted := _deleted(feed.repo, event, payload):
            # After any reading that still saw it.
            async with feed.lock(deleted.thread):
                await feed.intake.erase(str(deleted))
        else:
            feed.client.gauges.require_quota(feed.repo)
            await _read_again(watched, event, payload)
    except Missing:  # Gone since. If it should not be, polling finds out.
        return False
    except Exception as error:
        await feed.report(error)
        return False
    return True


def _deleted(repo: str, event: str, payload: dict[str, Any]) -> Key | None:
    match payload.get("action"), event, payload:
        case "deleted", "issue_comment", {"issue": {"number": int(number)}, "comment": {"id": int(comment)}}:
            return Key(repo, number).at(Part.COMMENT, comment)
        case "deleted", _, {"pull_request": {"number": int(number)}, "comment": {"id": int(comment)}}:
            return Key(repo, number).at(Part.LINE, comment)
        case "deleted", "issues", {"issue": {"number": int(number)}}:
            return Key(repo, number).at(Part.OPENING, number)
    return None


async def _read_again(watched: WatchedRepository, event: str, payload: dict[str, Any]) -> None:
    match event, payload:
        case "issues" | "issue_comment", {"issue": {"number": int(number)} as issue}:
            await watched.read_thread(number, is_pull=issue.get("pull_request") is not None)
        case _, {"pull_request": {"number": int(number)}} if event.startswith("pull_request"):
            await watched.read_thread(number, is_pull=True)
        case "push", {"ref": str(ref)} if ref.startswith("refs/heads/"):
            await watched.read_branch(ref.removeprefix("refs/heads/"))
        case "status", {"sha": str(sha), "state": str(state)} if state in FAILURES:
            await watched.read_checks(sha)
        case "check_run" | "check_suite" | "workflow_run" | "workflow_job", _:
            if (run := payload.get(event) or {}).get("conclusion") in FAILURES:
                await watched.read_checks(run["head_sha"])
        case "repository" | "public", _:
            await watched.read_audience()
