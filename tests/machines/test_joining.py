"""The Hub and a joiner: pairing, the connection, and losing it."""

import asyncio
import hashlib
import json
import os
import signal
import ssl
import subprocess

import aiohttp
import pytest
from aiohttp import web
from typer.testing import CliRunner

from bot.cli.main import app
from engine.domain.errors import Refused, Unavailable
from integrations.machines import MachineSettings
from integrations.machines.remote import protocol
from integrations.machines.remote.dialer import open_dialer
from tests.machines.helpers import Sleepers, shell, succeed, until
from tests.machines.joined import Service, arrival, join_command, joining, own_folder, serving

pytestmark = pytest.mark.usefixtures("bubblewrap")

SETTINGS = MachineSettings(kind="bubblewrap")


@pytest.fixture
async def service():
    async with Service().listening() as service:
        yield service


async def sleeping(sandbox):
    sleepers = Sleepers()
    command = asyncio.create_task(shell(sandbox, f"setsid {sleepers.command} & {sleepers.command}"))
    await until(lambda: sleepers.count() == 2)
    return sleepers, command


async def test_the_command_pairs_once_and_survives_everything_but_revocation(tmp_path):
    service = Service()
    code = service.invite()
    async with service.listening():
        url = service.url
    async with join_command(url, tmp_path / "home") as box:
        async with service.listening():
            await box.connect("--code", code)
            [file] = tmp_path.glob("home/.local/state/hushfix-join/*/pairing.json")
            assert file.stat().st_mode & 0o777 == 0o600
            machine = await service.arrivals.get()
            sandbox = await machine.open("work")
            await succeed(sandbox, "echo kept > file")
            sleepers, command = await sleeping(sandbox)

        # The service has gone, in the middle of a command.
        for call in (command, machine.workspaces(), machine.open("other"), shell(sandbox, "true")):
            with pytest.raises(Unavailable):
                await call
        await box.shows("Lost the connection")
        await until(lambda: not sleepers.count())

        async with service.listening():
            await box.shows("as box, a member of the pool")
            sandbox = await (await service.arrivals.get()).open("work")
            assert await succeed(sandbox, "cat file") == "kept"
            sleepers, command = await sleeping(sandbox)
            box.process.send_signal(signal.SIGTERM)
            assert await box.process.wait() == 0
            assert not sleepers.count()
            with pytest.raises(Unavailable):
                await command

            await box.connect()
            sleepers, command = await sleeping(await (await service.arrivals.get()).open("work"))
            service.revocations["box"].set()
            assert await box.process.wait() == 1
            assert not sleepers.count()
            with pytest.raises(Unavailable):
                await command
        await box.shows("hushfix: This Machine was revoked.")
        assert "Traceback" not in box.output
        assert json.loads(file.read_text())["token"] not in box.output


async def test_a_newer_connection_replaces_the_older_and_a_token_keeps_its_address_and_kind(service, state, tmp_path):
    code = service.invite()
    async with joining(service.url, code, SETTINGS, state) as older:
        sleepers, command = await sleeping(await (await arrival(service.arrivals, older)).open("work"))
        async with joining(service.url, code, SETTINGS, state) as newer:
            machine = await arrival(service.arrivals, newer)
            with pytest.raises(Refused, match="newer connection"):
                await older
            with pytest.raises(Unavailable):
                await command
            assert not sleepers.count()
            assert await machine.workspaces() == ["work"]

    service.revocations["box"].set()
    for url, given, folders, complaint in [
        (service.url, None, [], "unknown or revoked"),
        (service.url, "guess", [], "unknown or used"),
        (service.url / "other", None, [], "is for"),
        (service.url, None, [own_folder(tmp_path / "app")], "paired as a member of the pool"),
    ]:
        async with joining(url, given, SETTINGS, state, folders) as joiner:
            with pytest.raises(Refused, match=complaint):
                await joiner


async def test_the_port_crosses_with_large_streams_and_its_errors(service, state):
    async with joining(service.url, service.invite(), SETTINGS, state) as joiner:
        machine = await arrival(service.arrivals, joiner)
        sandbox = await machine.open("work")
        data, echoed = os.urandom(2**24), hashlib.sha256()
        assert await sandbox.exec(["cat"], echoed.update, data) == 0
        assert echoed.digest() == hashlib.sha256(data).digest()

        await succeed(sandbox, "echo made > file")
        sleepers, command = await sleeping(sandbox)
        await sandbox.close()
        assert not sleepers.count()
        with pytest.raises(Unavailable, match="closed"):
            await command
        await machine.seal("work", "base")
        assert await succeed(await machine.open("copy", copy_of="base"), "cat file") == "made"
        await machine.remove("base")
        assert await machine.workspaces() == ["copy"]
        assert (await machine.disk()).budget == SETTINGS.budget_gb * 2**30
        assert (await machine.toolchain()).startswith("bubblewrap")
        with pytest.raises(Unavailable, match="base"):
            await machine.open("late", copy_of="base")
        with pytest.raises(Refused, match="image"):
            await machine.open("boxed", image="debian")


async def test_the_hub_trusts_no_joiner(service):
    tokens = {
        name: await service.pair(service.invite(name, owner), False, None)
        for name, owner in {"box": None, "other": None, "laptop": "U1"}.items()
    }

    async def greet(name, folders):
        headers = {"Authorization": f"Bearer {tokens[name]}", protocol.VERSION_HEADER: str(protocol.VERSION)}
        socket = await session.ws_connect(f"{service.url}/machines/control", headers=headers)
        await socket.send_json({"folders": folders})
        return socket, await socket.receive_json()

    def link(name, call):
        headers = {"Authorization": f"Bearer {tokens[name]}"}
        return session.ws_connect(f"{service.url}/machines/link/{call['id']}", headers=headers)

    async with aiohttp.ClientSession() as session:
        code = service.invite("late")
        for version, body, status, words in [
            (protocol.VERSION + 1, {"code": code, "is_personal": False}, 403, "Upgrade Hushfix on the service"),
            (protocol.VERSION - 1, {"code": code, "is_personal": False}, 403, "Upgrade Hushfix on this computer"),
            (protocol.VERSION, {"code": [code]}, 400, "not a request to pair"),
            (protocol.VERSION, {"code": "x" * 10**5}, 413, ""),
        ]:
            headers = {protocol.VERSION_HEADER: str(version)}
            async with session.post(f"{service.url}/machines/pair", json=body, headers=headers) as response:
                assert (response.status, words in await response.text()) == (status, True)
        assert code in service.codes

        assert "own computer" in (await greet("laptop", {}))[1]["reason"]
        assert "the pool" in (await greet("box", {"app": True}))[1]["reason"]
        assert not service.lent

        (box, _), (other, _) = await greet("box", {}), await greet("other", {})
        await until(lambda: len(service.lent) == 2)
        machine = service.lent["box"]
        opening = asyncio.create_task(machine.open("work"))
        call = await box.receive_json()
        with pytest.raises(aiohttp.WSServerHandshakeError, match="404"):
            await link("other", call)
        await other.send_json({"id": call["id"], "failure": "from the wrong Machine"})
        accepted = await link("box", call)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="404"):
            await link("box", call)
        await accepted.send_bytes(b"\xff" * 9)
        assert (await box.receive_json())["type"] == "cancel"
        await box.send_json({"id": call["id"]})
        with pytest.raises(Unavailable, match="too long"):
            await opening

        for result, complaint in [("text", "wrong kind"), (["../up"], "no longer connected")]:
            listing = asyncio.create_task(machine.workspaces())
            await box.send_json({"id": (await box.receive_json())["id"], "result": result})
            with pytest.raises(Unavailable, match=complaint):
                await listing
        await until(lambda: list(service.lent) == ["other"])


async def test_https_needs_a_trusted_certificate_and_goes_through_the_proxy(tmp_path, monkeypatch):
    pem = tmp_path / "with-key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout -"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    pem.write_bytes(subprocess.run(["openssl", *request.split(), *names], capture_output=True, check=True).stdout)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    asked = []

    async def proxy(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def pair(url, certificates):
        async with open_dialer(url, certificates) as dialer:
            return await dialer.pair(service.invite(), False, None)

    async def redirect(_):
        raise web.HTTPTemporaryRedirect(f"{plain.url}/machines/pair")

    redirecting = web.Application()
    redirecting.router.add_post("/machines/pair", redirect)
    async with (
        Service().listening(tls=tls) as service,
        Service().listening() as plain,
        serving(redirecting, tls=tls) as elsewhere,
        await asyncio.start_server(proxy, "127.0.0.1") as server,
    ):
        with pytest.raises(Unavailable, match="certificate"):
            await pair(service.url, None)
        with pytest.raises(Unavailable, match="307"):
            await pair(elsewhere, pem)
        settings = MachineSettings(kind="bubblewrap", certificates=pem)
        async with joining(service.url, service.invite(), settings, tmp_path / "state") as joiner:
            assert await succeed(await (await arrival(service.arrivals, joiner)).open("work"), "echo hi") == "hi"

        monkeypatch.setenv("HTTPS_PROXY", f"http://me:canary@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        with pytest.raises(Unavailable, match=r"^the proxy answers with status 407$"):
            await pair(service.url, pem)
        assert asked[0].startswith(f"CONNECT 127.0.0.1:{service.url.port} ".encode())
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await pair(service.url, pem) in service.members


async def test_a_sandbox_that_does_not_work_leaves_the_code_unused(service, state, tmp_path):
    code = service.invite()
    async with joining(
        service.url, code, MachineSettings(kind="bubblewrap", toolchain=[tmp_path / "no"]), state
    ) as run:
        with pytest.raises(Unavailable, match="not a folder"):
            await run
    assert code in service.codes


async def test_mistakes_on_the_command_line_are_named(service, tmp_path):
    for folder in ("home/.ssh", "a/app/part", "b/app", "c/state"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to("home")
    (tmp_path / "typo.toml").write_text("[sandbox]\nmemory = 1")
    (tmp_path / "b/app/limits.toml").write_text("[sandbox]")
    (tmp_path / "tools.toml").write_text(f"[sandbox]\ntoolchain = ['{tmp_path}/a/app/part']")
    url, at = str(service.url), tmp_path.joinpath
    for arguments, complaint in [
        (["http://hushfix.invalid"], "Use https"),
        (["hushfix.invalid"], "as in the invitation"),
        ([url, "--config", at("typo.toml")], "Did you mean memory_mb"),
        ([url, "--folder", at("missing")], "There is no folder"),
        ([url, "--folder", at("link")], "your home folder"),
        ([url, "--read-only", tmp_path], "your home folder"),
        ([url, "--folder", at("c")], "the state folder"),
        ([url, "--folder", at("a/app"), "--read-only", at("b/app")], "both be called app"),
        ([url, "--folder", at("a/app"), "--read-only", at("a/app/part")], "lies in the other"),
        ([url, "--folder", at("b/app"), "--config", at("b/app/limits.toml")], "the --config file"),
        ([url, "--folder", at("a/app"), "--config", at("tools.toml")], "the toolchain folder"),
    ]:
        command = ["machine", "join", "--sandbox", "bubblewrap", "--state", at("c/state"), *arguments]
        result = CliRunner().invoke(app, list(map(str, command)), env={"HOME": str(at("home"))})
        assert (result.exit_code, complaint in result.output) == (1, True), result.output
