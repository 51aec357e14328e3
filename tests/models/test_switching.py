"""A history goes on with another model, API or provider."""

import json
import random
import re

import pytest

from engine.domain.errors import Refused
from engine.domain.model import Message, ToolCall
from tests.models.talk import HELLO, IMAGE, TOOLS, completion, error, fine, step


def stored_step(call_id, **private):
    asked = Message("assistant", "", (ToolCall(call_id, "bash", "{}"),), private=private)
    return [asked, Message("tool", "done", call_id=call_id)]


def thoughts(request):
    return [message.get("reasoning_content") or None for message in request.messages if message["role"] == "assistant"]


def sent(request):
    return json.dumps(request.body.get("messages") or request.body["input"]).removesuffix("]")


async def test_each_model_gets_its_own_reasoning_only_and_the_same_bytes_as_before(standin):
    standin.thinks, chance = True, random.Random(1)
    models = {(api, name): standin.model(api, name) for api in ("chat", "responses") for name in "ab"}
    history, makers, last = HELLO, [], {}
    for _ in range(24):
        maker = chance.choice(list(models))
        history = await step(models[maker], history + [Message("user", "news")] * chance.randrange(3))
        request = standin.requests[-1]
        assert thoughts(request) == [f"private thought {n}" if m == maker else None for n, m in enumerate(makers, 1)]
        assert sent(request).startswith(last.get(maker, ""))
        makers.append(maker)
        last[maker] = sent(request)
    assert standin.rejections == [] and len(standin.requests) <= 24 + 2


async def test_the_same_name_at_another_address_is_another_model(standin, server, api):
    standin.thinks = True
    server.answers = [fine(api)]
    await server.model(api).complete(await step(standin.model(api), HELLO), TOOLS)
    assert "private thought" not in str(server.bodies) and "Looking." in str(server.bodies)


async def test_reasoning_that_its_own_server_refuses_stays_out_even_after_a_restart(standin):
    standin.thinks = True
    history = await step(standin.model("responses"), HELLO)
    standin.change_organisation()
    for _ in range(2):
        history = await step(standin.model("responses"), history)
    _, refused, again, later = standin.requests
    assert [*map(thoughts, (refused, again, later))] == [["private thought 1"], [None], [None, "private thought 2"]]
    assert sent(later).startswith(sent(again)) and standin.rejections == []


async def test_another_servers_ids_are_made_short_plain_and_unique(standin, api):
    ids = ["functions.bash:0", "functions.bash:0", "x" * 400]
    await step(standin.model(api), HELLO + [message for name in ids for message in stored_step(name, maker="other")])
    new = {message["tool_call_id"] for message in standin.requests[0].messages if message["role"] == "tool"}
    assert len(new) == 3 and all(re.fullmatch("[a-z0-9]{9}", name) for name in new)


async def test_a_history_that_names_no_maker_is_replayed_on_chat_until_it_is_refused(server):
    reasoning = {"reasoning_content": "a", "reasoning": "b", "reasoning_details": [{"id": "old"}]}
    history = HELLO + stored_step("old", **reasoning, call_extras={"old": {"extra_content": "signed"}})
    server.answers = [fine("responses")]
    await step(server.model("responses"), history)
    assert "old" not in str(server.bodies.pop())

    for refusal in [
        "property 'reasoning_content' is unsupported",
        "Corrupted thought signature.",
        "Tool call id was old but must be a-z, A-Z, 0-9, with a length of 9.",
        "Invalid 'messages[2].tool_calls[0].id': string too long.",
        "`tool_use` ids must be unique",
    ]:
        server.answers = [error(400, message=refusal), fine("chat")]
        await step(server.model(), history)
        first, second = (body["messages"][2] for body in server.bodies[-2:])
        assert first.items() >= reasoning.items() and first["tool_calls"][0]["extra_content"] == "signed"
        assert second.keys() == {"role", "content", "tool_calls"} and "old" not in str(second)

    server.answers = [error(400, message="Corrupted thought signature.") for _ in range(2)]
    with pytest.raises(Refused, match="Corrupted"):
        await step(server.model(), history)


async def test_gemini_gets_its_own_signatures_and_a_placeholder_for_the_rest(server):
    signed = {"id": "g", "function": {"name": "bash"}, "extra_content": {"google": {"thought_signature": "real"}}}
    missing = error(400, message="Function call is missing a thought_signature in functionCall parts.")
    model, server.answers = server.model(), [missing, completion(tool_calls=[signed]), fine("chat")]
    await step(model, await step(model, HELLO + stored_step("a", maker="other")))
    signatures = re.findall(r"'thought_signature': '(\w+)'", str(server.bodies[-1]))
    assert signatures == ["skip_thought_signature_validator", "real"]


async def test_a_server_that_wants_no_user_after_a_tool(server):
    server.answers = [error(400, message="Unexpected role 'user' after role 'tool'"), fine("chat")]
    await step(server.model(), [*HELLO, *stored_step("a"), Message("user", "news")])
    assert [message["role"] for message in server.bodies[-1]["messages"][-3:]] == ["tool", "assistant", "user"]


async def test_adjacent_user_messages_are_joined_with_their_images(standin, api):
    await step(standin.model(api), [*HELLO, Message("user", "look", images=(IMAGE,)), Message("user", "more")])
    (request,) = standin.requests
    assert (len(request.messages), request.news, request.images) == (2, "hello\n\nlook\n\nmore", [IMAGE])
