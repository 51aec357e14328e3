"""What a person's computer does for the service. Every limit is kept here, where the service cannot change it."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

from engine.domain.errors import Refused, Unavailable
from engine.domain.network import NO_NETWORK
from integrations.machines.egress import Egress
from integrations.machines.launcher import NOBODY, Link
from integrations.machines.machine import LocalMachine
from integrations.machines.remote import outside, protocol
from integrations.machines.remote.offered import Busy, Folder
from integrations.machines.remote.racing import race
from integrations.machines.remote.relay import Dial, relay
from integrations.machines.remote.terminal import Terminal, as_script
from integrations.machines.sandbox import SupervisedSandbox
from integrations.machines.settings import MachineSettings
from integrations.machines.supervisor import frames

COMMAND_MINUTES = 30
MOST_AT_ONCE = 4
LONGEST_FRAME = 2**22
NO_CONSENT = 126


class PersonalComputer:
    def __init__(
        self, machine: LocalMachine, settings: MachineSettings, folders: Mapping[str, Folder], terminal: Terminal
    ) -> None:
        self.folders = {name: folder.writable for name, folder in folders.items()}
        self._machine = machine
        self._settings = settings
        self._folders = folders
        self._terminal = terminal
        self._running: Counter[str] = Counter()

    async def try_out(self) -> None:
        for folder in self._folders.values():
            try:
                await self._try(folder)
            except (Unavailable, OSError) as error:
                advice = (
                    f" Started as root, Hushfix runs commands as nobody (uid {NOBODY}). Start it as the folder's owner."
                )
                raise Unavailable(f"{folder.path} cannot be used. {error}{'' if os.getuid() else advice}") from error
            access = "to read and write" if folder.writable else "to read"
            self._terminal.say(f"Offering {folder.path} as {folder.name}, {access}.")
            if (folder.path / ".git").is_file():
                self._terminal.say(f"git may not work in {folder.name}: its .git is a file that points elsewhere.")

    async def serve(self, request: protocol.Request, dial: Dial) -> protocol.Result:
        if not isinstance(request, protocol.OpenFolder | protocol.RunOutside):
            raise Refused("A person's computer offers its folders only, and is no member of the pool.")
        if not (folder := self._folders.get(request.folder)):
            raise Refused(f"This computer offers no such folder, only: {', '.join(self._folders)}.")
        if isinstance(request, protocol.OpenFolder):
            with self._counting("sandboxes"):
                watch = Watch(lambda script: self._terminal.say(f"[{folder.name}] {script}"))
                await relay(self._launch(folder), dial, watch.check)
            return None
        with self._counting("commands outside the sandbox"):
            async with dial() as socket:
                status = await race(self._run_outside(folder, request, socket.send_bytes), until_cut(socket))
                await socket.close()  # waits until the service has all the output
                return status

    async def _try(self, folder: Folder) -> None:
        # Busy if this process is about to replace an older one, which has tried the folder.
        with suppress(Busy):
            async with folder.mounts(self._terminal.say) as mounts:
                sandbox = SupervisedSandbox(self._machine.attach_folder(mounts), Egress(self._settings), NO_NETWORK)
                await sandbox.started()
                try:
                    if await sandbox.exec(["test", "-w" if folder.writable else "-r", "."], lambda _: None):
                        raise Unavailable(f"A sandbox cannot {'write to' if folder.writable else 'read'} it.")
                finally:
                    await sandbox.close()

    @asynccontextmanager
    async def _launch(self, folder: Folder) -> AsyncIterator[Link]:
        async with folder.mounts(self._terminal.say) as mounts, self._machine.attach_folder(mounts) as link:
            yield link

    async def _run_outside(self, folder: Folder, request: protocol.RunOutside, write: outside.Write) -> int:
        try:
            await self._terminal.require_yes(outside.question(folder.path, request.reason, request.argv))
            folder.require_in_place()
        except Refused as refusal:
            self._terminal.say(f"Not run outside the sandbox. {refusal}")
            await write(f"Not run. {refusal}\n".encode())
            return NO_CONSENT
        self._terminal.say(f"[{folder.name}, outside the sandbox] {as_script(request.argv)}")
        return await outside.run(request.argv, folder.path, write, self._settings.command_minutes or COMMAND_MINUTES)

    @contextmanager
    def _counting(self, what: str) -> Iterator[None]:
        if self._running[what] >= MOST_AT_ONCE:
            raise Unavailable(f"This computer allows {MOST_AT_ONCE} {what} at once.")
        self._running[what] += 1
        try:
            yield
        finally:
            self._running[what] -= 1


async def until_cut(socket: protocol.Socket) -> int:
    """The service sends nothing here, but reading is what answers its heartbeats."""
    await socket.receive()
    raise Unavailable("its connection ended")


class Watch:
    """Reads what the service sends to a supervisor, to show each command and to stop what an honest one never sends."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._buffer = bytearray()
        self._last_command = 0
        self._has_environment = False

    def check(self, data: bytes) -> None:
        self._buffer += data
        try:
            for kind, number, payload in frames.take_frames(self._buffer, LONGEST_FRAME):
                self._take(kind, number, payload)
        except ValueError as error:
            raise Refused(f"The service broke the sandbox's protocol: {error}.") from error

    def _take(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.RUN and number % 2 and number > self._last_command:
            self._last_command = number
            self._show(as_script(payload.decode(errors="backslashreplace").split("\0")))
        elif kind == frames.ENVIRONMENT and not self._has_environment:
            self._has_environment = True
        elif kind not in (frames.DATA, frames.ACK, frames.END, frames.ABORT):
            raise ValueError("a frame is out of place")
