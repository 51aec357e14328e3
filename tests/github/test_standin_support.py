"""What the tests of the stand-in share: a plain HTTP client, and a receiver of webhooks."""

import json
import time
from base64 import b64encode
from types import SimpleNamespace

import aiohttp
import jwt
import pytest
from aiohttp import web

from engine.domain.forge import Remote
from integrations.standins.server import LoopbackServer
from tests.github import openapi

LINES = "".join(f"line {number}\n" for number in range(1, 31))


class Client:
    """Paths are below the repository's, unless they start with "~"."""

    def __init__(self, session, github):
        self.session, self.github, self.exchanges = session, github, []

    async def send(self, method, path, sent=None, *, token=None, etag=None, **query):
        path = path[1:] if path.startswith("~") else f"/repos/acme/api{path}"
        headers = {"Authorization": f"Bearer {token or self.github.token}", **({"If-None-Match": etag} if etag else {})}
        options = {"json": sent, "params": query, "headers": headers, "allow_redirects": False}
        async with self.session.request(method, self.github.api_url + path, **options) as answer:
            body = json.loads(await answer.text() or "null")
        query = {name: str(value) for name, value in query.items()}
        self.exchanges.append(openapi.Exchange(method, path, query, sent, answer.status, body))
        return SimpleNamespace(status=answer.status, body=body, headers=answer.headers)

    async def get(self, path, **options):
        answer = await self.send("GET", path, **options)
        assert answer.status == 200, answer.body
        return answer.body

    async def column(self, field, path, **options):
        return [each.get(field) for each in await self.get(path, **options)]

    def jwt(self):
        claims = {"iss": self.github.app_id, "iat": int(time.time()) - 60, "exp": int(time.time()) + 300}
        return jwt.encode(claims, self.github.private_key, "RS256")

    async def app_token(self):
        installation = await self.get("/installation", token=self.jwt())
        path = f"~/app/installations/{installation['id']}/access_tokens"
        return (await self.send("POST", path, {}, token=self.jwt())).body["token"]


@pytest.fixture
async def api(github, repo):
    async with aiohttp.ClientSession() as session:
        yield Client(session, github)


@pytest.fixture
async def pull(repo):
    """Changes line 10 of thirty."""
    await repo.commit({"a.txt": LINES}, "Add lines")
    return await repo.propose("author", {"a.txt": LINES.replace("line 10", "ten")}, "Spell it")


@pytest.fixture
async def receiver(github):
    async def receive(request):
        server.got.append((request.headers, await request.read()))
        return web.Response(status=server.status)

    server = LoopbackServer()
    server.got, server.status = [], 204
    server.app.router.add_post("/hook", receive)
    async with server:
        github.webhook_url = f"{server.url}/hook"
        yield server


@pytest.fixture
def remote(github, repo):
    return Remote(repo.clone_url, "Basic " + b64encode(f"x-access-token:{github.token}".encode()).decode())
