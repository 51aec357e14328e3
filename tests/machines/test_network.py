import asyncio
import ssl
import subprocess

import pytest
from aiohttp import web

from engine.domain.errors import Unavailable
from engine.domain.network import Network
from integrations.machines import MachineSettings, open_machine
from integrations.standins.server import LoopbackServer
from tests.machines.helpers import python, shell, succeed
from tests.machines.named import PIP, WHEEL, Watcher, wheel

SETUP = Network(setup=True)


class Site(LoopbackServer):
    """A package index, which echoes what is sent to any other path."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self.app.router.add_route("*", "/{path:.*}", self.answer)

    async def answer(self, request):
        self.requests.append(request)
        if request.path == "/simple/tiny/":
            return web.Response(text=f'<a href="/{WHEEL}">{WHEEL}</a>', content_type="text/html")
        return web.Response(body=wheel() if request.path == f"/{WHEEL}" else await request.read())


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


async def ask_proxy(sandbox, request):
    script = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; cat >&3; cat <&3"
    return await succeed(sandbox, script, request.encode())


async def test_setup_installs_from_the_operators_index_on_the_hosts_loopback(settings, state, site):
    async with open_machine(settings(package_index=f"{site.url}/simple"), state) as machine:
        install = f"{PIP} install -q --target . tiny && python3 tiny.py"
        assert (await succeed(await machine.open("work", network=SETUP), install)).endswith("installed")
        assert "PIP_INDEX_URL" not in await succeed(await machine.open("other"), "env")


async def test_what_is_not_allowed_is_refused_with_the_setting_that_allows_it(settings, state, site):
    address = f"127.0.0.1:{site.port}"
    async with Site() as named, open_machine(settings(package_index=named.url), state) as machine:
        closed = await machine.open("closed")
        worker = await machine.open("worker", network=Network(hosts=("localhost",)))
        setup = await machine.open("setup", network=SETUP)
        for sandbox, target, advice in [
            (closed, address, "allow_hosts"),
            (closed, f"127.0.0.1:{named.port}", "allow_hosts"),
            (worker, f"localhost:{site.port}", "private_hosts"),
            (setup, address, "private_hosts"),
            (setup, f"2130706433:{site.port}", "private_hosts"),
        ]:
            for request in (f"CONNECT {target}", f"GET http://{target}/"):
                first_line = (await ask_proxy(sandbox, f"{request} HTTP/1.1\r\n\r\n")).splitlines()[0]
                assert first_line.startswith("HTTP/1.1 403")
                assert advice in first_line
        assert "refused" in (await shell(sandbox, f": </dev/tcp/127.0.0.1/{site.port}"))[1]
        assert await succeed(sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1") == "lo"
        assert site.requests == named.requests == []


async def test_a_host_that_is_allowed_later_is_reached_from_the_same_sandbox(bubblewrap, state, site):
    hosts, watcher, request = [], Watcher(), f"GET {site.url}/ HTTP/1.1\r\n\r\n"
    async with open_machine(MachineSettings(kind="bubblewrap", private_hosts=["127.0.0.1"]), state) as machine:
        sandbox = await machine.open("work", network=Network(hosts=hosts, warden=watcher))
        assert (await ask_proxy(sandbox, request)).endswith(watcher.refusals.pop())
        hosts.append(f"127.0.0.1:{site.port}")
        assert (await ask_proxy(sandbox, request)).startswith("HTTP/1.1 200")


async def test_the_proxy_forwards_plain_requests_and_explains_bad_ones(settings, state, site):
    async with open_machine(settings(private_hosts=["127.0.0.1"]), state) as machine:
        sandbox = await machine.open("work", network=SETUP)
        headers = "Host: elsewhere\r\nProxy-Authorization: x\r\nExpect: 100-continue\r\nContent-Length: 5"
        answer = await ask_proxy(sandbox, f"POST {site.url}/echo?a=1 HTTP/1.1\r\n{headers}\r\n\r\nhello")
        assert answer.startswith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200")
        assert answer.endswith("Connection: close\r\n\r\nhello")
        (request,) = site.requests
        assert str(request.url) == f"{site.url}/echo?a=1"
        assert "Proxy-Authorization" not in request.headers

        for line in ("GET /", "CONNECT 127.0.0.1", "CONNECT 127.0.0.1:99999", "GET ftp://127.0.0.1/", "é"):
            assert (await ask_proxy(sandbox, f"{line} HTTP/1.1\r\n\r\n")).startswith("HTTP/1.1 400")
        async with Site() as stopped:
            pass
        assert (await ask_proxy(sandbox, f"GET {stopped.url} HTTP/1.1\r\n\r\n")).startswith("HTTP/1.1 502")


MANY_AND_LARGE = """
import os, socket
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

def echoes(size):
    data = os.urandom(size)
    return urlopen("{url}/echo", data).read() == data

proxy = ("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2]))
for idle in [socket.create_connection(proxy) for _ in range(300)]:
    idle.close()
print(all(ThreadPoolExecutor(30).map(echoes, [30_000_000, *range(1, 200)])))
"""


async def test_the_proxy_carries_many_connections_and_large_bodies(settings, state, site):
    async with open_machine(settings(npm_registry=site.url), state) as machine:
        sandbox = await machine.open("work", network=SETUP)
        assert await python(sandbox, MANY_AND_LARGE.format(url=site.url)) == "True"


async def test_tls_passes_through_and_trusts_the_operators_certificate(settings, state, tmp_path):
    pem = tmp_path / "with-key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made = subprocess.run(["openssl", *request.split(), "-keyout", "-"], capture_output=True, check=True)
    pem.write_bytes(made.stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with open_machine(settings(package_index=url, certificates=pem), state) as machine:
            sandbox = await machine.open("work", network=SETUP)
            fetch = f"from urllib.request import urlopen; print(urlopen('{url}').read())"
            assert await python(sandbox, fetch) == "b'secure'"
            bundle = await succeed(sandbox, "cat $SSL_CERT_FILE")
    assert bundle.count("BEGIN CERTIFICATE") > 50
    assert "PRIVATE KEY" not in bundle


@pytest.mark.parametrize("settings", ["bubblewrap"], indirect=True)
async def test_a_certificate_file_without_one_is_reported(settings, state, tmp_path):
    (tmp_path / "empty.pem").touch()
    with pytest.raises(Unavailable, match="no PEM certificate"):
        async with open_machine(settings(certificates=tmp_path / "empty.pem"), state):
            pass
