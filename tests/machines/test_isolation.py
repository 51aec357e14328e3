import asyncio
import shutil
from pathlib import Path

import pytest

from integrations.machines import MachineSettings, open_machine
from tests.machines.helpers import python, shell, succeed


async def test_a_sandbox_sees_nothing_of_the_host(settings, state, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "canary-19")
    async with open_machine(settings(), state) as machine:
        (state / "hushfix.db").write_text("canary-19")
        await succeed(await machine.open("other"), "touch private ~/private /tmp/private /dev/shm/private")
        sandbox = await machine.open("work")

        _, seen = await shell(sandbox, "env; cat /proc/*/environ /proc/*/cmdline; git config --list")
        assert "HOME=/home/worker" in seen
        assert "canary-19" not in seen
        for path in (state, Path(__file__)):
            assert (await shell(sandbox, f"test -e {path}"))[0] == 1
        assert await succeed(sandbox, "find . ~ /tmp /dev/shm -mindepth 1") == ""


async def test_commands_have_no_privilege(sandbox):
    status = await succeed(sandbox, "cat /proc/self/status")
    for line in ("CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1"):
        assert line in status
    assert await succeed(sandbox, "whoami") == "worker"
    assert await succeed(sandbox, "id -u") != "0"
    assert await succeed(sandbox, "ls /proc/self/fd | xargs") == "0 1 2 3"
    for script in ("touch /usr/x", "touch /etc/x", "touch /run/hushfix/x", "ls /proc/1/fd"):
        assert (await shell(sandbox, script))[0] != 0


async def test_memory_is_limited_in_all_but_address_space_is_not(settings, state):
    async with open_machine(settings(memory_mb=128), state) as machine:
        sandbox = await machine.open("work")
        reserve = "import mmap; m = mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE); print('reserved')"
        assert await python(sandbox, reserve) == "reserved"

        hold = """exec python3 -c 'import time; held = b"x" * 80 * 2**20; time.sleep(900)'"""
        pair = [asyncio.create_task(shell(sandbox, hold)) for _ in range(2)]
        killed, _ = await asyncio.wait(pair, return_when=asyncio.FIRST_COMPLETED)

        assert killed.pop().result()[0] == 137
        assert await succeed(sandbox, "echo alive") == "alive"
        for task in pair:
            task.cancel()
        await asyncio.wait(pair)


COUNT_PROCESSES = """
import subprocess
started = []
try:
    while len(started) < 100:
        started.append(subprocess.Popen(["sleep", "900"]))
except BlockingIOError:
    pass
print(len(started))
"""


async def test_each_sandbox_has_its_own_limit_on_processes(settings, state):
    async with open_machine(settings(processes=40), state) as machine:
        for name in ("first", "second"):
            assert 30 < int(await python(await machine.open(name), COUNT_PROCESSES)) < 40


@pytest.mark.usefixtures("bubblewrap")
async def test_a_toolchain_is_on_the_path_and_hides_a_state_folder_inside_it(tmp_path):
    tools = tmp_path / "tools"
    (tools / "bin").mkdir(parents=True)
    shutil.copy("/bin/echo", tools / "bin" / "greet")
    (tools / "state").mkdir()
    (tools / "state" / "hushfix.db").touch()
    async with open_machine(MachineSettings(kind="bubblewrap"), tools / "state") as machine:
        plain = await machine.toolchain()
    async with open_machine(MachineSettings(kind="bubblewrap", toolchain=[tools]), tools / "state") as machine:
        sandbox = await machine.open("work")
        assert await succeed(sandbox, "greet hello") == "hello"
        assert await succeed(sandbox, f"ls -A {tools}/state") == ""
        assert "Read-only" in (await shell(sandbox, f"touch {tools}/x"))[1]
        assert await machine.toolchain() != plain
