"""The model adapter against the ways in which real servers differ."""

import asyncio

import pytest
from aiohttp import web

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import Message, Overflow, ToolCall, ToolSpec
from integrations.models import chat
from integrations.standins.model import ModelStandin, call
from integrations.standins.model.by_hand import ByHand
from integrations.standins.server import LoopbackServer

HELLO = [Message("user", "hello")]
TOOLS = [ToolSpec("bash", "Run.", {"type": "object", "properties": {}})]


def completion(**message):
    return web.json_response({"choices": [{"message": {"role": "assistant"} | message}], "usage": None})


def error(status, **fields):
    return web.json_response({"error": fields}, status=status, headers={"Retry-After": "7"})


@pytest.fixture
async def server():
    async def serve(request):
        server.bodies.append(await request.json())
        return server.answers.pop(0) if server.answers else await asyncio.Future()

    server = LoopbackServer()
    server.answers, server.bodies = [], []
    server.app.router.add_post("/chat/completions", serve)
    async with server, chat.connect("key", server.url) as server.client:
        server.model = chat.ChatModel(server.client, "name", timeout=60)
        yield server


@pytest.mark.parametrize(
    "answer, kind, words",
    [
        (lambda: error(429, type="insufficient_quota", message="x"), Unavailable, "out of quota"),
        (lambda: error(402, message="Insufficient Balance"), Unavailable, "out of quota"),
        (lambda: error(429, code="rate_limit_exceeded"), Unavailable, "rate limited"),
        (lambda: error(401, message="Incorrect key"), Unavailable, "OPENAI_API_KEY"),
        (lambda: error(404, code="model_not_found"), Unavailable, "'name' in"),
        (lambda: web.Response(status=502, text="<html>"), Unavailable, "is down"),
        (lambda: web.Response(text="<html>", content_type="text/html"), Unavailable, "no chat completion"),
        (lambda: web.json_response({"choices": []}), Unavailable, "no chat completion"),
        (lambda: error(400, code="context_length_exceeded"), Overflow, "context"),
        (lambda: error(400, code=400, message="the maximum context length is 4096"), Overflow, "context"),
        (lambda: error(400, type="exceed_context_size_error"), Overflow, "context"),
        (lambda: error(400, message="tools are off"), Refused, "tools are off"),
    ],
)
async def test_each_failure_is_named_and_not_retried_here(server, answer, kind, words):
    server.answers = [answer()]
    with pytest.raises(kind, match=words) as raised:
        await server.model.complete(HELLO, TOOLS)
    assert len(server.bodies) == 1
    assert words != "rate limited" or raised.value.retry_after == 7


async def test_a_server_that_never_answers(server):
    with pytest.raises(Unavailable, match="does not answer"):
        await chat.ChatModel(server.client, "name", timeout=0.2).complete(HELLO, TOOLS)


async def test_reasoning_is_switched_off_where_it_rules_out_tools(server):
    server.answers = [error(400, param="reasoning_effort"), completion(content="a"), completion(content="b")]
    assert [(await server.model.complete(HELLO, TOOLS)).message.text for _ in range(2)] == ["a", "b"]
    assert [body.get("reasoning_effort") for body in server.bodies] == [None, "none", "none"]


async def test_sloppy_answers_are_made_fit_to_send_back(server):
    made = [{"id": "same", "function": {"name": "bash", "arguments": text}} for text in ('{"a', {"a": 1})]
    server.answers = [completion(content="<think>hm</think> Hi", reasoning_content="", tool_calls=made), completion()]

    first = await server.model.complete(HELLO, TOOLS)
    await server.model.complete([first.message], TOOLS)

    (sent,) = server.bodies[1]["messages"]
    assert (sent["content"], sent["reasoning_content"]) == ("Hi", "") and first.tokens.total > 0
    assert [made["function"]["arguments"] for made in sent["tool_calls"]] == ["{}", '{"a": 1}']
    assert len({made["id"] for made in sent["tool_calls"]}) == 2


async def test_the_stand_in_refuses_what_real_servers_refuse():
    async def brain(_request):
        return call("bash")

    async with ModelStandin(brain) as standin, chat.connect(standin.api_key, standin.base_url) as client:
        standin.thinks = True
        model = chat.ChatModel(client, "name", timeout=60)
        asked = (await model.complete(HELLO, TOOLS)).message
        result = Message("tool", "done", call_id=asked.calls[0].id)
        thoughtless = Message("assistant", "", (ToolCall(result.call_id, "bash", "{}"),))
        for history in ([asked], [asked, *HELLO, result], [result], [thoughtless, result]):
            with pytest.raises(Refused):
                await model.complete(HELLO + history, TOOLS)
        assert await model.complete([*HELLO, asked, result], TOOLS)


async def test_a_person_can_answer_the_stand_ins_requests(tmp_path):
    async with ModelStandin(ByHand(tmp_path)) as standin, chat.connect(standin.api_key, standin.base_url) as client:
        (tmp_path / "001-worker.answer.json").write_text('[{"bash": {"command": "ls"}}]')
        (made,) = (await chat.ChatModel(client, "name", timeout=60).complete(HELLO, TOOLS)).message.calls
    assert (made.name, made.arguments) == ("bash", '{"command": "ls"}')
    assert "==== user\nhello" in (tmp_path / "001-worker.request.txt").read_text()
