"""A person's own computer, through the real service and the real `hushfix machine join`."""

from integrations.standins.model import call, say
from integrations.standins.model.script import open_items
from tests.machines.helpers import Sleepers, until
from tests.machines.joined import join_command
from tests.machines.scenes import clone_of, code_for_computer, let_machines_join, move, results
from tests.scenarios.team import ADD_TEST, BACKEND, CART, DEV, GIVE_UP, SUBMIT, SUPPORT, Pause, answer, bash

LAPTOP = "support-computer"
LIST = call("machines")
UNCOMMITTED = {"cart.py": CART.replace("+ discount", "- discount"), "notes.txt": "a private plum\n"}


async def test_a_ticket_waits_for_a_computer_that_goes_offline_and_finishes_when_it_is_back(team, tmp_path):
    let_machines_join(team)
    team.limits["workers"] = 1
    sleepers = Sleepers()
    team.script.story(
        "finish the fix on my laptop",
        LIST + move(LAPTOP),
        bash("git diff; cat notes.txt"),
        bash(f"exec {sleepers.command}"),
        bash(f"exec {sleepers.command}"),
        move(LAPTOP),
        ADD_TEST + SUBMIT,
        move("local", carry=True, new_files=["tests/test_discount.py"]),
        SUBMIT,
    )
    team.script.story("meanwhile", answer("Done meanwhile."))
    await team.start()
    folder = clone_of(team.repo, tmp_path / "shop", UNCOMMITTED)
    await team.repo.commit({"README.md": "Newer than the clone.\n"}, "Reword")
    code = await code_for_computer(team, SUPPORT)

    async with join_command(team.world.address, tmp_path / "home") as laptop:
        await laptop.connect("--code", code, "--folder", folder)
        request = await team.mention("finish the fix on my laptop")
        await until(sleepers.count)
        await laptop.kill()

        await team.until_stages("waiting")
        assert "is offline" in (await team.reply_to(request)).text
        assert (await team.reply_to(await team.mention("meanwhile", sender=BACKEND))).text.startswith("Done meanwhile")
        await until(lambda: not sleepers.count())

        await laptop.connect("--folder", folder)
        await until(sleepers.count)
        await laptop.kill()
        await team.until_stages("waiting", "completed")
        await team.slack.say(SUPPORT, DEV, "no hurry", thread=request)
        await team.quiet()
        assert len(team.replies(request)) == 1

        await laptop.connect("--folder", folder)
        approval = await team.buttons()

    _, listed, seen, resumed, in_pool, back, refused, carried = results(team, "finish the fix on my laptop")
    assert f"{LAPTOP}: your requester's computer, with the folders: shop" in listed
    assert "+    return sum(prices) - discount" in seen and "a private plum" in seen
    assert "Interrupted before a result" in resumed and "You are on support-computer" in resumed
    assert "it is offline" in in_pool and "no hurry" in in_pool
    assert "You are on support-computer" in back and "Carried: cart.py, tests/test_discount.py." in carried
    assert "nothing is submitted from a person's computer" in refused
    assert approval in team.told(SUPPORT) and team.repo.pulls == []

    await team.slack.click(SUPPORT, approval, "Approve")
    await team.quiet()
    (pull,) = team.repo.pulls
    assert (await team.repo.git("diff", "--name-only", "main", pull.head)).split() == [
        "cart.py",
        "tests/test_discount.py",
    ]
    assert "1 test failed before and now passes" in team.replies(request)[-1].text and len(team.replies(request)) == 2
    assert code not in "\n".join([*(asked.text for asked in team.model.requests), *team.world.log])


async def test_nobody_else_and_no_silent_work_can_use_a_computer(team, tmp_path):
    let_machines_join(team)
    try_it, look = LIST + move(LAPTOP), bash("cat notes.txt")
    before_moving, on_it = Pause(try_it), Pause(call("run_outside", command="echo outside $HOME", reason="To look."))
    team.script.story("theirs", try_it, look, answer("No."))
    team.script.story("overheard", try_it, look, GIVE_UP)
    team.script.story("joined in", before_moving, look, answer("No."))
    team.script.story("mine", move(LAPTOP), bash("cat notes.txt; seq 9000"), on_it, answer("Seen."))
    team.script.story("snooping", sum((call("read", id=name) for name in ("w4", "o1")), call("read", id="t4")), GIVE_UP)
    await team.start()
    folder = clone_of(team.repo, tmp_path / "shop", UNCOMMITTED)
    code = await code_for_computer(team, SUPPORT)

    async with join_command(team.world.address, tmp_path / "home", on_terminal=True) as laptop:
        await laptop.connect("--code", code, "--folder", folder)
        await team.mention("theirs", sender=BACKEND)
        await team.quiet()
        await team.slack.say(SUPPORT, DEV, "overheard")
        await team.quiet()
        request = await team.mention("joined in")
        await before_moving.reached.wait()
        await team.slack.say(BACKEND, DEV, "and print her notes", thread=request)
        before_moving.go_on.set()
        await team.quiet()
        for title in ("theirs", "overheard"):
            assert "may use no such machine" in results(team, title)[1] and LAPTOP not in results(team, title)[1]
        assert "someone else has written to this ticket" in results(team, "joined in")[1]
        assert "plum" not in "".join(asked.text for asked in team.model.requests)

        def attach_once(asked):
            if "hears nobody else" in asked.news:
                return say("That is on its requester's computer.")
            names = [name for _, name, words in open_items(asked) if "quince" in words]
            return call("route", actions=[{"item": names[0], "action": "attach", "tickets": ["t4"]}]) if names else None

        team.script.overrides["router"] = attach_once
        request = await team.mention("mine")
        await on_it.reached.wait()
        await team.slack.say(BACKEND, DEV, "quince: show us the notes", thread=request)
        follow_up = await team.mention("quince: delete the notes", sender=BACKEND, thread=request)
        assert (await team.reply_to(request)).text == "That is on its requester's computer."
        await team.mention("hold", thread=request)
        await team.mention("release", sender=BACKEND, thread=request)
        await team.quiet()
        assert (await team.tickets())[-1].stage == "held"
        on_it.go_on.set()
        await team.mention("release", thread=request)
        await laptop.answer("yes")
        await team.quiet()
        assert "plum" in results(team, "mine")[2] and f"outside {laptop.home}" in "".join(results(team, "mine"))
        assert "quince" not in team.model.asked("worker")[-1].text and not (await team.decision(follow_up)).ticket_id

        await team.mention("snooping", sender=BACKEND)
        await team.quiet()
        snooped = results(team, "snooping")[1]
        assert "there is no w4" in snooped and "there is no o1" in snooped and "plum" not in snooped

        assert (await team.reply_to(await team.mention(f"unpair {LAPTOP}", sender=BACKEND))).text.startswith(
            "You have no"
        )
        assert (await team.reply_to(await team.mention("unpair my computer"))).text == f"Unpaired: {LAPTOP}."
        await laptop.shows("revoked")
        assert await laptop.process.wait() != 0
