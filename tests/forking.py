"""Starts `hushfix` without paying for its imports each time, as a fork of a server that has made them.

A fork has the command line and the /proc/<pid>/environ of the server. So a test that looks for the service's secrets
from inside a sandbox keeps the plain `spawn_hushfix`.
"""

import asyncio
import atexit
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from bot.demo.world import LONGEST_LINE, inherited_environment, spawn_hushfix

_READ_AT_IMPORT = re.compile(r"PYTHON\w+|LANG|LC_\w+|SSL_CERT_\w+|TMPDIR|TZ")


class Fork:
    """What the tests use of `asyncio.subprocess.Process`."""

    def __init__(self, pid, stdout, news):
        self.pid, self.stdout, self.returncode = pid, stdout, None
        self._ended = asyncio.create_task(self._read_status(news))

    async def _read_status(self, news):
        self.returncode = int(await news.read())

    async def wait(self):
        await asyncio.shield(self._ended)
        return self.returncode

    async def communicate(self):
        output = await self.stdout.read()
        await self.wait()
        return output, None

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError
        with suppress(ProcessLookupError):  # its status is on the way
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _server():
    """One for each pytest process, with which it ends."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        server = subprocess.Popen(command, env=inherited_environment(), stdin=theirs)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


async def _pipe(stack):
    ours, theirs = os.pipe()
    stack.callback(os.close, theirs)
    reader = asyncio.StreamReader(LONGEST_LINE)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(ours))
    return reader, theirs


async def fork_hushfix(arguments, folder, environment, stdin):
    differences = environment.items() ^ inherited_environment().items()
    if any(_READ_AT_IMPORT.fullmatch(name) for name, _ in differences):
        return await spawn_hushfix(arguments, folder, environment, stdin)
    with ExitStack() as stack:
        if stdin == subprocess.DEVNULL:
            stdin = stack.enter_context(Path(os.devnull).open()).fileno()
        (stdout, their_stdout), (news, their_news) = await _pipe(stack), await _pipe(stack)
        request = json.dumps([arguments, str(folder), environment]).encode()
        socket.send_fds(_server(), [request], [stdin, their_stdout, their_news])
    pid = await news.readline()
    assert pid, "The fork server has ended. The first test that used it shows why."
    return Fork(int(pid), stdout, news)
