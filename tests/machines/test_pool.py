"""Members of the pool, through the real service and the real `hushfix machine join`."""

from integrations.standins.model import call
from tests.machines.joined import join_command
from tests.machines.scenes import code_for_pool, let_machines_join, move, results
from tests.scenarios.team import ADMIN, FIX, Pause, answer, bash


async def test_a_ticket_whose_machine_is_lost_goes_on_elsewhere_from_its_last_save(team, tmp_path):
    let_machines_join(team, local=False)
    paused = Pause(bash("true"))
    look = bash("git diff base; ls")
    team.script.story("discount", FIX + bash("echo new >new.txt"), paused, look, answer("Done."))
    await team.start()
    request = await team.mention("discount")
    assert "No machine" in (await team.reply_to(request)).text and "no Machine" in team.told(ADMIN)[0].text

    async with (
        join_command(team.world.address, tmp_path / "one") as one,
        join_command(team.world.address, tmp_path / "two") as two,
    ):
        code = await code_for_pool(team, "one")
        await one.connect("--code", code)
        await team.world.until_logged("Files saved")
        await two.start("--code", code)
        await two.shows("This code is wrong, used")
        await two.connect("--code", await code_for_pool(team, "misnamed"))
        await two.kill()
        await two.connect("--code", await code_for_pool(team, "two"))
        assert (await team.run("machine", "revoke", "one"))[0] == 0
        await one.shows("revoked")
        paused.go_on.set()
        assert (await team.reply_to(request, 2)).text.startswith("Done.")
        assert (await team.run("machine", "list"))[1] == "two  pool, connected\n"

    *_, told, seen = results(team, "discount")
    assert "The Machine with your workspace was lost" in told
    assert "+    return sum(prices) - discount" in seen and "new.txt" in seen
    assert len(team.replies(request)) == 2


async def test_a_worker_moves_with_its_changes_but_only_to_machines_that_may_hold_its_repository(team, tmp_path):
    let_machines_join(team)
    await team.add_repo("acme/shop", {"cart.py": "a + discount\n"}, machines=["local", "big"])
    steps = FIX + call("machines") + move("other"), move("big"), bash("cat cart.py"), answer("Moved.")
    team.script.story("discount", *steps)
    await team.start()
    await team.world.until_logged("Workspace is warm")

    async with (
        join_command(team.world.address, tmp_path / "big") as big,
        join_command(team.world.address, tmp_path / "other") as other,
    ):
        await big.connect("--code", await code_for_pool(team, "big"))
        await other.connect("--code", await code_for_pool(team, "other"))
        await team.reply_to(await team.mention("discount"))

    _, listed, _, seen = results(team, "discount")
    assert "local: one of the team's machines (you are here)\nbig: one of" in listed and "other:" not in listed
    assert "may use no such machine" in listed and seen.strip() == "a - discount"
    assert [ticket.machine for ticket in await team.tickets()] == ["big"]
    assert not any("machine=other" in line and "setup" in line for line in team.world.log)


async def test_a_sandbox_that_keeps_failing_to_open_costs_one_request_to_the_model(team, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    team.world.config["sandbox"]["toolchain"].append(str(tools))
    team.script.story("discount", bash("true"), answer("Done."))
    await team.start()
    await team.world.until_logged("Workspace is warm")
    tools.rmdir()

    request = await team.mention("discount")
    assert "I have kept your request" in (await team.reply_to(request)).text
    assert len(team.model.asked("worker")) == 1
    tools.mkdir()
    assert (await team.reply_to(request, 2)).text.startswith("Done.")
