"""The bot and the stand-in, held against other people's records of the real Slack."""

import inspect
import json
import re
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from slack_sdk.web.async_client import AsyncWebClient

import integrations.standins.slack
from engine.domain.errors import Refused
from engine.domain.source import Attachment, Mark, Post, SenderKind
from integrations.standins.server import LoopbackServer
from integrations.standins.slack import SlackStandin, markup
from integrations.standins.slack.webapi import SCOPE_OF_METHOD


@pytest.fixture
def load(reference):
    def load(folder):
        return {path.stem: json.loads(path.read_text()) for path in (reference("slack") / folder).glob("*.json")}

    return load


async def test_every_argument_that_the_bot_sends_is_documented(slack, start, load):
    slack.reads.page_size = 2
    bot = await start("socket", user_groups=["S1"])
    source = bot.source
    asked = await bot.hears("U1", "C1", "<@UBOT> help")
    for key in (asked.thread.key, source.top_level("U1")):
        await source.send(key, Attachment("answer.md", b"text"), "m1")
        await source.revise(key, await source.send(key, Post("Publish?", 1), "m2"), "Approved.")
        await source.find(key, "m2", since=0)
        await source.history(key)
    await source.mark(asked.key, Mark.DONE, [Mark.SEEN])
    await source.sender("B1", "C1")
    shared = await bot.hears("U1", "C1", "the log", files=[("trace.log", b"KeyError")])
    await source.download(shared.details.files[0])
    await source.fetch(shared.key)
    await slack.change_user("U2", guest=True)
    await source.send(asked.thread.key, Post("Publish?", 2), "m3")
    await slack.until(lambda: all(message.acked for message in slack.messages))
    bot.intake.errors.append(Refused("Too late."))
    await slack.click("U1", slack.bot_posts()[-1], "Approve")

    methods = load("methods")
    # The records lack this one, so the SDK's signature speaks for it.
    methods["bots.info"] = {"args": {name: {} for name in inspect.signature(AsyncWebClient.bots_info).parameters}}
    assert {call.method for call in slack.calls} == set(SCOPE_OF_METHOD)
    for method, args, _ in slack.calls:
        documented = methods[method]["args"]
        required = {name for name, details in documented.items() if details.get("required")}
        assert required <= set(args) <= set(documented), method


def test_every_error_code_of_the_stand_in_is_documented(load):
    documented = {code for method in load("methods").values() for code in method["errors"]}
    source = "".join(path.read_text() for path in Path(integrations.standins.slack.__file__).parent.glob("*.py"))
    given = set(re.findall(r'SlackError\(\s*"(\w+)"', source))

    assert given - documented == {"bot_not_found"}, "only bots.info is missing from the records"


async def test_the_stand_in_demands_required_arguments_with_the_methods_own_codes(slack, load):
    message = await slack.say("U1", "C1", "hello", deliver=False)
    good = {"channel": "C1", "ts": message.ts, "timestamp": message.ts, "user": "U1", "name": "eyes"}
    good |= {"text": "hello", "usergroup": "S1", "filename": "a.txt", "length": "1", "channel_id": "C1"}
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {slack.bot_token}"}) as http:
        for name, method in load("methods").items():
            for left_out in (arg for arg, details in method["args"].items() if details.get("required")):
                args = {arg: value for arg, value in good.items() if arg != left_out}
                async with http.post(slack.api_url + name, data=args) as answer:
                    assert (await answer.json()).get("error") in method["errors"], (name, left_out)


def fields(value, path=""):
    """Every (path, type) in a JSON value."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in fields(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for inner in value for found in fields(inner, f"{path}[]")}
    return {(path, type(value).__name__)}


def wherever_nested(found):
    return {(re.sub(r"\.event.*\.(previous_)?message\.", ".event.", path), kind) for path, kind in found}


def recorded_bodies(load):
    nodes = markup.walk(list(load("recorded").values()))
    return [node for node in nodes if node.get("type") in ("event_callback", "block_actions")]


async def test_the_stand_ins_events_have_real_fields(slack, load):
    slack.add_channel("C2", "partners", shared=True)
    bodies = []

    async def record(request):
        form = await request.post()
        bodies.append(json.loads(form["payload"]) if form else await request.json())
        slack.changed()
        return web.Response()

    app = LoopbackServer()
    app.app.router.add_post("/", record)
    client = AsyncWebClient(slack.bot_token, slack.api_url)
    client.proxy = None
    button = {"type": "button", "action_id": "go", "text": {"type": "plain_text", "text": "Go"}}
    async with app:
        slack.request_url = app.url
        root = await slack.say("U9", "C2", "<@UBOT> see <#C1>")
        await slack.say("B1", "C2", "alert", thread=root)
        await slack.join("U8", "C2")
        await client.files_upload_v2(channel="C2", content="text", filename="a.txt")
        blocks = [{"type": "actions", "elements": [button]}]
        posted = await client.chat_postMessage(channel="C2", thread_ts=root.ts, text="hello", blocks=blocks)
        await slack.click("U1", slack.messages[-1], "Go")
        await client.chat_update(channel="C2", ts=posted["ts"], text="goodbye")
        await slack.until(lambda: len(bodies) == 8)
        pasted = await slack.say("U1", "C2", slack.permalink(root), table=[["version", 3]], files=[("a.png", b"\0")])
        await slack.preview(root, "A page")
        await slack.edit(root, "<@UBOT> see this")
        await slack.delete(pasted)
        await slack.delete(root)

    shapes = [shape for name, shape in load("shapes").items() if name.endswith("Payload")]
    real = fields(shapes) | fields(recorded_bodies(load))
    # The recorded clicks carry only a trimmed copy of their message.
    ours = {field for field in fields(bodies) if not field[0].startswith("[].message.")}
    # The records spell out a message's parts in only some of the places where a message can stand.
    assert wherever_nested(ours) - wherever_nested(real) == set()


async def test_the_stand_ins_answers_have_real_fields(slack, load):
    slack.add_user("U3", "sibling", enterprise="E1")
    questions = [
        ("auth.test", {}),
        ("apps.connections.open", {"token": slack.app_token}),
        ("users.info", {"user": "U3"}),
        ("users.info", {"user": "UB1"}),
        ("users.info", {"user": "U404"}),
        ("conversations.info", {"channel": "C1"}),
        ("conversations.info", {"channel": slack.direct_channel("U1")}),
        ("conversations.members", {"channel": "C1"}),
        ("conversations.open", {"users": "U1"}),
        ("usergroups.users.list", {"usergroup": "S1"}),
        ("files.getUploadURLExternal", {"filename": "a.txt", "length": "1"}),
    ]
    shapes, methods = load("shapes"), load("methods")
    async with aiohttp.ClientSession() as http:
        for method, args in questions:
            examples = [json.loads(example) for example in methods[method]["response"]["examples"]]
            real = fields([shapes.get(f"api-{method}", {}), *examples])
            async with http.post(slack.api_url + method, data={"token": slack.bot_token} | args) as answer:
                assert fields([await answer.json()]) - real == set(), method


@pytest.mark.parametrize("transport", ["http", "socket"])
async def test_every_recorded_payload_is_read_rightly(start, load, transport):
    bodies, triggers = recorded_bodies(load), {}
    assert len(bodies) > 25
    for body in bodies:
        event = body.get("event", {})
        bot_user = body.get("authorizations", [{}])[0].get("user_id", "UBOT")
        async with SlackStandin((), body.get("team_id") or body["team"]["id"], bot_user) as slack:
            is_new_message = event.get("type") in ("message", "app_mention") and "subtype" not in event
            direct = is_new_message and event["channel"].startswith("D")
            if is_new_message:
                if event["user"] != bot_user:
                    slack.add_user(event["user"], "member")
                slack.add_channel(event["channel"], "dev")
                slack.workspace.channels[event["channel"]].direct_with = event["user"] if direct else None
            bot = await start(transport, slack)

            assert await slack.delivery.publish(body), body

        assert bot.intake.decisions == []
        if not is_new_message:
            assert bot.intake.triggers == []
            continue
        [trigger] = bot.intake.triggers
        place = f"slack:{body['team_id']}:{event['channel']}"
        root = event.get("thread_ts", None if direct else event["ts"])
        assert (trigger.key, trigger.thread.key) == (
            f"{place}:{event['ts']}",
            f"{place}:{root}" if root else place,
        )
        assert trigger.sender.kind is (SenderKind.SELF if event["user"] == bot_user else SenderKind.MEMBER)
        assert trigger.addressed == (direct or f"<@{bot_user}>" in event["text"])
        assert trigger.text == re.sub(r"<(#\w+)>", r"\1", event["text"].replace(f"<@{bot_user}>", "@Hushfix"))
        cells = [node for node in markup.walk(event.get("attachments")) if node.keys() & {"text", "value"}]
        attached = [str(cell.get("text") or cell["value"]) for cell in cells]
        attached += [file["name"] for file in event.get("files", [])]
        assert all(part in trigger.evidence for part in attached)
        assert bool(trigger.evidence) == bool(attached)
        assert triggers.setdefault(trigger.key, trigger) == trigger
