"""Each failure gets a clear message, and nothing that was acknowledged is lost."""

import json
import time

import aiohttp
import pytest
from slack_sdk.signature import SignatureVerifier

from integrations.standins.model import Failure, call
from integrations.standins.model.exchange import OUT_OF_QUOTA, OVERLOADED
from tests.scenarios.team import ADMIN, BACKEND, DEV, OPS, PROPER_FIX, SHOP, Pause, answer


async def refusal(team):
    await team.add_repo("acme/shop", SHOP)
    service = await team.world.command("up")
    said = (await service.communicate())[0].decode()
    assert service.returncode in (1, 2) and "Traceback" not in said
    return said[said.index("hushfix: ") :].removeprefix("hushfix: ")


@pytest.mark.parametrize("name", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "GITHUB_TOKEN", "OPENAI_API_KEY"])
async def test_a_missing_token_is_named(team, name):
    del team.world.environment[name]
    heading, missing = (await refusal(team)).splitlines()
    assert heading == "Set these in the environment or in .env:" and name in missing


@pytest.mark.parametrize("name", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
async def test_a_wrong_slack_token_is_named_and_not_shown(team, name):
    team.world.environment[name] = team.world.environment[name][:5] + "1-not-the-right-one"
    said = await refusal(team)
    assert name in said and "not-the-right-one" not in said


async def test_a_bad_configuration_names_the_key_and_the_nearest_right_one(team):
    team.policy |= {"mode": "shadwo", "admin": ["U1"]}
    said = await refusal(team)
    assert "policy.mode: 'shadwo'" in said and "Did you mean shadow?" in said
    assert "policy.admin: unknown key. Did you mean admins?" in said


async def test_an_unreachable_database_is_named_without_its_password(team):
    team.world.environment["DATABASE_URL"] = "postgresql://hushfix:hunter2-hunter2@127.0.0.1:1/hushfix"
    said = await refusal(team)
    assert "database" in said and "127.0.0.1:1" in said and "hunter2" not in said


async def test_a_second_service_on_one_database_is_refused(team, database_url):
    team.world.environment["DATABASE_URL"] = database_url
    await team.start()
    second = await team.world.command("up")
    assert b"Another Hushfix is running" in (await second.communicate())[0]
    assert await team.reply_to(await team.mention("hello"))


async def test_a_wrong_github_token_is_told_to_the_requester_and_the_admins(team):
    team.world.environment["GITHUB_TOKEN"] = "ghp_wrong"
    team.script.story("discount", *PROPER_FIX)
    await team.start()

    reply = await team.reply_to(await team.mention("fix the discount"))
    await team.quiet()

    assert "GITHUB_TOKEN" in reply.text and "GITHUB_TOKEN" in team.told(ADMIN)[0].text
    assert any("I cannot work on acme/shop" in notice["text"] for notice in (await team.status())["notices"])


async def test_a_wrong_admin_base_or_test_command_is_named(team):
    await team.add_repo("acme/old", SHOP, base="master")
    await team.add_repo("acme/shop", SHOP, test="echo {targets} {report}")
    team.script.story("old", repo="acme/old")
    team.script.story("discount", *PROPER_FIX, repo="acme/shop")
    await team.start(admins=[ADMIN, "U0123"])

    await team.mention("old")
    await team.mention("discount")
    await team.quiet()

    told = " ".join(message.text for message in team.told(ADMIN))
    assert "U0123 in policy.admins" in told and "no branch master" in told and "wrote no JUnit report" in told


async def test_bad_requests_are_refused_and_the_next_good_one_is_served(team):
    team.world.use_http()
    await team.start()
    verifier = SignatureVerifier(team.slack.signing_secret)

    async def post(body, signed_body=None):
        now = str(int(time.time()))
        signature = verifier.generate_signature(timestamp=now, body=signed_body or body)
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature, "Content-Type": "application/json"}
        async with aiohttp.request("POST", team.slack.request_url, data=body, headers=headers) as response:
            return response.status, await response.text()

    def event(**fields):
        message = {"type": "message", "user": "U1", "channel": DEV, "ts": "1.000001", "text": "<@UBOT> hi"}
        return json.dumps({"type": "event_callback", "team_id": "T1", "event": message | fields})

    status, text = await post(event(), signed_body="something else")
    assert status == 401 and "SLACK_SIGNING_SECRET" in text
    status, text = await post("{not json")
    assert status == 400 and "JSON" in text
    status, text = await post(event(ts=None))
    assert status == 400 and "ts" in text
    status, text = await post(event(text="x" * 2**20))
    assert status == 413 and "1048576" in text
    assert (await team.status())["decisions"] == {}

    assert await team.reply_to(await team.mention("hello \x00 \ud83d " + "long " * 7000))
    async with aiohttp.request("GET", f"{team.world.address}/healthz") as health:
        assert (health.status, await health.json()) == (200, {"slack": True, "database": True})


async def test_while_the_database_is_down_nothing_is_acknowledged_and_afterwards_all_goes_on(team, postgres):
    team.world.environment["DATABASE_URL"] = postgres.new_database()
    team.script.story("slow", working := Pause(answer("Done.")))
    await team.start()
    under_way = await team.mention("slow")
    await working.reached.wait()

    postgres.stop()
    try:
        working.go_on.set()
        mention = await team.mention("hello")
        assert not mention.acked
        await team.world.until_logged("The run waits for the database")
    finally:
        postgres.start()
    while not await team.slack.deliver(mention, retry=2):
        pass
    await team.quiet()

    assert [len(team.replies(message)) for message in (under_way, mention)] == [1, 1]
    team.world.log[:] = [line for line in team.world.log if "Traceback" not in line]  # DBOS logs its own.


@pytest.mark.parametrize(
    "outage, words", [(None, "cannot be reached"), (OVERLOADED, "is down"), (OUT_OF_QUOTA, "out of quota")]
)
async def test_when_the_model_fails_people_are_told_once_and_all_work_goes_on_later(team, outage, words):
    under_way = Pause(call("bash", command="true"))
    team.script.story("slow", under_way, answer("Done."))
    team.script.story("crashes", answer("Seen."))
    await team.start()
    working = await team.mention("slow")
    await under_way.reached.wait()

    team.model.outage = outage
    if not outage:
        await team.model.stop()
    under_way.go_on.set()
    waiting = await team.mention("hello", channel=OPS)
    remark = await team.slack.say(BACKEND, DEV, "the cart crashes")
    notices = [await team.reply_to(message) for message in (working, waiting)]
    team.model.outage = None
    if not outage:
        await team.model.start()
    await team.quiet()

    assert all(words in notice.text and "kept your request" in notice.text for notice in notices)
    (to_admin,) = team.told(ADMIN)
    assert words in to_admin.text
    assert [reply.text[:5] for message in (working, waiting) for reply in team.replies(message)[1:]] == [
        "Done.",
        "Hello",
    ]
    assert (await team.decision(remark)).outcome == "accepted" and (await team.status())["unanswered"] == 0


async def test_if_the_router_fails_code_posts_the_workers_summary(team):
    team.script.story("discount", *PROPER_FIX)
    team.script.overrides["router"] = lambda request: OVERLOADED if "REPORT" in request.news else None
    await team.start()

    reply = await team.reply_to(await team.mention("fix the discount"))

    assert reply.text.startswith("Discounts were added") and team.repo.pulls[0].url in reply.text


@pytest.mark.parametrize("failure", [Failure(400, "This content is not allowed."), OVERLOADED])
async def test_one_message_that_the_model_cannot_take_blocks_no_other(team, failure):
    first = Pause(None)
    team.script.overrides["router"] = lambda r: failure if "poison" in r.text else first(r) if r.step == 0 else None
    team.slack.add_channel("C5", "misc")
    await team.start()
    await team.mention("hello")
    await first.reached.wait()

    bad = await team.mention("poison", channel="C5")
    good = await team.mention("a good question", channel=OPS)
    first.go_on.set()

    await team.slack.until(lambda: any(reply.text.startswith("Hello") for reply in team.replies(good)))
    assert ("not allowed" if failure.status == 400 else "kept your request") in (await team.reply_to(bad)).text


async def test_what_cannot_be_delivered_is_shown_to_the_admins(team):
    await team.start()
    team.slack.fail("chat.postMessage", "is_archived")

    await team.mention("hello")
    await team.quiet()

    status = await team.status()
    assert "is_archived" in team.told(ADMIN)[0].text
    assert status["unanswered"] == 1 and "is_archived" in status["undelivered"][0]["error"]


async def test_without_repositories_it_needs_no_github_and_no_sandbox(team):
    del team.world.environment["GITHUB_TOKEN"]
    team.world.config["sandbox"]["toolchain"] = ["/nonexistent"]
    await team.world.start()

    await team.reply_to(await team.mention("hello"))

    assert "No repository is open" in team.model.requests[0].text
