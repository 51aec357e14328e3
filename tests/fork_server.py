"""Imports Hushfix once, and runs it in a fork for each request on standard input. See tests/forking.py."""

import gc
import importlib
import json
import os
import runpy
import socket
import sys
from contextlib import suppress

# With those that are imported only when first used.
PRELOADED = [
    *("bot.cli.main", "bot.logs", "bot.app"),
    *("aiosqlite", "asyncpg", "alembic.command", "alembic.config", "httpcore2"),
]


def serve():
    """Returns only in a fork, which by then has the request's arguments, folder, environment and files."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            message, descriptors, _, _ = socket.recv_fds(requests, 2**20, 3)
            reap()
            if not message:
                sys.exit()
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    stdin, output, news = descriptors
    if pid := os.fork():
        os.close(stdin)
        os.close(output)
        report_on(pid, news)
    for descriptor, standard in ((stdin, 0), (output, 1), (output, 2)):
        os.dup2(descriptor, standard)
    for descriptor in descriptors:
        os.close(descriptor)
    sys.argv[1:], folder, environment = json.loads(message)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)


def reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def report_on(pid, news):
    with suppress(BrokenPipeError):
        os.write(news, b"%d\n" % pid)
        os.write(news, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    serve()
    runpy.run_module("bot", run_name="__main__")
