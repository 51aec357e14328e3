import asyncio

import pytest

from engine.domain.errors import Unavailable
from tests.machines.helpers import succeed

LISTING = "find . ~ -mindepth 1 -printf '%p %y %m %T@ %l\\n' | sort"


async def test_workspace_and_home_last_but_tmp_does_not(machine):
    sandbox = await machine.open("work")
    await succeed(sandbox, "echo a >file; echo b >~/file; echo c >/tmp/file")
    assert await succeed(sandbox, "cat /tmp/file") == "c"
    await succeed(sandbox, "chmod 0 /workspace")
    await sandbox.close()

    assert await succeed(await machine.open("work"), "cat file ~/file; ls /tmp") == "a\nb"


@pytest.mark.parametrize("original_is_open", [False, True])
async def test_a_copy_is_exact_and_separate(machine, tmp_path, original_is_open):
    (tmp_path / "secret").write_text("canary")
    original = await machine.open("original")
    await succeed(
        original,
        f"mkdir -p src ~/.cache; echo 1 >src/a; chmod 750 src/a; touch -d 2020-01-01 src/a ~/.cache/b; "
        f"ln -s {tmp_path}/secret link; ln -s {tmp_path} ~/folder; mkfifo pipe",
    )
    before = await succeed(original, LISTING)
    if not original_is_open:
        await original.close()

    copy = await machine.open("copy", copy_of="original")

    assert await succeed(copy, LISTING) == before
    await succeed(copy, "test ! -e /original && echo 2 >src/a")
    assert await succeed(await machine.open("original"), "cat src/a") == "1"
    assert await succeed(await machine.open("copy", copy_of="original"), "cat src/a") == "2"


async def test_a_copy_appears_whole_or_not_at_all(machine):
    original = await machine.open("original")
    await succeed(original, "seq 2000 | xargs touch")
    await original.close()
    with pytest.raises(Unavailable, match="no workspace missing"):
        await machine.open("copy", copy_of="missing")
    interrupted = asyncio.create_task(machine.open("copy", copy_of="original"))
    await asyncio.sleep(0)
    interrupted.cancel()
    await asyncio.wait([interrupted])
    assert await machine.workspaces() == ["original"]

    *twins, _ = await asyncio.gather(
        machine.open("copy", copy_of="original"),
        machine.open("copy", copy_of="original"),
        machine.remove("original"),
    )

    assert [await succeed(twin, "ls | wc -l") for twin in twins] == ["2000", "2000"]
    assert await machine.workspaces() == ["copy"]


async def test_remove_deletes_all_of_a_closed_workspace_and_follows_no_link(machine, state, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "kept").touch()
    sandbox = await machine.open("work")
    await succeed(sandbox, f"ln -s {tmp_path}/outside link; mkdir locked; touch locked/doomed; chmod 0 locked")
    with pytest.raises(Unavailable, match="is open"):
        await machine.remove("work")
    await sandbox.close()

    await machine.remove("work")
    await machine.remove("work")

    assert await machine.workspaces() == []
    assert not list(state.rglob("locked"))
    assert (tmp_path / "outside" / "kept").exists()


async def test_a_bad_name_is_refused(machine):
    for name in ("", "..", "a/b", "Upper", "a\n"):
        for call in (machine.open(name), machine.open("work", copy_of=name), machine.remove(name)):
            with pytest.raises(ValueError, match="name"):
                await call
