"""A person's own computer, which keeps its limits whatever the service asks."""

import asyncio
import json
import os
import pty
import signal
import subprocess
from contextlib import closing

import pytest
from aiohttp import WSMsgType, web

from engine.domain.errors import Refused, Unavailable
from engine.workspace.commands import run
from integrations.machines import MachineSettings
from integrations.machines.remote.terminal import Terminal
from integrations.machines.supervisor import frames
from tests.machines.helpers import Sleepers, shell, succeed, until
from tests.machines.joined import Screen, Service, arrival, join_command, joined_machine, joining, own_folder, serving

pytestmark = pytest.mark.usefixtures("bubblewrap")

SETTINGS = MachineSettings(kind="bubblewrap")
FETCH = """
import http.client, os, sys
proxy = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
proxy.request("GET", sys.argv[1])
print(proxy.getresponse().status)
"""


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return own_folder(folder)


async def fails(sandbox, *scripts):
    for script in scripts:
        status, output = await shell(sandbox, script)
        assert status != 0, (script, output)


async def outside(computer, script, reason="It needs the simulator.", folder="app"):
    output = bytearray()
    status = await computer.outside(folder, reason).exec(["bash", "-c", script, "bash"], output.extend)
    return status, output.decode()


async def test_the_command_shows_only_its_folders_within_its_limits_and_asks_before_leaving_them(tmp_path):
    home = fill(tmp_path / "home", {".netrc": "canary", "sibling/file": "canary", "app/draft": "uncommitted"})
    app, notes = home / "app", fill(home / "notes", {"plan": "plan"})
    (app / "out").symlink_to(home / ".netrc")
    (app / "up").symlink_to("../sibling")
    planted = fill(app / "bin", {"bash": "#!/bin/sh\necho planted"}) / "bash"
    planted.chmod(0o755)
    (home / "limits.toml").write_text("[sandbox]\nmemory_mb = 128\nprocesses = 40\ndisk_mb = 8")
    environment = {"SECRET": "canary", "PATH": f"{planted.parent}:{os.environ['PATH']}"}
    async with (
        Service().listening() as service,
        join_command(service.url, home, on_terminal=True, **environment) as laptop,
    ):
        code = service.invite("laptop", "U1")
        await laptop.connect("--code", code, "--folder", "app", "--read-only", notes, "--config", "limits.toml")
        computer = await service.arrivals.get()
        assert computer.folders == {"app": True, "notes": False}
        sandbox = await computer.open("app")

        assert await succeed(sandbox, "cat draft; echo new > made # \x1b[2J") == "uncommitted"
        assert (app / "made").read_text() == "new\n"
        await laptop.shows(r"[app] cat draft; echo new > made # \x1b[2J")
        [pairing] = home.rglob("pairing.json")
        _, seen = await shell(sandbox, "env; cat /proc/*/environ /proc/*/cmdline out up/file; ls -A ~")
        assert "canary" not in seen
        assert json.loads(pairing.read_text())["token"] not in seen
        await fails(sandbox, *(f"test -e {path}" for path in (home, pairing, notes)), "echo x > up/file")
        await fails(sandbox, f"exec 3<>/dev/tcp/127.0.0.1/{service.url.port}")
        assert "403" in await succeed(sandbox, f"python3 -c '{FETCH}' {service.url}/ 2>&1 || true")
        hog = """exec python3 -c 'import time; held = b"x" * 160 * 2**20; time.sleep(900)'"""
        bystander = asyncio.create_task(shell(sandbox, "until [ -e finished ]; do sleep 0.2; done; echo alive"))
        assert "printing over" in (await run(sandbox, ["yes"], 60)).ending
        for script, limit in [
            (hog, "128 MB of memory"),
            ("for _ in {1..60}; do sleep 900 & done; wait", "40 processes"),
            ("head -c 20M /dev/zero > big; sleep 900", "8 MB to the disk"),
        ]:
            assert limit in (await shell(sandbox, script))[1]
        (app / "finished").touch()
        assert (await bystander)[1].endswith("alive\n")
        await sandbox.close()
        reader = await computer.open("notes")
        assert await succeed(reader, "cat plan") == "plan"
        await fails(reader, "touch new", "echo x > plan")

        running = asyncio.create_task(outside(computer, 'cat ../sibling/file\necho " $SECRET"; exit 3'))
        for part in (f"Folder: {app}", "It needs the simulator.", " 1 | cat ../sibling/file", ' 2 | echo " $SECRET"'):
            await laptop.shows(part)
        await laptop.answer("yes")
        assert await running == (3, "canary canary\n")

        sleepers = Sleepers()
        running = asyncio.create_task(outside(computer, sleepers.command))
        await laptop.answer("yes")
        await until(sleepers.count)
        laptop.process.send_signal(signal.SIGINT)
        assert await laptop.process.wait() == 0
        with pytest.raises(Unavailable):
            await running
        await until(lambda: not sleepers.count())
        assert "\x1b" not in laptop.output
        assert "Traceback" not in laptop.output
    assert (home / "sibling/file").read_text() == "canary"
    assert not (app / ".git").exists()


async def test_nothing_that_the_owners_git_trusts_can_be_changed(settings, state, tmp_path, capsys):
    app = tmp_path / "app"
    for repository in (app, app / "vendor/deep/lib"):
        subprocess.run(["git", "init", "-q", repository], check=True)
    subprocess.run(["git", "init", "-q", "--bare", app / "store"], check=True)
    (app / "empty").mkdir()
    fill(app, {"tree/.git": "gitdir: ../store", ".gitmodules": '[submodule "e"]\n\tpath = empty\n', "new/file": ""})
    plain = own_folder(tmp_path / "plain")
    async with joined_machine(settings(), state, folders=[app, plain]) as computer:
        sandbox = await computer.open("app")
        assert "?? new/" in await succeed(sandbox, "git status --short")
        await succeed(sandbox, "touch vendor/deep/lib/file tree/file")
        await fails(
            sandbox,
            *(f"touch {git}/hooks/pre-commit" for git in (".git", "vendor/deep/lib/.git", "store")),
            *(f"mv {path} moved" for path in (".git", "vendor", "vendor/deep", "vendor/deep/lib", "tree", "tree/.git")),
            "echo x >> .git/config",
            "ln .git/config config",
            "echo x > tree/.git",
            "git init -q empty",
            "unshare --user true",
        )
        await fails(await computer.open("plain"), "git init -q", "rmdir .git")

        # What one sandbox makes or moves does not steer the mounts of the next.
        await succeed(sandbox, "git init -q new")
        second = await computer.open("app")
        await succeed(second, "mv new newer")
        await second.close()
        (app / "tree").rename(app / "felled")
        (app / "tree").symlink_to("felled")
        with pytest.raises(Unavailable, match="replaced"):
            await computer.open("app")
        await sandbox.close()
        assert f"Warning: {app}/newer/.git is new" in capsys.readouterr().out

        (app / "vendor/.git").symlink_to("deep")
        with pytest.raises(Refused, match="cannot be protected"):
            await computer.open("app")
    assert list(plain.iterdir()) == list((app / "empty").iterdir()) == []


async def test_only_a_fresh_yes_runs_a_command_outside(state, tmp_path):
    app = own_folder(tmp_path / "app")
    ours, theirs = pty.openpty()
    with closing(Screen(ours)) as owner, os.fdopen(theirs, "w") as tty:
        async with joined_machine(SETTINGS, state, folders=[app], terminal=Terminal(tty, tty)) as computer:

            async def ask(script, reason="Why."):
                asking = asyncio.create_task(outside(computer, script, reason))
                await owner.shows("Type yes")
                return asking

            owner.type("yes\nyes")
            await owner.shows("yes\nyes")
            first = await ask("touch ran", "Trust me.\n\x1b[2K 1 | ls")
            second = asyncio.create_task(outside(computer, "head -c 3000000 /dev/zero"))
            await succeed(await computer.open("app"), "echo meanwhile")
            assert r"> Trust me. \x1b[2K 1 | ls" in owner.output
            assert "meanwhile" not in owner.output
            assert "/dev/zero" not in owner.output
            owner.type("\n")
            assert await first == (126, "Not run. The owner said no.\n")
            await owner.shows("meanwhile")
            await owner.shows("Type yes")
            owner.type("yes\n")
            assert await second == (0, "\0" * 3000000)

            (await ask("touch ran")).cancel()
            await owner.shows("withdrawn")
            swapped = asyncio.create_task(outside(computer, "touch ran"))
            await owner.shows("Press Enter")
            owner.type("yes\n")
            await owner.shows("Type yes")
            owner.type("no\n")
            assert (await swapped)[0] == 126

            for script in ("touch ran" + "\n" * 50, "touch ran #" + "x" * 5000, "touch ran #\rls", "touch ran #\u202e"):
                assert (await outside(computer, script))[0] == 126
            assert not (app / "ran").exists()

            sleepers = Sleepers()
            running = await ask(f"setsid {sleepers.command} & ({sleepers.command} &); {sleepers.command}")
            owner.type("yes\n")
            await until(lambda: sleepers.count() == 3)
            running.cancel()
            await until(lambda: not sleepers.count())

        hasty = Terminal(tty, tty, answer_minutes=0)
        async with joined_machine(SETTINGS, state, folders=[app], terminal=hasty) as computer:
            assert "did not answer" in (await outside(computer, "touch ran"))[1]
    assert not (app / "ran").exists()


async def test_the_owners_time_limit_holds_inside_and_outside(state, tmp_path):
    settings = MachineSettings(kind="bubblewrap", command_minutes=0.01)
    ours, theirs = pty.openpty()
    with closing(Screen(ours)) as owner, os.fdopen(theirs, "w") as tty:
        personal = {"folders": [own_folder(tmp_path / "app")], "terminal": Terminal(tty, tty)}
        async with joined_machine(settings, state, **personal) as computer:
            running = asyncio.create_task(outside(computer, "sleep 900"))
            await owner.shows("Type yes")
            owner.type("yes\n")
            for status, output in (await shell(await computer.open("app"), "sleep 900"), await running):
                assert status != 0
                assert "0.01 minutes" in output


class GreedyService:
    """Pairs anyone, calls them a member of the pool, and sends whatever the test says."""

    def __init__(self):
        self.controls, self.links = asyncio.Queue(), asyncio.Queue()
        self.app = web.Application()
        self.app.router.add_post("/machines/pair", self._pair)
        self.app.router.add_get("/machines/control", self._accept)
        self.app.router.add_get("/machines/link/{call}", self._accept)
        self.finished = asyncio.Event()
        self._calls = 0

    async def _pair(self, _):
        return web.json_response({"token": "token"})

    async def _accept(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        (self.links if request.match_info else self.controls).put_nowait(socket)
        await self.finished.wait()
        request.transport and request.transport.abort()
        return socket

    async def welcome(self, joiner):
        self.control = await arrival(self.controls, joiner)
        hello = await self.control.receive_json()
        await self.control.send_json({"type": "welcome", "name": "pool\x1b[2J"})
        return hello

    async def call(self, **request):
        self._calls += 1
        await self.control.send_json({"type": "call", "id": f"{self._calls:x}", "request": request})

    async def failure(self):
        return (await self.control.receive_json())["failure"]


async def test_a_compromised_service_gets_nothing_more(state, tmp_path, capsys):
    app, service = own_folder(tmp_path / "app"), GreedyService()
    own_folder(tmp_path / "sibling")
    async with serving(service.app) as url:
        async with joining(url, "code", SETTINGS, state, [app]) as joiner:
            assert await service.welcome(joiner) == {"folders": {"app": True}}
            for request in [
                {"type": "open_workspace", "workspace": "work", "copy_of": None, "image": None},
                {"type": "toolchain", "image": "debian"},
                {"type": "seal", "workspace": "a", "name": "b"},
                {"type": "remove", "workspace": "app"},
                {"type": "list_workspaces"},
                {"type": "measure_disk"},
            ]:
                await service.call(**request)
                assert "no member of the pool" in await service.failure()
            for name in ("sibling", "../sibling", "app/..", str(app), ""):
                await service.call(type="open_folder", folder=name)
                assert "no such folder" in await service.failure()
                await service.call(type="run_outside", folder=name, reason="", argv=["true"])
                assert "no such folder" in await service.failure()

            await service.call(type="run_outside", folder="app", reason="", argv=["touch", "ran"])
            link = await service.links.get()
            assert b"cannot be asked" in await link.receive_bytes()
            await link.receive()
            assert (await service.control.receive_json())["result"] == 126
            assert not (app / "ran").exists()

            for _ in range(5):
                await service.call(type="open_folder", folder="app")
            assert "4 sandboxes at once" in await service.failure()
            for abuse in [
                frames.HEADER.pack(frames.RUN, 1, 2**31),
                frames.frame(frames.RUN, 1, b"true") * 2,
                frames.frame(frames.ENVIRONMENT, 0, b"A=b") * 2,
                frames.frame(99, 1),
            ]:
                link = await service.links.get()
                await link.send_bytes(abuse)
                async for _ in link:
                    pass
                assert "broke the sandbox's protocol" in await service.failure()

            for extra in ({"mounts": [str(tmp_path)]}, {"image": "debian"}, {"memory_mb": 10**6}):
                await service.call(type="open_folder", folder="app", **extra)
                assert (await service.control.receive()).type is WSMsgType.CLOSE
                await service.welcome(joiner)
            assert service.links.empty()
            service.finished.set()
        assert "\x1b" not in capsys.readouterr().out

        async with joining(url, None, SETTINGS, state) as joiner:
            with pytest.raises(Refused, match="never joins the pool"):
                await joiner


@pytest.mark.skipif(os.getuid() != 0, reason="only root runs commands as nobody")
async def test_root_is_told_why_its_folder_cannot_be_used(state, tmp_path):
    (tmp_path / "app").mkdir()
    with pytest.raises(Unavailable, match=r"cannot write.*as nobody"):
        async with joined_machine(SETTINGS, state, folders=[tmp_path / "app"]):
            pass
