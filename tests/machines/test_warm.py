"""Warm workspaces, their clean-up, and what a repository only points to."""

import signal

from integrations.standins.model import call
from tests.machines.scenes import results
from tests.scenarios.team import ADD_TEST, ADMIN, FIX, SHOP, SUBMIT, Pause, answer, bash

WARM = "Workspace is warm"


async def test_setup_runs_before_anyone_asks_and_again_when_its_inputs_change_and_a_failure_is_shown(team):
    team.world.config["machines"] = {"refresh_seconds": 0.2}
    setup = "cp schema/* built; grep -q broken built && { echo no compiler; exit 3; }; true"
    await team.add_repo("acme/shop", SHOP | {"schema/a": "one\n"}, setup=setup, setup_inputs=["schema/*"])
    for name in ("first", "second", "third"):
        team.script.story(name, bash("cat built README.md; git status --short"), answer("Seen."))
    await team.start()
    await team.world.until_logged(WARM)

    await team.repo.commit({"README.md": "Newer.\n"}, "Reword")
    await team.reply_to(await team.mention("first"))
    await team.repo.commit({"schema/a": "two\n"}, "Change the schema")
    await team.world.until_logged(WARM, times=2)
    await team.reply_to(await team.mention("second"))
    assert [results(team, name)[1].split() for name in ("first", "second")] == [["one", "Newer."], ["two", "Newer."]]
    assert sum("Running setup" in line for line in team.world.log) == 2

    await team.repo.commit({"schema/a": "broken\n"}, "Break the schema")
    await team.slack.until(lambda: len(team.told(ADMIN)) == 2)
    notice, attached = team.told(ADMIN)
    assert "setup of acme/shop exited with status 3" in notice.text and "no compiler" in str(attached.files)
    assert "An admin has to mend that" in (await team.reply_to(await team.mention("third"))).text
    assert results(team, "third") == [] and sum("Running setup" in line for line in team.world.log) == 4


async def test_over_the_disk_budget_a_stopped_tickets_files_are_saved_before_its_workspace_goes(team):
    team.world.config["machines"] = {"refresh_seconds": 0.2}
    team.world.config["sandbox"]["budget_gb"] = 0.02
    await team.add_repo("acme/shop", SHOP | {".gitignore": "bulk\n"})
    filled = Pause(answer("Too late."))
    team.script.story("discount", FIX + bash("head -c 30M /dev/urandom >bulk"), filled)
    await team.start()
    request = await team.mention("discount")
    await filled.reached.wait()
    await team.mention("stop", thread=request)
    await team.world.until_logged("Workspace put away")
    assert [ticket.workspace for ticket in await team.tickets()] == [None]

    team.script.stories.clear()
    team.script.story("discount", None, bash("git diff base --stat; ls"), answer("Here."))
    await team.reply_to(await team.mention("go on with the discount", thread=request), 2)
    assert "cart.py | 2 +-" in results(team, "discount")[-1] and "bulk" not in results(team, "discount")[-1]


async def test_after_a_crash_a_worker_goes_on_in_its_own_workspace_whatever_was_saved_meanwhile(team):
    paused = Pause(SUBMIT)
    team.script.story("discount", ADD_TEST + FIX + bash("echo kept >~/scratch"), paused)
    await team.start()
    await team.mention("discount")
    await team.world.until_logged("Files saved")
    await team.world.stop(signal.SIGKILL)
    paused.go_on.set()
    await team.start()
    await team.quiet()

    assert "/workspace is as you left it" in results(team, "discount")[-1] and not team.repo.pulls[0].draft


async def test_submodules_and_lfs_files_are_named_and_changes_to_them_are_refused(team):
    pointer = "version https://git-lfs.example/spec/v1\n"
    await team.add_repo("acme/shop", SHOP | {".gitattributes": "*.psd filter=lfs\n", "logo.psd": pointer})
    head = (await team.repo.branches())["main"]
    await team.repo.git("read-tree", "main")
    await team.repo.git("update-index", "--add", "--cacheinfo", f"160000,{head},vendor/lib")
    tree = (await team.repo.git("write-tree")).strip()
    await team.repo.git(
        "update-ref", "refs/heads/main", (await team.repo.git("commit-tree", tree, "-p", head, "-m", "Vendor")).strip()
    )
    team.script.story(
        "discount",
        ADD_TEST + FIX + call("write_file", path="vendor/lib/patch.py", text="x\n") + SUBMIT,
        bash("rm vendor/lib/patch.py; echo pixels >logo.psd") + SUBMIT,
        bash("git checkout logo.psd") + SUBMIT,
    )
    await team.start()
    _, pull = await team.pull_for("discount")

    brief, submodule, large = results(team, "discount")
    for told in (brief, team.told(ADMIN)[0].text):
        assert "submodules (vendor/lib)" in told and "Git LFS files (logo.psd)" in told
    assert "cannot be published: vendor/lib" in submodule and "nothing can be published: logo.psd" in large
    assert (await team.repo.git("diff", "--name-only", "main", pull.head)).split() == [
        "cart.py",
        "tests/test_discount.py",
    ]
