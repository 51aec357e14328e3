"""Real joiners, in this process or as the command, and a Hub on loopback for them to join."""

import asyncio
import os
import pty
import secrets
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from engine.domain.errors import Refused
from engine.domain.machine import Member
from integrations.machines import MachineSettings
from integrations.machines.egress import Egress
from integrations.machines.remote.dialer import service_url
from integrations.machines.remote.hub import Hub
from integrations.machines.remote.joiner import join
from integrations.machines.remote.offered import offer
from integrations.machines.remote.racing import race
from integrations.machines.remote.terminal import Terminal
from tests.machines.helpers import until

ROOT = Path(__file__).parents[2]


class Service:
    """A Roster in memory, behind a real Hub."""

    def __init__(self):
        self.url = None
        self.codes, self.members, self.revocations = {}, {}, {}
        self.lent = {}
        self.arrivals = asyncio.Queue()

    def invite(self, name="box", owner=None):
        code = secrets.token_hex(8)
        self.codes[code] = Member(len(self.revocations), name, owner)
        self.revocations[name] = asyncio.Event()
        return code

    async def pair(self, code, is_personal, old_token):
        if code not in self.codes:
            raise Refused("That code is unknown or used.")
        token = secrets.token_hex(16)
        self.members[token] = self.codes.pop(code)
        return token

    async def identify(self, token):
        if token not in self.members or self.revocations[self.members[token].name].is_set():
            raise Refused("That token is unknown or revoked.")
        return self.members[token]

    async def lend_machine(self, member, machine):
        assert member.name not in self.lent
        self.lent[member.name] = machine
        self.arrivals.put_nowait(machine)
        try:
            await self.revocations[member.name].wait()
            raise Refused("This Machine was revoked.")
        finally:
            await asyncio.sleep(0)
            del self.lent[member.name]

    lend_computer = lend_machine

    @asynccontextmanager
    async def listening(self, egress=None, tls=None):
        """Entered again, it is back at the same address."""
        hub, app = Hub(self, egress or Egress(MachineSettings())), web.Application()
        hub.add_routes(app)
        async with serving(app, self.url.port if self.url else 0, tls) as self.url:
            try:
                yield self
            finally:
                await hub.close()


@asynccontextmanager
async def serving(app, port=0, tls=None):
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        yield service_url(f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}")
    finally:
        await runner.cleanup()


@asynccontextmanager
async def joining(url, code, settings, state, folders=(), read_only=(), terminal=None):
    """Yields the task of a joiner in this process."""
    offered = offer(folders, read_only, state, None, settings.toolchain)
    task = asyncio.create_task(join(url, code, offered, settings, state, terminal or Terminal(None, sys.stdout)))
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def arrival(arrivals, joiner):
    """What the service is lent next. Raises what the joiner raises, if that ends first."""

    async def failure():
        await asyncio.shield(joiner)

    return await race(arrivals.get(), failure())


@asynccontextmanager
async def joined_machine(settings, state, egress=None, **personal):
    """A `Machine` that is a real joiner behind a real Hub. With `folders` or `read_only`, a `Computer`."""
    async with Service().listening(egress or Egress(settings)) as service:
        code = service.invite(owner="U1" if personal else None)
        async with joining(service.url, code, settings, state, **personal) as joiner:
            yield await arrival(service.arrivals, joiner)


def own_folder(path):
    """Makes `path` a folder that the sandbox's user may write to, with all that is in it."""
    path.mkdir(parents=True, exist_ok=True)
    if not os.getuid():
        for part in (path, *path.rglob("*")):
            os.lchown(part, 65534, 65534)
    return path


class Screen:
    """The person's side of a terminal, or of a pipe."""

    def __init__(self, descriptor):
        self._descriptor, self._shown, self._read_to = descriptor, bytearray(), 0
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._descriptor, 2**16):
                self._shown += data

    @property
    def output(self):
        self._read()
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    async def shows(self, text):
        """Waits for `text`, after whatever was last waited for."""
        try:
            await until(lambda: text in self.output[self._read_to :])
        except TimeoutError:
            raise AssertionError(f"{text!r} never came:\n{self.output}") from None
        self._read_to = self.output.index(text, self._read_to) + len(text)

    def type(self, text):
        os.write(self._descriptor, text.encode())

    def close(self):
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)


class JoinCommand(Screen):
    """The real `hushfix machine join`, with bubblewrap. `home` is its user's home, and so holds its state."""

    def __init__(self, url, home, on_terminal, environment):
        ours, self._theirs = pty.openpty() if on_terminal else os.pipe()
        super().__init__(ours)
        self.url, self.home, self.process = url, home, None
        self._stdin = self._theirs if on_terminal else asyncio.subprocess.DEVNULL
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(ROOT), **environment}

    async def start(self, *options):
        self.home.mkdir(exist_ok=True)
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "machine", "join", str(self.url), "--sandbox", "bubblewrap"),
            *map(str, options),
            cwd=self.home,
            env=self._environment,
            stdin=self._stdin,
            stdout=self._theirs,
            stderr=self._theirs,
            start_new_session=True,
        )

    async def connect(self, *options):
        await self.start(*options)

        async def failure():
            await self.process.wait()
            raise AssertionError(f"The joiner ended:\n{self.output}")

        await race(self.shows("Connected to"), failure())

    async def answer(self, text):
        await self.shows("Type yes")
        self.type(f"{text}\n")

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    def close(self):
        super().close()
        os.close(self._theirs)


@asynccontextmanager
async def join_command(url, home, *, on_terminal=False, **environment):
    """Not yet started: `await command.connect("--code", code, "--folder", path)`."""
    async with AsyncExitStack() as stack:
        command = JoinCommand(url, home, on_terminal, environment)
        stack.callback(command.close)
        stack.push_async_callback(command.kill)
        yield command
