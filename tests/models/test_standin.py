"""The stand-in, and both ends of the wire against the types of OpenAI's SDK."""

import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import (
    EasyInputMessageParam,
    FunctionToolParam,
    Response,
    ResponseFunctionToolCallParam,
    ResponseOutputMessageParam,
    ResponseReasoningItemParam,
)
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

from engine.domain.model import Message, Overflow, ToolSpec
from integrations.standins.model.by_hand import ByHand
from tests.models.talk import HELLO, IMAGE, TOOLS, step

PATHS = {"chat": "/chat/completions", "responses": "/responses"}


async def post(standin, api, body):
    return await standin.client.post(PATHS[api], body=body, cast_to=object)


def unpacked(value):
    """Pydantic checks an Iterable only when it is read."""
    if isinstance(value, dict):
        return {name: unpacked(part) for name, part in value.items()}
    return [*map(unpacked, value)] if hasattr(value, "__iter__") and not isinstance(value, str) else value


def as_typed(kind, value):
    adapter = TypeAdapter(kind)
    return unpacked(adapter.validate_python(value))


async def test_chat_completions_has_the_sdks_shapes(standin):
    history = await step(standin.model(), [*HELLO, Message("user", "look", images=(IMAGE,))])
    await step(standin.model(reasoning="low"), history)
    body = standin.requests[-1].body
    assert as_typed(CompletionCreateParamsNonStreaming, body) == body and body["reasoning_effort"] == "low"
    assert len(ChatCompletion.model_validate(await post(standin, "chat", body)).choices[0].message.tool_calls) == 2


async def test_responses_has_the_sdks_shapes(standin):
    standin.thinks = True
    history = await step(standin.model("chat"), [*HELLO, Message("user", "look", images=(IMAGE,))])
    for _ in range(2):
        history = await step(standin.model("responses", reasoning="low"), history, "router:C1")
    body = standin.requests[-1].body
    assert body.keys() <= ResponseCreateParamsNonStreaming.__annotations__.keys()
    assert body["reasoning"] == {"effort": "low"} and as_typed(list[FunctionToolParam], body["tools"]) == body["tools"]
    messages = EasyInputMessageParam | ResponseOutputMessageParam
    items = list[messages | ResponseReasoningItemParam | ResponseFunctionToolCallParam | FunctionCallOutput]
    assert as_typed(items, body["input"]) == body["input"]
    assert Response.model_validate(await post(standin, "responses", body)).output_text == "Looking."


async def test_a_script_sees_the_same_on_both_apis(standin):
    views = []
    for api in PATHS:
        history = await step(standin.model(api), HELLO)
        await step(standin.model(api), [*history, Message("user", "look", images=(IMAGE,))])
        last = standin.requests[-1]
        roles = [(message["role"], len(message.get("tool_calls", ()))) for message in last.messages]
        views.append((last.role, last.step, last.model, last.tools, last.images, last.text, last.news, roles))
        assert last.api == api
    assert views[0] == views[1] and views[0][:5] == ("worker", 1, "name", ["bash"], [IMAGE])
    await standin.model().complete(HELLO, [ToolSpec("notes", "Write.", {})])
    assert standin.requests[-1].role == "notes"


async def test_it_refuses_what_real_servers_refuse(standin, api):
    standin.thinks = True
    await step(standin.model(api), await step(standin.model(api), HELLO))
    body, key = standin.requests[-1].body, "messages" if api == "chat" else "input"
    system, user, *answer, one, two = body[key]
    histories = [
        [user, *answer, one],
        [user, *answer, user, one, two],
        [user, one],
        [user, user],
        [user, *answer, one, two, *answer, one, two],
        [system, user | {"maker": "x"}],
    ]
    wrong = [{"temperature": 0}, {"tools": []}]
    if api == "chat":
        histories += [[user, answer[0] | {"reasoning_content": ""}, one, two]]
    else:
        histories += [[user, *answer[1:], one, two], [user, answer[0], user]]
        wrong += [{"model": "another"}, {"store": True}, {"tools": [body["tools"][0] | {"strict": True}]}]
    for count, change in enumerate(wrong + [{key: history} for history in histories], 1):
        with pytest.raises(openai.BadRequestError):
            await post(standin, api, body | change)
        assert len(standin.rejections) == count


@pytest.mark.parametrize("dialect", ["openai", "deepseek", "vllm", "llama.cpp"])
async def test_each_dialects_counts_blindness_and_overflow(standin, api, dialect):
    standin.dialect, model = dialect, standin.model(api)
    start = "word " * 800
    first, longer, other = [
        (await model.complete([Message("user", text)], TOOLS)).tokens for text in (start, start * 2, f"A {start}")
    ]
    assert (first.cached, first.input) == (0, standin.requests[0].tokens)
    assert first.input - 40 < longer.cached <= first.input and other.cached < 100

    standin.sees_images = False
    await model.complete([Message("user", "look", images=(IMAGE,))], TOOLS)
    assert "cannot see the images" in standin.requests[-1].news

    standin.context_tokens = 500
    with pytest.raises(Overflow) as raised:
        await model.complete([Message("user", start)], TOOLS)
    assert raised.value.share == (None if (dialect, api) == ("openai", "responses") else 500 / first.input)


async def test_a_person_can_answer_its_requests(standin, api, tmp_path):
    standin.brain = ByHand(tmp_path)
    (tmp_path / "001-worker.answer.json").write_text('[{"bash": {"command": "ls"}}]')
    (made,) = (await standin.model(api).complete(HELLO, TOOLS)).message.calls
    assert (made.name, made.arguments) == ("bash", '{"command": "ls"}')
    assert "==== user\nhello" in (tmp_path / "001-worker.request.txt").read_text()
