"""With `suite = "ci"`, a pull request is announced only once its CI is green."""

import asyncio
import time

import pytest

from engine.store import effects
from integrations.standins.model import call
from integrations.standins.model.script import id_of
from tests.machines.shell_shop import NEW_TEST, PROPER_FIX, SHOP, TEST_COMMAND
from tests.scenarios.team import ADMIN, BACKEND, DEV, NOTHING, REVIEWER, SUPPORT, answer, bash, submit

REPAIR = bash("echo '# tidy' >> cart.sh") + submit(NEW_TEST, summary="I pleased the linter.")
SETTLE = 0.1


@pytest.fixture
async def shop(team):
    team.limits |= {"ci_settle_seconds": SETTLE, "ci_repairs": 1, "unreviewed_silent_pulls": 100}
    team.world.use_webhook()
    files = SHOP | {"CODEOWNERS": f"* @{REVIEWER}\n", "tests/slow.sh": "sleep 600\n"}
    await team.add_repo("acme/shop", files, test=TEST_COMMAND, suite="ci")
    return team


async def raise_bug(team, *later, asked):
    name = f"(case {len(team.script.stories)})"
    team.script.story(name, *PROPER_FIX, *later)
    message = await team.slack.say(SUPPORT, DEV, f"{'<@UBOT> ' * asked}discounts raise the total {name}")
    await team.quiet()
    return message, team.repo.pulls[-1]


async def check(team, pull, **conclusions):
    head = await team.head_of(pull)
    for name, conclusion in conclusions.items():
        await team.repo.check(head, name, conclusion)
    await team.quiet()


async def after_settling(team):
    """Until Hushfix has stopped looking at CI, or has looked often enough for any state to have settled."""
    looks = set()
    async with asyncio.timeout(60):
        while len(looks) < 7:
            async with team.store() as reader:
                if not (pending := [effect.id for effect in await effects.heads(reader) if effect.kind == "ci"]):
                    break
            looks.add(max(pending))
            await asyncio.sleep(0.02)
    await team.quiet()


async def until_decided(team):
    async with asyncio.timeout(60):
        while (await team.tickets())[-1].awaits_ci:
            await asyncio.sleep(0.05)
    await team.quiet()


async def test_a_request_is_answered_once_and_only_when_ci_is_green(shop):
    shop.world.config["repos"]["acme/shop"]["ci_checks"] = ["suite"]
    await shop.start()
    await shop.repo.check((await shop.repo.branches())["main"], "docs", "failure")

    def progress(request):
        return call("answer", message=id_of(request, "any news"), text="CI is still running.") + NOTHING

    mention, pull = await raise_bug(shop, progress, REPAIR, NOTHING, asked=True)
    assert "| Whole suite | **Not run**: left to this repository's CI |" in pull.body and not pull.draft
    await check(shop, pull, lint="success")
    await after_settling(shop)
    assert shop.replies(mention) == [] and (await shop.tickets())[0].stage == "waiting"

    await shop.mention("any news?", sender=BACKEND, thread=mention)
    await shop.quiet()
    await check(shop, pull, suite="failure")
    await shop.mention("hold", thread=mention)
    await shop.quiet()
    await check(shop, pull, lint="success", suite="success", docs="failure")
    await shop.world.stop()
    await shop.world.start()
    await after_settling(shop)
    assert [reply.text.split()[0] for reply in shop.replies(mention)] == ["CI", "Holding"]
    assert pull.requested_reviewers == []

    await shop.repo.commit({"NOTES": "mine\n"}, "Add notes", branch=pull.head)
    await shop.mention("release", thread=mention)
    await shop.quiet()
    await check(shop, pull, suite=None)
    await shop.world.stop()
    await shop.world.start()
    await check(shop, pull, suite="success")
    await until_decided(shop)

    *_, result = replies = shop.replies(mention)
    assert len(replies) == 4 and "now they are subtracted" in result.text
    assert pull.url in result.text and "CI is green" in result.text
    assert pull.requested_reviewers == [REVIEWER] and await shop.unanswered() == 0
    assert (await shop.tickets())[0].stage == "needs_review"

    # The operator has said where the suite runs, so another check that was red before holds nothing up.
    remark, pull = await raise_bug(shop, asked=False)
    await check(shop, pull, docs="failure", suite="success")
    await until_decided(shop)
    assert [pull.url in reply.text for reply in shop.replies(remark)] == [True]


async def test_however_the_wait_ends_people_hear_of_it_at_most_once(shop):
    await shop.start()

    async def notice(message):
        await until_decided(shop)
        (reply,) = shop.replies(message)
        return reply.text

    mention, pull = await raise_bug(shop, asked=True)
    assert "I have seen no CI run on it" in await notice(mention)
    _, pull = await raise_bug(shop, asked=False)
    await until_decided(shop)
    assert [pull.url in post.text for post in shop.told(ADMIN)] == [True]

    await shop.repo.check((await shop.repo.branches())["main"], "suite", "success")
    remark, pull = await raise_bug(shop, answer("It is being fixed."), REPAIR, asked=False)
    await shop.slack.say(BACKEND, DEV, "me too, what now?", thread=remark)
    await shop.quiet()
    for _ in range(2):
        await check(shop, pull, suite="failure")
    await until_decided(shop)
    assert shop.replies(remark) == [] and "still fails" in shop.repo.bot_comments[-1].body

    mention, pull = await raise_bug(shop, REPAIR, asked=True)
    for _ in range(2):
        await check(shop, pull, suite="failure")
    await check(shop, pull, lint="failure")
    assert "“suite” still fails after 1 repair" in await notice(mention)

    mention, pull = await raise_bug(shop, answer("The runner ran out of disk."), asked=True)
    await check(shop, pull, suite="failure")
    assert "CI fails at “suite”" in await notice(mention)

    await shop.repo.check((await shop.repo.branches())["main"], "e2e", "failure")
    mention, pull = await raise_bug(shop, asked=True)
    await check(shop, pull, e2e="failure", suite="success")
    assert "as it does on the base branch" in await notice(mention)

    mention, pull = await raise_bug(shop, asked=True)
    await shop.mention("stop", thread=mention)
    await shop.quiet()
    await check(shop, pull, e2e="success", suite="success")
    await after_settling(shop)
    assert [reply.text.split()[0] for reply in shop.replies(mention)] == ["Stopped"]

    # The base's other checks are given time to appear, but may run only there.
    remark, pull = await raise_bug(shop, asked=False)
    green_at = time.monotonic()
    await check(shop, pull, lint="success")
    assert "CI is green" in await notice(remark) and shop.replies(remark)[0].posted_at > green_at + 10 * SETTLE

    mention, pull = await raise_bug(shop, asked=True)
    await check(shop, pull, suite=None)
    await shop.repo.merge(pull)
    assert "merged while I waited" in await notice(mention)
    assert sum(len(pull.requested_reviewers) for pull in shop.repo.pulls) == 1 and await shop.unanswered() == 0


async def test_a_ci_that_never_ends_is_not_waited_for_for_ever(shop):
    shop.limits["ci_minutes"] = 0.02
    shop.world.config["repos"]["acme/shop"]["ci_checks"] = ["suite"]
    await shop.start()
    mention, pull = await raise_bug(shop, asked=True)
    await until_decided(shop)
    (notice,) = shop.replies(mention)
    assert "CI has not finished “suite” in time" in notice.text and pull.url in notice.text

    shop.github.fail("GET", f"/pulls/{pull.number + 1}", 404, times=1000)
    mention, _ = await raise_bug(shop, asked=True)
    assert "I cannot read its CI" in (await shop.reply_to(mention)).text
