"""Events reach the Intake, and are acknowledged only then, over both transports."""

import asyncio
import json
import time

import aiohttp
import pytest
from structlog.testing import capture_logs

from engine.domain.audience import TEAM
from engine.domain.errors import Refused
from engine.domain.source import Post, Sender, SenderKind, Thread, Trigger


async def test_a_mention_arrives_twice_as_one_trigger(slack, either_bot):
    message = await slack.say("U2", "C1", "<@UBOT> login fails")

    key = f"slack:T1:C1:{message.ts}"
    expected = Trigger(
        key=key,
        thread=Thread(key, "C1", "dev", TEAM),
        sender=Sender("U2", "backend", SenderKind.MEMBER, frozenset({"S1"})),
        addressed=True,
        text="@Hushfix login fails",
        evidence="",
        is_reply=False,
        sent_at=float(message.ts),
        url=f"https://standin.slack.example/archives/C1/p{message.ts.replace('.', '')}",
    )
    assert either_bot.intake.triggers == [expected, expected]
    assert message.acked


async def test_an_event_that_comes_only_as_a_retry_is_taken(slack, either_bot):
    message = await slack.say("U1", "C1", "<@UBOT> hello", deliver=False)

    assert await slack.deliver(message, "app_mention", retry=2)
    assert await slack.deliver(message, "message", retry=3)

    first, second = either_bot.intake.triggers
    assert first == second


async def test_the_ack_waits_for_the_intake(slack, either_bot):
    either_bot.intake.open.clear()
    saying = asyncio.create_task(slack.say("U1", "C1", "hello"))
    await slack.until(lambda: either_bot.intake.calls_begun)
    # A later event makes the whole round trip while the first is held.
    assert await slack.emit({"type": "reaction_added"})
    assert not slack.messages[0].acked

    either_bot.intake.open.set()
    assert (await saying).acked


async def test_an_event_that_was_not_stored_is_logged_once_and_comes_again(slack, either_bot):
    message = await slack.say("U1", "C1", "hello", deliver=False)
    await either_bot.hears("U1", "C1", "lookups are done")
    slack.delivery.ack_timeout = 0.3
    either_bot.intake.errors.append(OSError("disk full"))

    with capture_logs() as logs:
        assert not await slack.delivery.publish(slack.delivery.message_callback(message, "message"), message)
    await slack.until(lambda: message.acked)

    assert either_bot.triggers_of(message)
    assert [line["reason"] for line in logs] == ["OSError: disk full"]


@pytest.mark.parametrize(
    "event",
    [
        {"type": "reaction_added"},
        {"type": "message", "subtype": "channel_join", "user": "U1", "channel": "C1", "ts": "1.2"},
    ],
)
async def test_other_events_are_acknowledged_and_left(slack, either_bot, event):
    assert await slack.emit(event)
    assert either_bot.intake.triggers == []


async def test_another_workspaces_event_is_not_taken(slack, either_bot):
    message = await slack.say("U1", "C1", "<@UBOT> hello", deliver=False)
    body = slack.delivery.message_callback(message, "message")

    assert await slack.delivery.publish(body | {"team_id": "T2", "authorizations": [{"team_id": "T2"}]})
    assert either_bot.intake.triggers == []


async def test_buttons_lead_to_a_decision(slack, either_bot):
    await either_bot.source.send(either_bot.source.top_level("U2"), Post("Publish?", 7), "m1")
    [question] = slack.bot_posts()

    assert await slack.click("U2", question, "Approve")
    assert await slack.click("U9", question, "Reject")

    assert either_bot.intake.decisions == [
        (7, Sender("U2", "backend", SenderKind.MEMBER, frozenset({"S1"})), True),
        (7, Sender("U9", "customer", SenderKind.OUTSIDER), False),
    ]


async def test_a_refused_click_is_explained_to_the_clicker_alone(slack, either_bot):
    request = await either_bot.hears("U2", "C1", "<@UBOT> ship it")
    await either_bot.source.send(request.thread.key, Post("Publish?", 7), "m1")
    [question] = slack.bot_posts()
    await slack.until(lambda: question.acked)
    either_bot.intake.errors.append(Refused("Only <@U2> may approve this."))

    assert await slack.click("U1", question, "Approve")

    [note] = slack.ephemerals
    assert (note.recipient, note.thread_ts) == ("U1", question.thread_ts)
    assert (note.text, note.notified) == ("Only <@U2> may approve this.", set())


async def test_a_click_that_was_not_stored_is_not_acknowledged(slack, bot):
    await bot.source.send(bot.source.top_level("U2"), Post("Publish?", 7), "m1")
    [question] = slack.bot_posts()
    await slack.until(lambda: question.acked)
    bot.intake.errors.append(OSError("disk full"))

    assert not await slack.click("U2", question, "Approve")


async def post(bot, data, headers=None):
    if headers is None:
        headers = bot.slack.delivery.signed(data)
    headers = headers | {"Content-Type": "application/json"}
    async with (
        aiohttp.ClientSession() as http,
        http.post(bot.events_url, data=data, headers=headers) as answer,
    ):
        return answer.status, await answer.text()


def callback(**event):
    message = {"type": "message", "user": "U1", "channel": "C1", "ts": "1.2", "text": "hello"}
    return {"type": "event_callback", "team_id": "T1", "event": message | event}


async def test_url_verification(bot):
    status, text = await post(bot, b'{"type": "url_verification", "challenge": "abc"}')
    assert (status, json.loads(text)) == (200, {"challenge": "abc"})


async def test_only_a_fresh_and_right_signature_is_accepted(slack, bot):
    data, signed = json.dumps(callback()).encode(), slack.delivery.signed

    for headers in ({}, signed(b"another body"), signed(data, at=time.time() - 600)):
        status, text = await post(bot, data, headers)
        assert status == 401
        assert "SLACK_SIGNING_SECRET" in text
    assert bot.intake.triggers == []
    assert await post(bot, data) == (200, "")


async def test_without_a_signing_secret_http_accepts_nothing(slack, start):
    bot = await start("socket")

    for secret in (slack.signing_secret, ""):
        slack.delivery.signing_secret = secret
        status, text = await post(bot, json.dumps(callback()).encode())
        assert status == 403
        assert "SLACK_SIGNING_SECRET" in text
    assert bot.intake.triggers == []


MALFORMED = [
    {},
    {"type": "event_callback", "team_id": "T1"},
    {"type": "event_callback", "team_id": "T1", "event": "message"},
    {"type": "block_actions", "team": {"id": "T1"}, "user": {"id": "U1"}, "container": {}, "actions": []},
    callback() | {"authorizations": [3]},
    callback(type=None),
    callback(channel=None),
    callback(channel="C1:2"),
    callback(ts="yesterday"),
    callback(user=None),
    callback(text=["hello"]),
    callback(blocks="none"),
    callback(type="user_change", user="U1"),
    callback(type="channel_shared", channel=4),
]


async def test_malformed_requests_get_400_and_a_reason(bot):
    not_objects = [b"", b"{", b"[]", b"null", b"7", b'"text"', b"[" * 100_000]
    for data in not_objects + [json.dumps(body).encode() for body in MALFORMED]:
        status, text = await post(bot, data)
        assert (status, text.partition(":")[0]) == (400, "Malformed Slack payload"), data[:200]
    assert "ts: " in (await post(bot, json.dumps(callback(ts="yesterday")).encode()))[1]
    assert bot.intake.triggers == []


async def test_malformed_envelopes_are_logged_and_acknowledged(slack, start):
    bot = await start("socket")

    with capture_logs() as logs:
        for body in MALFORMED:
            assert await slack.delivery.publish(body), body

    assert [line["event"] for line in logs] == ["slack payload is malformed"] * len(MALFORMED)
    assert bot.intake.triggers == []


async def test_a_body_over_a_megabyte_gets_413(bot):
    data = json.dumps(callback(text="x" * 2**20)).encode()

    async def without_a_length():
        yield data

    assert (await post(bot, without_a_length(), bot.slack.delivery.signed(data)))[0] == 413
    # With a length, the answer comes before any of the body is sent.
    reader, writer = await asyncio.open_connection("127.0.0.1", int(bot.events_url.split(":")[2].split("/")[0]))
    writer.write(b"POST /slack/events HTTP/1.1\r\nHost: bot\r\nContent-Length: 2000000\r\n\r\n")
    assert b" 413 " in await reader.readline()
    writer.close()
