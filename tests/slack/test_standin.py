"""The stand-in is strict where Slack is, or the other tests would prove little."""

import json

import aiohttp
import pytest
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from integrations.standins.server import LoopbackServer


@pytest.fixture
async def call(slack):
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {slack.bot_token}"}) as http:

        async def call(method, encoding="data", **args):
            async with http.post(slack.api_url + method, **{encoding: args}) as answer:
                return await answer.json()

        yield call


def rich_text(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


FINE = rich_text({"type": "text", "text": "hello"})


@pytest.mark.parametrize(
    ("blocks", "error"),
    [
        ([FINE] * 50, None),
        ([FINE] * 51, "invalid_blocks"),
        ([rich_text()], "invalid_blocks"),
        ([rich_text({"type": "text", "text": ""})], "invalid_blocks"),
        ([rich_text({"type": "link", "url": "nowhere"})], "invalid_blocks"),
        ([FINE | {"block_id": "same"}] * 2, "invalid_blocks"),
        ([{"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3001}}], "invalid_blocks"),
        ([rich_text({"type": "text", "text": "x" * 14_000})], "msg_blocks_too_long"),
        (FINE, "invalid_blocks_format"),
        ([], "no_text"),
    ],
)
async def test_blocks_are_checked(call, blocks, error):
    assert (await call("chat.postMessage", channel="C1", blocks=json.dumps(blocks))).get("error") == error


async def test_it_knows_who_would_be_notified(slack, call):
    section = {"type": "section", "text": {"type": "mrkdwn", "text": "@channel"}}
    blocks = [rich_text({"type": "user", "user_id": "U1"}), section]

    await call("chat.postMessage", "json", channel="C1", text="<!here> <@U2> <!subteam^S1>", blocks=blocks)

    assert slack.messages[0].notified == {"here", "channel", "U1", "U2", "S1"}


async def test_a_read_ignores_a_json_body(call):
    answers = [await call("users.info", encoding, user="U1") for encoding in ("params", "data", "json")]
    assert [answer["ok"] for answer in answers] == [True, True, False]


async def test_metadata_comes_back_only_when_asked_for(call):
    metadata = {"event_type": "note", "event_payload": {"id": 1}}
    await call("chat.postMessage", "json", channel="C1", text="hello", metadata=metadata)

    plain = await call("conversations.history", channel="C1")
    full = await call("conversations.history", channel="C1", include_all_metadata="1")

    assert [answer["messages"][0]["metadata"] for answer in (plain, full)] == [
        {"event_type": "note"},
        metadata,
    ]


async def test_a_channel_without_the_bot_is_closed_to_it(slack, call):
    slack.add_channel("C2", "secret", private=True)
    await slack.leave("UBOT", "C1")
    await slack.leave("UBOT", "C2")

    assert (await call("chat.postMessage", channel="C1", text="hello"))["error"] == "not_in_channel"
    assert (await call("conversations.info", channel="C2"))["error"] == "channel_not_found"


async def test_a_failing_app_gets_three_signed_retries(slack):
    attempts = []

    async def failing(request):
        body = await request.read()
        signed = SignatureVerifier(slack.signing_secret).is_valid_request(body, request.headers)
        attempts.append((signed, request.headers.get("X-Slack-Retry-Num"), json.loads(body)["event_id"]))
        slack.changed()
        return web.Response(status=500)

    app = LoopbackServer()
    app.app.router.add_post("/", failing)
    async with app:
        slack.request_url = app.url
        message = await slack.say("U1", "C1", "hello")
        await slack.until(lambda: len(attempts) == 4)

    assert attempts == [(True, retry, attempts[0][2]) for retry in (None, "1", "2", "3")]
    assert not message.acked
