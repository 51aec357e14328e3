import asyncio
import os
import shutil
from pathlib import Path

import pytest

from engine.domain.errors import Unavailable
from engine.domain.machine import WORKSPACE
from engine.domain.network import NO_NETWORK
from integrations.machines import MachineSettings, open_machine
from integrations.machines.egress import Egress
from integrations.machines.launcher import Mount
from integrations.machines.sandbox import SupervisedSandbox
from tests.machines.helpers import python, shell, succeed
from tests.machines.joined import own_folder

NO_WAY_IN = ("touch /usr/x", "touch /etc/x", "touch /run/hushfix/x", "ls /proc/1/fd")
PLANT_LINKS = """
ln -s {outside} folder; ln -s {outside}/secret file; ln -s {outside} ~/folder; ln -s {outside} /tmp/folder
ln -s {outside} base; ln -s {outside} work; mkdir real locked; touch real/secret; ln -s {outside} locked/folder
"""
# What an overlay reads as its own notes: a whiteout, and attributes that send it elsewhere.
FORGE_OVERLAY_NOTES = """
import contextlib, os, stat
os.mkdir("forged")
with contextlib.suppress(OSError):
    os.mknod("forged/secret", stat.S_IFCHR)
for space in ("trusted", "user"):
    with contextlib.suppress(OSError):
        os.setxattr("forged", space + ".overlay.redirect", b"/folder")
"""


def described(folder):
    """Any write, chown or chmod changes a ctime, and any read an atime that is older than the mtime."""
    return [(file.st_ctime_ns, file.st_atime_ns) for file in map(os.stat, (folder, folder / "secret"))]


async def test_a_sandbox_reaches_nothing_of_the_host_and_has_no_privilege(any_machine, state, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GITHUB_TOKEN", "canary-19")
    visits = []
    server = await asyncio.start_server(lambda _, writer: visits.append(writer.close()), "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    async with server, any_machine() as machine:
        (state / "hushfix.db").write_text("canary-19")
        await succeed(await machine.open("other"), "touch private ~/private /tmp/private /dev/shm/private")
        sandbox = await machine.open("work")

        _, seen = await shell(sandbox, "env; cat /proc/*/environ /proc/*/cmdline; git config --list")
        assert "HOME=/home/worker" in seen
        assert "canary-19" not in seen
        for path in (state, home, Path(__file__)):
            assert (await shell(sandbox, f"test -e {path}"))[0] == 1
        assert await succeed(sandbox, "find . ~ /tmp /dev/shm -mindepth 1") == ""

        assert "refused" in (await shell(sandbox, f": </dev/tcp/127.0.0.1/{port}"))[1]
        by_proxy = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; cat >&3; head -1 <&3"
        request = f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n"
        assert " 403 " in await succeed(sandbox, by_proxy, request.encode())
        assert not visits

        status = await succeed(sandbox, "cat /proc/self/status")
        for line in ("CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "NoNewPrivs:\t1"):
            assert line in status
        assert await succeed(sandbox, "whoami") == "worker"
        assert await succeed(sandbox, "id -u") != "0"
        assert await succeed(sandbox, "ls /proc/self/fd | xargs") == "0 1 2 3"
        for script in NO_WAY_IN:
            assert (await shell(sandbox, script))[0] != 0


@pytest.mark.parametrize(
    ("any_machine", "overlay"),
    [("bubblewrap", True), ("bubblewrap", False), ("docker", True), ("joined", True)],
    indirect=["any_machine"],
)
async def test_no_link_leads_the_host_outside_and_no_copy_changes_its_original(any_machine, state, tmp_path, overlay):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("canary" * 2**20)
    for path in (outside, outside / "secret"):
        os.utime(path, (0, 1))
    before = described(outside)
    async with any_machine(overlay=overlay) as machine:
        original = await machine.open("draft")
        await succeed(original, PLANT_LINKS.format(outside=outside))
        await python(original, FORGE_OVERLAY_NOTES)
        await original.close()
        await machine.seal("draft", "original")

        copy = await machine.open("copy", copy_of="original")
        _, seen = await shell(copy, "cat file folder/secret ~/folder/secret forged/*; echo x >file; echo x >folder/new")
        assert "canary" not in seen
        await succeed(copy, f"mv real moved; ln -s {outside} real; rm folder; mkdir folder; touch folder/secret")
        await succeed(copy, f"echo changed >moved/secret; ln -s {outside} /tmp/folder; chmod 0 locked ~ .")
        assert (await machine.disk()).used < 2**20
        await copy.close()
        await (await machine.open("copy")).close()

        second = await machine.open("second", copy_of="original")
        assert await succeed(second, "cat real/secret; readlink folder; ls locked") == f"{outside}\nfolder"
        await second.close()
        with pytest.raises(Unavailable, match="sealed"):
            await machine.open("original")
        for name in await machine.workspaces():
            await machine.remove(name)
    assert not list(state.rglob("locked"))
    assert described(outside) == before


async def test_a_persons_folder_is_used_as_it_is(settings, state, tmp_path):
    folder = own_folder(tmp_path / "project")
    (folder / ".git").mkdir()
    (folder / "large").write_bytes(bytes(3 * 2**20))
    (folder / "link").symlink_to(tmp_path)
    own_folder(folder).chmod(0o750)
    mounts = [Mount(folder, WORKSPACE, writable=True), Mount(folder / ".git", f"{WORKSPACE}/.git")]
    async with open_machine(settings(disk_mb=2), state) as machine:
        sandbox = SupervisedSandbox(machine.attach_folder(mounts), Egress(settings()), NO_NETWORK)
        await sandbox.started()
        await succeed(sandbox, "for _ in 1 2 3; do head -c 1M /dev/zero >new; done; touch ~/litter; ! touch .git/x")
        assert "not permitted" in (await shell(sandbox, "unshare --user true"))[1]
        with pytest.raises(Unavailable, match="symbolic link"):
            async with machine.attach_folder([mounts[0], Mount(folder / "link", f"{WORKSPACE}/link")]):
                pass
    with pytest.raises(Unavailable):
        await shell(sandbox, "true")
    await sandbox.close()
    assert (folder / "new").exists()
    assert folder.stat().st_mode & 0o777 == 0o750
    assert not list(state.rglob("litter"))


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
