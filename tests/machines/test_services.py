"""Named services, as a sandbox and the engine see them."""

import asyncio
import http.client
import io
import json
import shutil
import ssl
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from engine.domain.errors import Refused, Unavailable
from engine.domain.network import Network
from integrations.machines import MachineSettings, open_machine
from integrations.machines.egress import Egress
from integrations.services import ServiceSettings, open_services
from integrations.standins.github import GitHubStandin
from tests.machines.helpers import succeed, until
from tests.machines.joined import joined_machine
from tests.machines.named import (
    API_KEY,
    MCP_KEY,
    PIP,
    REGISTRY_KEY,
    Api,
    Cdn,
    Registry,
    Watcher,
    leaks,
    mcp_server,
    noise,
)

KEYS = {"orders": API_KEY, "basic": API_KEY, "wheels": REGISTRY_KEY, "modules": REGISTRY_KEY, "tracker": MCP_KEY}


def services_of(certificates=None, **tables):
    settings = {name: ServiceSettings(key_variable="KEY", **table) for name, table in tables.items()}
    return open_services(settings, KEYS, certificates)


@asynccontextmanager
async def machine_with(settings, state, **tables):
    async with (
        services_of(settings.certificates, **tables) as services,
        open_machine(settings, state, Egress(settings, services)) as machine,
    ):
        yield machine


@pytest.fixture
def local(bubblewrap):
    return lambda **changes: MachineSettings(kind="bubblewrap", **changes)


async def ask(sandbox, line, *headers, body="", first=""):
    """Send a request to the proxy exactly as it is written."""
    request = "\r\n".join([f"{first}{line} HTTP/1.1", *headers, f"Content-Length: {len(body)}", "", body])
    raw = bytearray()
    script = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; cat >&3; cat <&3"
    await sandbox.exec(["bash", "-c", script], raw.extend, request.encode())
    assert not leaks(raw)
    answer = io.BytesIO(raw.partition(b"\r\n\r\n")[2] if first else raw)
    response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: answer), method=line.split()[0])
    response.begin()
    response.body = response.read()
    return response


@pytest.fixture
async def keyed_services():
    async with (
        Api() as api,
        Registry() as registry,
        services_of(
            orders={"url": f"{api.url}/v1"},
            basic={"url": f"{api.url}/v1", "user": "ci"},
            wheels={"kind": "python", "url": f"{registry.url}/pypi/simple"},
        ) as services,
    ):
        yield services


async def check_that_no_key_shows(machine):
    sandbox = await machine.open("work", network=Network(setup=True, services=("orders", "basic", "wheels")))
    assert await succeed(sandbox, f"{PIP} install -q --no-compile --target . tiny && python3 tiny.py") == "installed"
    for service in ("orders", "basic"):
        for way in ("echo", "trickle", "gzip", "range"):
            answer = await ask(
                sandbox, f"GET http://{service}.service/v1/{way}", "Range: bytes=15-25", "authorization: x"
            )
            assert (answer.status, answer.body.count(b"[redacted]"), answer.headers["Set-Cookie"]) == (200, 9, None)
            assert answer.body.startswith(b"you sent") and answer.body.endswith(b" and .")
    assert (await ask(sandbox, "GET http://orders.service/v1/compress")).status == 502
    assert (await ask(sandbox, "GET http://orders.service/v1/noise")).body == noise()
    everything = bytearray()
    script = "env; cat /proc/*/environ /proc/*/cmdline; find /workspace ~ /tmp -type f -exec cat {} +"
    await sandbox.exec(["bash", "-c", script], everything.extend)
    assert b"wheels.service" in everything and not leaks(everything)


async def test_a_sandbox_uses_a_registry_and_a_service_and_never_sees_their_keys(settings, state, keyed_services):
    async with open_machine(settings(), state, Egress(settings(), keyed_services)) as machine:
        await check_that_no_key_shows(machine)


async def test_nor_does_a_sandbox_on_a_joined_machine(local, state, keyed_services):
    async with joined_machine(local(), state, Egress(local(), keyed_services)) as machine:
        await check_that_no_key_shows(machine)


async def test_a_service_takes_only_what_its_rules_list(local, state):
    async with Api() as api, Cdn() as elsewhere:
        rules = {"read": ["GET /**", "POST /search"], "write": ["POST /orders", "GET /restart"]}
        tables = {
            "orders": {"url": f"{api.url}/v1", "header": "X-Api-Key", **rules},
            "basic": {"url": api.url},
            "tracker": {"kind": "mcp", "url": api.url, "tools": ["find"]},
        }
        async with machine_with(local(), state, **tables) as machine:
            watcher, hosts = Watcher(), []
            sandbox = await machine.open("work", network=Network(False, hosts, ("orders", "tracker"), watcher))
            v1 = "http://orders.service/v1"
            for advice, line, *headers in [
                ("[services.orders]", "GET http://orders.service/admin"),
                ("[services.orders]", f"GET {v1}0/echo"),
                ("POST /v1/search", f"POST {v1}/search/delete"),
                ("POST /v1/search", f"TRACE {v1}/echo"),
                ("dot segments", f"GET {v1}/%2e%2e/admin"),
                ("overrides", f"POST {v1}/search", "X-HTTP-Method-Override: DELETE"),
                ("overrides", f"POST {v1}/search?_method=DELETE"),
                ("repository's services", "GET http://basic.service/"),
                ("MCP server", "POST http://tracker.service/"),
                ("plain http", "CONNECT orders.service:443"),
                (f"is at {v1}/", f"GET {api.url}/v1/echo"),
            ]:
                answer = await ask(sandbox, line, *headers)
                assert (answer.status, answer.body.decode()) == (403, f"{watcher.refusals.pop()}\n")
                assert advice in answer.reason
            assert api.seen == watcher.readings == []

            tunnel = "CONNECT orders.service:80 HTTP/1.1\r\n\r\n"
            found = await ask(sandbox, "POST /v1/search?q=a%20b", "Host: elsewhere", body="shoes", first=tunnel)
            assert found.body.endswith(b"and shoes.") and str(api.requests[0].url) == f"{api.url}/v1/search?q=a%20b"
            assert (await ask(sandbox, f"HEAD {v1}/group%2Fname")).status == 200
            assert api.seen[-1] == "HEAD /v1/group%2Fname"
            for to, location in [(f"{api.url}/v1/a", f"{v1}/a"), (f"{elsewhere.url}/a", f"{elsewhere.url}/a")]:
                assert (await ask(sandbox, f"GET {v1}/moved?to={to}")).headers["Location"] == location
            assert (watcher.readings, watcher.writes, elsewhere.seen) == (["orders"] * 4, [], [])

            unwatched = await machine.open("other", network=Network(services=("orders",)))
            for line in (f"POST {v1}/orders", f"GET {v1}/restart"):
                assert "may only read" in (await ask(unwatched, line)).reason
            assert len(api.seen) == 4


async def test_a_write_is_sent_once_and_its_outcome_is_told_truly(local, state):
    async with Api() as api:
        table = {"url": api.url, "write": ["PUT /*"], "timeout_seconds": 900}
        async with machine_with(local(), state, orders=table, basic=table | {"timeout_seconds": 1}) as machine:
            watcher = Watcher()
            sandbox = await machine.open("work", network=Network(services=("orders", "basic"), warden=watcher))
            assert (await ask(sandbox, "PUT http://orders.service/%65cho/?a=1", body="one")).body.endswith(b"and one.")
            for address in ("orders.service/dropped", "orders.service/overloaded", "basic.service/slow"):
                assert "may have taken effect" in (await ask(sandbox, f"PUT http://{address}")).reason
            script = 'exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf "$0" >&3; sleep 900'
            request = r"PUT http://orders.service/slow HTTP/1.1\r\n\r\n"
            impatient = asyncio.create_task(sandbox.exec(["bash", "-c", script, request], print))
            await until(lambda: len(api.seen) == 5)
            impatient.cancel()
            await until(lambda: impatient.done() and not watcher.under_way)
            await api.stop()
            assert "cannot be reached" in (await ask(sandbox, "PUT http://orders.service/unsent")).reason
            await api.start()
    assert api.seen[1:] == ["PUT /dropped", "PUT /overloaded", "PUT /slow", "PUT /slow"]
    assert watcher.writes == [
        "orders PUT /echo: known",
        "orders PUT /dropped: unknown",
        "orders PUT /overloaded: unknown",
        "basic PUT /slow: unknown",
        "orders PUT /slow: unknown",
        "orders PUT /unsent: known",
    ]


async def test_a_registry_gives_its_files_wherever_they_lie_and_nothing_else(local, state):
    if not shutil.which("npm", path="/usr/bin:/usr/local/bin"):
        pytest.skip("npm is not installed")
    async with Cdn() as cdn, Registry(cdn) as registry:
        tables = {
            "wheels": {"kind": "python", "url": f"{registry.url}/pypi/simple"},
            "modules": {"kind": "npm", "url": f"{registry.url}/npm/"},
        }
        async with machine_with(local(private_hosts=[f"127.0.0.1:{cdn.port}"]), state, **tables) as machine:
            sandbox = await machine.open("work", network=Network(setup=True, services=tuple(tables)))
            await succeed(sandbox, f"{PIP} download -q tiny")
            assert [request.headers.get("Authorization") for request in cdn.requests] == [None]

            install = "npm install -s @acme/tiny && rm -r ~/.npm node_modules && npm ci -s && node node_modules/*/tiny"
            assert await succeed(sandbox, install) == "installed"
            lock = json.loads(await succeed(sandbox, "cat package-lock.json"))
            assert lock["packages"]["node_modules/@acme/tiny"]["resolved"] == registry.url + registry.tarball_path
            page = await ask(sandbox, "GET http://modules.service/npm/@acme%2ftiny", "User-Agent: yarn/1.22 npm/?")
            link = json.loads(page.body)["versions"]["1.0.0"]["dist"]["tarball"]
            assert link == f"http://modules.service{registry.tarball_path}"

            for address in (
                "wheels.service/secret",
                "wheels.service/secret/tiny-2.tar.gz",
                "modules.service/secret/-/a.tgz",
            ):
                assert (await ask(sandbox, f"GET http://{address}")).status == 403
            assert not [seen for seen in registry.seen if seen.startswith("GET /secret")]


async def test_setup_fetches_a_private_submodule_and_cannot_push(local, state, tmp_path):
    async with GitHubStandin(tmp_path / "github", token=API_KEY) as github:
        await github.add_repo("acme/lib", {"lib.txt": "shared"}, private=True)
        reads = ["GET /lib.git/info/refs", "POST /lib.git/git-upload-pack"]
        table = {"url": f"{github.url}/acme", "user": "x-access-token", "read": reads}
        async with machine_with(local(), state, orders=table) as machine:
            sandbox = await machine.open("work", network=Network(setup=True, services=("orders",)))
            fetch = """
                git config --global url.http://orders.service/.insteadOf git@git.test: &&
                git init -q && git submodule -q add git@git.test:acme/lib.git && cat lib/lib.txt
            """
            assert await succeed(sandbox, fetch) == "shared"
            assert "403" in await succeed(sandbox, "! git -C lib push origin HEAD:refs/heads/new")


async def test_a_service_over_tls_needs_a_trusted_certificate_and_streams(local, state, tmp_path):
    pem = tmp_path / "with-key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout -"
    pem.write_bytes(subprocess.run(["openssl", *request.split()], capture_output=True, check=True).stdout)
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), asyncio.Event()
    context.load_cert_chain(pem)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nfirst line\n")
        await heard.wait()
        writer.close()

    def hear(data):
        if b"first line" in data:
            heard.set()

    async with await asyncio.start_server(answer, "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with machine_with(local(certificates=pem), state, orders={"url": url}) as machine:
            sandbox = await machine.open("work", network=Network(services=("orders",)))
            partial_file = 18
            assert await sandbox.exec(["curl", "-sN", "http://orders.service/"], hear) == partial_file
        async with services_of(tracker={"kind": "mcp", "url": url, "tools": ["find"]}) as distrusting:
            with pytest.raises(Refused, match="CERTIFICATE_VERIFY_FAILED"):
                await distrusting.call("tracker", "find", {})


async def test_an_mcp_server_offers_only_the_listed_tools():
    calls = []
    async with mcp_server(calls) as url:
        table = {"kind": "mcp", "url": url, "tools": ["find", "offered", "dump", "gone"], "write_tools": ["close"]}
        async with services_of(tracker=table, orders=table) as services:
            tools = {tool.spec.name: tool for tool in await services.tools("tracker")}
            assert {name: tool.writes for name, tool in tools.items()} == {
                "close": True,
                "dump": False,
                "find": False,
                "offered": False,
            }
            find = tools["find"].spec
            assert len(find.description) == 2000 and find.parameters["required"] == ["words"]
            found = await services.call("tracker", "find", {"words": "tax"})
            assert found.startswith("Issue 7 is about tax. You sent [redacted]") and not leaks(
                f"{found}{tools}".encode()
            )
            assert (await services.call("tracker", "find", {})).startswith("The tool reports an error")
            offered = json.loads(await services.call("tracker", "offered", {}))
            assert not offered.keys() & {"sampling", "roots", "elicitation"}
            assert "more characters were cut" in await services.call("tracker", "dump", {"size": 200_000})
            with pytest.raises(Unavailable, match="over 8 MB"):
                await services.call("tracker", "dump", {"size": 5_000_000})
            with pytest.raises(Refused, match="not among"):
                await services.call("tracker", "wipe", {})
            with pytest.raises(Refused, match="HTTP 401"):
                await services.call("orders", "close", {"seconds": 0})
            assert services.describe("tracker", may_write=True) == ""
        async with services_of(tracker=table | {"timeout_seconds": 2}) as services:
            with pytest.raises(Unavailable, match="did not answer"):
                await services.call("tracker", "close", {"seconds": 60})
    assert calls == ["find", "close"]


async def test_an_mcp_server_that_hangs_is_not_asked_again_at_once():
    async with (
        Api() as api,
        services_of(
            orders={"kind": "mcp", "url": f"{api.url}/slow", "tools": ["a"], "timeout_seconds": 0.2}
        ) as services,
    ):
        failures = await asyncio.gather(*(services.tools("orders") for _ in range(5)), return_exceptions=True)
    assert [type(failure) for failure in failures] == [Unavailable] * 5 and len(api.seen) <= 1
