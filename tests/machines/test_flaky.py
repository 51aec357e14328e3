"""Flaky tests block no good fix, excuse no bad one and prove nothing. A broken `start` is no failing test."""

import pytest

from integrations.standins.model import call
from tests.machines.dice import Dice
from tests.machines.shell_shop import ADD_TEST, DISCOUNT, FIX, NEW_TEST, SHOP, TEST_COMMAND
from tests.scenarios.team import ADMIN, DEV, GIVE_UP, SUPPORT, bash, submit


def by_dice(name):
    return f'[ "$(curl -s http://dice.service/{name})" = P ]\n'


@pytest.fixture
async def dice(team):
    async with Dice() as dice:
        dice.lend_to(team)
        team.limits["unreviewed_silent_pulls"] = 100
        yield dice


async def attempt(team, *steps, tests=(NEW_TEST,), submits=1):
    """The pull request's text, or else what the Worker was told."""
    name, before = f"(case {len(team.script.stories)})", len(team.repo.pulls)
    team.script.story(name, *steps, *[submit(*tests)] * submits, GIVE_UP)
    await team.slack.say(SUPPORT, DEV, f"discounts raise the total {name}")
    await team.quiet()
    return team.repo.pulls[-1].body if len(team.repo.pulls) > before else team.model.asked("worker")[-1].news


async def test_flaky_tests(team, dice):
    files = {f"tests/{name}.sh": by_dice(name) for name in ("rates", "stock", "year")}
    files["tests/tax.sh"] = "grep -q tax cart.sh && exit 1\n" + by_dice("tax")
    await team.add_repo("acme/shop", SHOP | files, test=TEST_COMMAND, services=["dice"])
    await team.start(mode="auto")
    good, breaking_tax = ADD_TEST + FIX, ADD_TEST + FIX + bash("echo '# tax' >> cart.sh")

    # It fails in the first run on the base, and must be guarded all the same.
    dice.load(tax="F")
    assert "tests/tax.sh: failed" in await attempt(team, breaking_tax)
    # Now it is known to be flaky, and fails on the base when that is looked at again.
    dice.load(tax="FF")
    assert "tests/tax.sh: failed" in await attempt(team, breaking_tax)

    dice.load()
    body = await attempt(team, call("write_file", path=NEW_TEST, text=by_dice("new") + DISCOUNT) + FIX)
    assert "none broke" in body and "flaky" not in body
    assert (dice.thrown["new"], dice.thrown["rates"]) == (4, 2)

    # Twice in a row; and three times with the change, then on the base.
    dice.load(rates="FF", stock="FFFF")
    flaky = (await attempt(team, good)).partition("Set aside as flaky")[2]
    assert "tests/rates.sh\ntests/stock.sh" in flaky
    # It passes on the base, so only the memory of it earns it more tries.
    dice.load(rates="FFFPF")
    assert "tests/rates.sh" in (await attempt(team, good)).partition("Set aside as flaky")[2]
    # It has turned red since the base's results were cached.
    dice.load(year="F" * 20)
    assert "(1 did not pass on the base either)" in await attempt(team, good)

    by_luck = call("write_file", path=NEW_TEST, text=by_dice("new")) + FIX
    dice.load(new="FPP" + "FPF")
    assert "A flaky test proves nothing" in await attempt(team, by_luck, submits=2)
    dice.load(rates="FPF")
    assert "A flaky test proves nothing" in await attempt(team, FIX, tests=["tests/rates.sh"])
    # A fix that works only now and then gets no second try in the suite.
    dice.load(new="PPPF")
    unsteady = call("write_file", path=NEW_TEST, text=f"{by_dice('new').strip()} && {DISCOUNT}") + FIX
    assert "did not all pass when they were run again" in await attempt(team, unsteady)


async def test_a_start_that_fails_is_the_changes_fault_only_if_it_works_on_the_base(team, dice):
    start = f". ./cart.sh && {{ {by_dice('start').strip()} || {{ echo port in use; sleep 600; }}; }}"
    team.limits["start_seconds"] = 3
    await team.add_repo("acme/shop", SHOP | {"db.sh": start}, test=TEST_COMMAND, start="bash db.sh", services=["dice"])
    await team.start(mode="auto")

    told = await attempt(team, ADD_TEST + FIX + bash("echo 'echo no schema; exit 3' >> cart.sh"))
    assert "`start` exited with status 3, which it does not without your change" in told and "no schema" in told
    assert "may not change db.sh" in await attempt(team, ADD_TEST + FIX + bash("echo >> db.sh"))
    assert team.told(ADMIN) == []

    dice.load(start="FF")
    await attempt(team, ADD_TEST + FIX)
    notice, output = team.slack.bot_posts()
    assert team.told(ADMIN)[0] == notice and "start was killed after running for 3 s" in notice.text
    assert "port in use" in str(output.files)
    assert team.repo.pulls == [] and (await team.tickets())[-1].environment_failed
