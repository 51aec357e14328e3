import asyncio
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from engine.domain.errors import Unavailable
from integrations.machines import MachineSettings, open_machine
from integrations.machines.volumes import RUN_LABEL, STATE_LABEL
from tests.machines.helpers import Sleepers, shell, succeed, until

SERVICE = """
import asyncio, os, sys
from pathlib import Path
import integrations.machines.containers
from integrations.machines import MachineSettings, open_machine

async def main(settings, state, script, user):
    if user:
        os.setgroups([]); os.setgid(int(user)); os.setuid(int(user))
    async with open_machine(MachineSettings.model_validate_json(settings), Path(state)) as machine:
        draft = await machine.open("draft")
        await draft.exec(["bash", "-c", "mkdir old; touch old/file old/other"], print)
        await draft.close()
        await machine.seal("draft", "original")
        sandbox = await machine.open("work", copy_of="original")
        status = await sandbox.exec(["bash", "-ec", script], print)
        await sandbox.close()
        await machine.remove("work")
    return status

sys.exit(asyncio.run(main(*sys.argv[1:])))
"""


async def start_service(settings, state, script, user="", **options):
    arguments = (settings.model_dump_json(), state, script, user)
    root = Path(__file__).parents[2]
    return await asyncio.create_subprocess_exec(sys.executable, "-c", SERVICE, *arguments, cwd=root, **options)


async def test_leaving_closes_every_sandbox_and_keeps_the_workspaces(settings, state):
    sleepers = Sleepers()
    async with open_machine(settings(), state) as first:
        await succeed(await first.open("work"), f"echo kept >file; {sleepers.command} &")
        await until(sleepers.count)
    assert sleepers.count() == 0
    with pytest.raises(Unavailable, match="closed"):
        await first.open("work")

    async with open_machine(settings(), state) as second:
        assert await succeed(await second.open("work"), "cat file") == "kept"
        assert await second.toolchain() == await first.toolchain()


async def test_sandboxes_die_with_a_killed_service_and_the_next_one_tidies_up(settings, state):
    sleepers = Sleepers()
    script = f"touch /tmp/litter; mv old new; setsid {sleepers.command} & {sleepers.command}"
    service = await start_service(settings(), state, script)
    try:
        await until(lambda: sleepers.count() == 2)
    finally:
        service.kill()
        await service.wait()

    await until(lambda: sleepers.count() == 0)
    async with open_machine(settings(), state) as machine:
        assert not list(state.rglob("litter"))
        assert str(state) not in Path("/proc/mounts").read_text()
        assert await succeed(await machine.open("work"), "ls . new | xargs") == ".: new new: file other"


async def test_a_second_process_on_the_same_state_disturbs_no_live_sandbox(settings, state, sandbox):
    await succeed(sandbox, "echo kept >/tmp/file")
    async with open_machine(settings(), state):
        pass
    assert await succeed(sandbox, "cat /tmp/file") == "kept"


async def test_a_sandbox_killed_from_outside_is_unavailable_and_can_be_opened_again(machine, sandbox):
    sleepers = Sleepers()
    running = asyncio.create_task(shell(sandbox, sleepers.command))
    await until(sleepers.count)

    os.kill(parent(parent(sleepers.pids()[0])), signal.SIGKILL)

    with pytest.raises(Unavailable, match="gone"):
        await running
    await sandbox.close()
    assert await succeed(await machine.open("work"), "echo again") == "again"


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


async def test_a_cancelled_open_leaves_no_sandbox(machine):
    for delay in (0, 0.005, 0.05):
        opening = asyncio.create_task(machine.open("work"))
        await asyncio.sleep(delay)
        if opening.cancel():
            await asyncio.wait([opening])
        else:
            await opening.result().close()
        await machine.remove("work")
    assert await machine.workspaces() == []


async def test_a_service_that_is_not_root_works_and_can_remove_its_files(settings):
    if os.getuid():
        pytest.skip("only root can start a service as another user")
    user = 54321
    if engine := settings().docker_host:
        os.chown(engine.removeprefix("unix://"), user, -1)
    script = (
        f"test $(id -u) = {user}; git init -q; git commit -qm one --allow-empty; "
        'python3 -c \'import os; os.rename("old", "new")\'; rm new/file; '
        "mkdir -p locked/inner /tmp/locked/inner; chmod 0 locked /tmp/locked"
    )
    with tempfile.TemporaryDirectory(dir="/tmp") as state:
        os.chown(state, user, user)
        service = await start_service(settings(), state, script, str(user), env={"PATH": "/usr/bin:/bin"})
        assert await service.wait() == 0
        assert not list(Path(state).rglob("locked"))
        assert {path.lstat().st_uid for path in Path(state).rglob("*")} == {user}


async def test_only_this_state_folders_dead_containers_are_cleared(podman, state, tmp_path):
    for name, owner in (("left-over", state), ("foreign", tmp_path / "other")):
        labels = [f"--label={STATE_LABEL}={owner}/machine/runs", f"--label={RUN_LABEL}=dead"]
        podman.run("create", "--network=none", f"--name={name}", *labels, podman.image, "true")

    async with open_machine(MachineSettings(docker_host=podman.host, image=podman.image), state) as machine:
        assert machine.kind == "docker"

    names = podman.run("ps", "--all", "--format={{.Names}}").split()
    podman.run("rm", "foreign")
    assert "left-over" not in names


async def test_an_image_without_python_is_reported(podman, state, tmp_path):
    podman.run("import", "-", "localhost/empty:1", input="\0" * 1024)
    with pytest.raises(Unavailable, match="image needs bash, git and python3"):
        async with open_machine(MachineSettings(docker_host=podman.host, image="localhost/empty:1"), state):
            pass


@pytest.mark.usefixtures("bubblewrap")
async def test_with_no_engine_auto_takes_bubblewrap_and_docker_fails(state, tmp_path):
    nowhere = f"unix://{tmp_path}/none.sock"
    async with open_machine(MachineSettings(docker_host=nowhere), state) as machine:
        assert machine.kind == "bubblewrap"
    with pytest.raises(Unavailable, match="No container engine answers"):
        async with open_machine(MachineSettings(kind="docker", docker_host=nowhere), state):
            pass


async def test_with_no_working_sandbox_it_says_how_to_get_one(state, tmp_path, monkeypatch):
    settings = MachineSettings(docker_host=f"unix://{tmp_path}/none.sock")
    (tmp_path / "bin").mkdir()
    for tool in ("sh", "rm"):
        (tmp_path / "bin" / tool).symlink_to(f"/bin/{tool}")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(Unavailable, match="apt install bubblewrap"):
        async with open_machine(settings, state):
            pass

    blocked = tmp_path / "bin" / "bwrap"
    blocked.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    blocked.chmod(0o755)
    with pytest.raises(Unavailable, match=r"uid map: Permission denied.*bwrap-userns-restrict"):
        async with open_machine(settings, state):
            pass
