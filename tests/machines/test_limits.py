import asyncio
import os
import subprocess

import pytest

from engine.workspace.commands import run, script
from integrations.machines import MachineSettings, open_machine
from tests.machines.helpers import Sleepers, python, shell, succeed, until

HOLD = """python3 -c 'import time; held = b"x" * {} * 2**20; time.sleep(900)'"""
FORK_BOMB = "bomb() { bomb | bomb & }; bomb 2>/dev/null"
FILL = "for _ in $(seq 200); do head -c 1M /dev/zero; sleep 0.01; done"
RESERVE = "import mmap; m = mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE); print('reserved')"
MAP = """import mmap, tempfile, time
file = tempfile.TemporaryFile(); file.truncate(140 * 2**20); pages = mmap.mmap(file.fileno(), 0)
print(sum(pages[::4096])); time.sleep(900)"""


async def last_line(sandbox, command):
    status, output = await shell(sandbox, f"printf unfinished; {command}")
    assert status == 137, output
    assert output.splitlines()[-1].startswith("The command was ended: ")
    return output.splitlines()[-1]


async def test_a_command_that_exhausts_something_ends_alone_and_says_why(any_machine):
    async with any_machine(memory_mb=128, processes=40, disk_mb=8) as machine:
        sandbox, other = await asyncio.gather(machine.open("work"), machine.open("other"))
        bystanders = Sleepers()
        await succeed(other, f"head -c 6M /dev/zero >file; for _ in $(seq 30); do {bystanders.command} & done")
        await succeed(sandbox, f"setsid {bystanders.command} &")
        sibling = asyncio.create_task(shell(sandbox, f"{bystanders.command}; true"))
        await until(lambda: bystanders.count() == 32)

        assert await python(sandbox, RESERVE) == "reserved"
        mapper = await succeed(sandbox, f"read < <(exec python3 -c '{MAP}') && echo $!")
        await succeed(sandbox, f"kill {mapper}")
        assert "(memory_mb" in await last_line(sandbox, f"{HOLD.format(200)}; true")
        together = f"{HOLD.format(70)} & {HOLD.format(70)} & wait -n"
        assert "128 MB of memory (memory_mb" in await last_line(sandbox, together)

        assert "40 processes and threads (processes" in await last_line(sandbox, f"{FORK_BOMB}; read -t 900 <> <(:)")
        await shell(sandbox, FORK_BOMB)  # this one is left behind
        await succeed(sandbox, "until set -- /proc/[0-9]*; sleep 0.3; set -- /proc/[0-9]*; [ $# -lt 12 ]; do :; done")

        thirds = "for folder in . ~ /tmp; do head -c 3M /dev/zero >$folder/third; done"
        assert "8 MB to the disk (disk_mb" in await last_line(sandbox, thirds)
        await succeed(sandbox, "echo small >note; rm third ~/third /tmp/third")
        assert "(disk_mb" in await last_line(sandbox, f"exec >deleted; rm deleted; {FILL}; sleep 900")
        await succeed(sandbox, "for _ in 1 2 3; do head -c 6M /dev/zero >fits; done")

        flood = await run(sandbox, script("yes"), seconds=120)
        assert (flood.status, flood.ending) == (None, "was killed after printing over 64 MB")

        assert await succeed(sandbox, "cat note") == "small"
        assert bystanders.count() == 32
        assert not sibling.done()
        sibling.cancel()
        await asyncio.wait([sibling])


@pytest.mark.usefixtures("bubblewrap")
async def test_a_command_is_ended_before_the_hosts_disk_is_full(state):
    state.mkdir()
    if os.getuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400M", "small", state]).returncode:
        pytest.skip("a small file system cannot be mounted")
    try:
        async with open_machine(MachineSettings(kind="bubblewrap"), state) as machine:
            sandbox = await machine.open("work")
            await succeed(sandbox, "fallocate -l 350M most")

            assert "disk is nearly full" in await last_line(sandbox, f"{FILL} >rest")

            assert os.statvfs(state).f_bavail > 0
            await succeed(sandbox, "rm most rest")
    finally:
        subprocess.run(["umount", "--lazy", state], check=True)


@pytest.mark.usefixtures("bubblewrap")
async def test_a_machine_can_limit_the_time_of_one_command(state):
    sleepers = Sleepers()
    async with open_machine(MachineSettings(kind="bubblewrap", command_minutes=0.01), state) as machine:
        sandbox = await machine.open("work")
        for escape in ("", "kill -STOP $PPID;"):
            line = await last_line(sandbox, f"{escape} setsid {sleepers.command} & {sleepers.command}")
            assert "0.01 minutes (command_minutes" in line
        await shell(sandbox, f"setsid {sleepers.command} & kill -KILL $PPID; wait")
        await until(lambda: sleepers.count() == 0)
