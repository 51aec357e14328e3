"""A private PostgreSQL server on loopback, and an empty database of each kind."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


class Postgres:
    def __init__(self, programs, folder, fsync):
        self._programs = programs
        self._folder = folder
        self._fsync = fsync
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self._run("initdb", "--no-sync", "--auth=trust", "--username=hushfix", "--encoding=UTF8", "--locale=C", "data")

    def _run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "postgres" if os.getuid() == 0 else None
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync={self._fsync}"
        self._run("pg_ctl", "--pgdata=data", "--log=log", f"--options={options}", "--wait", "start")

    def stop(self):
        self._run("pg_ctl", "--pgdata=data", "--mode=fast", "--wait", "stop")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self._port}", "--username=hushfix", name)
        return f"postgresql://hushfix@127.0.0.1:{self._port}/{name}"


INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))


@contextmanager
def running_postgres(fsync=True):
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if os.getuid() == 0:
            shutil.chown(folder, "postgres")
        server = Postgres(Path(INITDB).parent, folder, fsync)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    if not INITDB:
        pytest.skip("PostgreSQL is not installed")
    with running_postgres(fsync=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres").new_database()
