import asyncio
import os

import pytest

from engine.domain.errors import Unavailable
from engine.domain.machine import Disk
from integrations.machines import MachineSettings, open_machine
from tests.machines.helpers import succeed, until
from tests.machines.joined import own_folder

LARGE = 4 * 2**20
REPOSITORY = f"""set -e
mkdir -p src ~/.cache; echo 1 >src/a; chmod 750 src/a; ln -s src link; mkfifo ~/pipe
touch ~/.cache/b; head -c {LARGE} /dev/urandom >~/large
touch -h -d 2020-01-01 src/a link ~/.cache/b
git init -q --template=; mkdir .git/info; echo '* filter=note' >.git/info/attributes
git config core.checkStat minimal; git config core.trustctime false; git config filter.note.clean 'tee /tmp/read'
git add .; git commit -qm one
"""
LISTING = "find . ~ -mindepth 1 -printf '%p %y %m %T@ %l\\n' | sort"


async def test_workspace_and_home_last_but_tmp_does_not(machine):
    sandbox = await machine.open("work")
    await succeed(sandbox, "echo a >file; echo b >~/file; echo c >/tmp/file")
    assert await succeed(sandbox, "cat /tmp/file") == "c"
    await succeed(sandbox, "chmod 0 /workspace")
    await sandbox.close()

    assert await succeed(await machine.open("work"), "cat file ~/file; ls /tmp") == "a\nb"


async def make(machine, name, script, copy_of=None):
    """Seals what `script` leaves, and returns its output."""
    draft = await machine.open("draft", copy_of=copy_of)
    output = await succeed(draft, script)
    await draft.close()
    await machine.seal("draft", name)
    return output


@pytest.mark.parametrize("overlay", [True, False], ids=["overlay", "plain"])
async def test_a_copy_is_exact_and_outlives_its_original(settings, tmp_path, overlay):
    state = tmp_path / "odd: name"
    is_overlay = overlay and os.getuid() == 0
    async with open_machine(settings(overlay=overlay), state) as machine:
        before = await make(machine, "original", REPOSITORY + LISTING)
        copy = await machine.open("copy", copy_of="original")

        assert await succeed(copy, LISTING) == before
        assert await succeed(copy, "git status --short; ls /tmp") == ""  # the filter would note a file that git read
        await succeed(copy, 'git mv src lib; python3 -c \'import os; os.rename(".git", "git")\'; rm ~/.cache/b')
        assert (await machine.disk()).used // LARGE == (1 if is_overlay else 3)
        await copy.close()
        await machine.remove("original")
        assert await machine.workspaces() == ["copy"]

    async with open_machine(settings(overlay=not overlay, budget_gb=3), state) as machine:
        copy = await machine.open("copy", copy_of="original")
        assert await succeed(copy, "cat lib/a; ls ~/.cache; ls") == "1\ngit\nlib\nlink"
        assert (await machine.disk()).used // LARGE == 1
        with pytest.raises(Unavailable, match="is open"):
            await machine.remove("copy")
        await copy.close()
        for _ in range(2):
            await machine.remove("copy")

        assert await machine.disk() == Disk(used=0, budget=3 * 2**30)
        await until(lambda: not any("large" in files for _, _, files in os.walk(state)))


@pytest.mark.usefixtures("bubblewrap")
async def test_a_plain_copy_appears_whole_or_not_at_all(state):
    async with open_machine(MachineSettings(kind="bubblewrap", overlay=False), state) as machine:
        await make(machine, "original", "seq 500 | xargs touch")
        with pytest.raises(Unavailable, match="no workspace missing"):
            await machine.open("copy", copy_of="missing")
        interrupted = asyncio.create_task(machine.open("copy", copy_of="original"))
        await asyncio.sleep(0)
        interrupted.cancel()
        await asyncio.wait([interrupted])
        assert await machine.workspaces() == ["original"]

        copy, _ = await asyncio.gather(machine.open("copy", copy_of="original"), machine.remove("original"))

        assert await succeed(copy, "ls | wc -l") == "500"
        assert await machine.workspaces() == ["copy"]


@pytest.mark.usefixtures("bubblewrap")
async def test_workspaces_of_the_first_layout_open_and_copies_can_be_sealed_without_end(state):
    for name in ("ticket", "setup-0"):
        for part in ("workspace", "home"):
            folder = state / "machine" / "workspaces" / name / part
            folder.mkdir(parents=True)
            (folder / "0").write_text(part)
            own_folder(folder)
    async with open_machine(MachineSettings(kind="bubblewrap"), state) as machine:
        ticket = await machine.open("ticket")
        assert await succeed(ticket, "cat 0 ~/0") == "workspacehome"
        for refused in (machine.seal("ticket", "sealed"), machine.open("copy", copy_of="ticket")):
            with pytest.raises(Unavailable, match="is open"):
                await refused
        second = asyncio.create_task(machine.open("ticket"))
        await succeed(ticket, "sleep 0.1")
        assert not second.done()
        await ticket.close()
        await (await second).close()
        with pytest.raises(Unavailable, match="taken"):
            await machine.seal("ticket", "setup-0")

        for number in range(10):
            await make(machine, f"setup-{number + 1}", f"mv {number} {number + 1}", copy_of=f"setup-{number}")
            await machine.remove(f"setup-{number}")

        assert await succeed(await machine.open("copy", copy_of="setup-10"), "ls; cat 10 ~/0") == "10\nworkspacehome"
        assert len(list((state / "machine" / "layers").iterdir())) <= 3


@pytest.mark.parametrize("settings", ["bubblewrap"], indirect=True)
async def test_a_bad_name_is_refused(machine):
    for name in ("", "..", "a/b", "Upper", "a\n"):
        for call in (machine.open(name), machine.open("work", copy_of=name), machine.remove(name)):
            with pytest.raises(ValueError, match="name"):
                await call


@pytest.mark.usefixtures("bubblewrap")
async def test_after_a_power_cut_no_workspace_is_trusted(state):
    settings, running = MachineSettings(kind="bubblewrap"), state / "machine" / "running" / "killed"
    async with open_machine(settings, state) as machine:
        await make(machine, "original", "touch file")
        (this_boot,) = (mark.read_text() for mark in running.parent.iterdir())

    for boot, left in ((this_boot, ["original"]), ("an earlier boot", [])):
        running.write_text(boot)
        async with open_machine(settings, state) as machine:
            assert await machine.workspaces() == left


@pytest.mark.usefixtures("bubblewrap")
async def test_without_overlays_a_spare_copy_is_ready_but_is_the_first_to_go_over_the_budget(state):
    settings = MachineSettings(kind="bubblewrap", overlay=False, budget_gb=2.5 * LARGE / 2**30)
    async with open_machine(settings, state) as machine:
        await make(machine, "original", f"head -c {LARGE} /dev/urandom >large")
        await until(lambda: any(state.glob("machine/spares/*/workspace/large")))
        inode = next(state.glob("machine/spares/*/workspace/large")).stat().st_ino
        assert (await machine.disk()).used // LARGE == 2

        assert await succeed(await machine.open("copy", copy_of="original"), "stat -c %i large") == str(inode)
        assert (await machine.disk()).used // LARGE == 2 and not any(state.glob("machine/spares/*"))
