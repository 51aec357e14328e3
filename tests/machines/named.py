"""Servers on loopback that need a key and are careless with it, and a Warden that takes notes."""

import asyncio
import base64
import gzip
import hashlib
import html
import io
import json
import random
import socket
import tarfile
import zipfile
from contextlib import asynccontextmanager
from functools import cache
from urllib.parse import quote, quote_plus

from aiohttp import web

from integrations.standins.server import LoopbackServer

# Every encoding changes these keys, but leaves MARK, which nothing else holds.
MARK = "c4n4ry"
API_KEY, REGISTRY_KEY, MCP_KEY = (f"{name}/+&{MARK}~=?>7{MARK}" for name in ("api", "registry", "mcp"))
PIP = "python3 $(ls /usr/share/python-wheels/pip-*.whl)/pip"  # quicker than a new venv
WHEEL = "tiny-1.0-py3-none-any.whl"


def leaks(data):
    """Whether a key shows, plainly or in base64 at any offset."""
    whole = [
        base64.b64encode(bytes(n) + key.encode())[4:20] for n in range(3) for key in (API_KEY, REGISTRY_KEY, MCP_KEY)
    ]
    return any(form in data for form in (MARK.encode(), *whole))


@cache
def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return content.getvalue()


@cache
def tarball():
    content = io.BytesIO()
    files = {"package.json": '{"name": "@acme/tiny", "version": "1.0.0"}', "index.js": "console.log('installed')"}
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


@cache
def noise():
    return random.Random(0).randbytes(3_000_000)


class Server(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.app.router.add_route("*", "/{path:.*}", self._note)

    @property
    def seen(self):
        return [f"{request.method} {request.raw_path}" for request in self.requests]

    async def _note(self, request):
        self.requests.append(request)
        return await self.answer(request)


class Cdn(Server):
    async def answer(self, request):
        return web.Response(body=wheel())


class Api(Server):
    """Under /v1. The last part of the path says how it answers."""

    async def answer(self, request):
        sent = request.headers.get("X-Api-Key") or request.headers.get("Authorization", "")
        if sent not in (API_KEY, f"Bearer {API_KEY}", "Basic " + base64.b64encode(f"ci:{API_KEY}".encode()).decode()):
            return web.Response(status=401)
        forms = [
            sent,
            quote(API_KEY),
            quote_plus(quote(API_KEY, safe="")),
            json.dumps(API_KEY).replace("/", "\\/").replace("&", "\\u0026"),
            html.escape(API_KEY),
            *(base64.b64encode(f"{start}{API_KEY}".encode()).decode() for start in ("", "a", "ab")),
            base64.urlsafe_b64encode(API_KEY.encode()).decode(),
        ]
        echo = f"you sent {' '.join(forms)} and {await request.text()}.".encode()
        match request.path.rpartition("/")[2]:
            case "trickle":
                response = web.StreamResponse()
                await response.prepare(request)
                for start in range(0, len(echo), 7):
                    await response.write(echo[start : start + 7])
                    await asyncio.sleep(0)
                return response
            case "gzip" | "compress" as encoding:
                return web.Response(body=gzip.compress(echo), headers={"Content-Encoding": encoding})
            case "range":
                return web.Response(body=echo[request.http_range])
            case "noise":
                return web.Response(body=noise())
            case "moved":
                raise web.HTTPFound(request.query["to"])
            case "dropped":
                request.transport.abort()
            case "slow":
                await asyncio.Future()
            case "overloaded":
                return web.Response(status=504)
        return web.Response(body=echo, reason=f"OK {sent}", headers={"X-Echo": sent, "Set-Cookie": "session=1"})


class Registry(Server):
    """An index at /pypi/simple and an npm registry at /npm, whose files lie elsewhere, beside a secret."""

    tarball_path = "/projects/7/npm/@acme/tiny/-/@acme/tiny-1.0.0.tgz"

    def __init__(self, cdn=None):
        super().__init__()
        self.cdn = cdn

    async def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {REGISTRY_KEY}":
            return web.Response(status=401)
        if request.path == "/pypi/simple/tiny/":
            link = f"{self.url}/pypi/files/ab/{WHEEL}#sha256={hashlib.sha256(wheel()).hexdigest()}"
            return web.Response(text=f'<!-- {REGISTRY_KEY} --><a href="{link}">{WHEEL}</a>', content_type="text/html")
        if request.path == f"/pypi/files/ab/{WHEEL}":
            raise web.HTTPFound("/storage/1")
        if request.path == "/storage/1" and self.cdn:
            raise web.HTTPSeeOther(f"{self.cdn.url}/signed")
        if request.path == "/storage/1":
            return web.Response(body=wheel())
        if request.path == "/npm/@acme/tiny":
            integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball()).digest()).decode()
            dist = {"tarball": self.url + self.tarball_path, "integrity": integrity}
            version = {"name": "@acme/tiny", "version": "1.0.0", "dist": dist}
            package = {"name": "@acme/tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            return web.json_response(package | {"askedBy": REGISTRY_KEY})
        if request.path == self.tarball_path:
            return web.Response(body=tarball(), headers={"Content-Encoding": "gzip"})
        return web.Response(text="secret") if "secret" in request.path else web.Response(status=404)


@asynccontextmanager
async def mcp_server(calls):
    """The SDK's own server. Yields its URL, and adds to `calls` the name of each tool that runs."""
    import uvicorn
    from mcp.server.mcpserver import Context, MCPServer
    from starlette.responses import Response

    server = MCPServer("tracker", log_level="CRITICAL")

    @server.tool(description=f"Finds an issue, with {MCP_KEY}." + " More." * 1000)
    def find(words: str) -> str:
        calls.append("find")
        return f"Issue 7 is about {words}. You sent {MCP_KEY}."

    @server.tool()
    def offered(context: Context) -> str:
        return context.client_capabilities.model_dump_json(exclude_none=True)

    @server.tool()
    def dump(size: int) -> str:
        return "x" * size

    @server.tool()
    async def close(seconds: float) -> str:
        calls.append("close")
        await asyncio.sleep(seconds)
        return "Closed."

    @server.tool()
    def wipe() -> str:
        calls.append("wipe")
        return "Wiped."

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        is_let_in = scope["type"] != "http" or (b"authorization", f"Bearer {MCP_KEY}".encode()) in scope["headers"]
        await (inner if is_let_in else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web_server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1, ws="none"))
        serving = asyncio.create_task(web_server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web_server.should_exit = True
            await serving


class Watcher:
    def __init__(self):
        self.refusals, self.readings, self.writes = [], [], []
        self.under_way = 0

    def refused(self, reason):
        self.refusals.append(reason)

    async def reading(self, service):
        self.readings.append(service)

    @asynccontextmanager
    async def writing(self, service, action):
        self.writes.append(f"{service} {action}: unknown")
        self.under_way += 1
        try:
            yield
        finally:
            self.under_way -= 1
        self.writes[-1] = f"{service} {action}: known"
