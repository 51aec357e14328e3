"""What each way in which a server fails becomes."""

import pytest
from aiohttp import web

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import CutOff, Message, NoAnswer, Overflow
from tests.models.talk import HELLO, IMAGE, TOOLS, completion, error, fine, response, said

USE_RESPONSES = "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead."
LIMIT = "This model's maximum context length is 1000 tokens. However,"
OVERFLOWS = [
    (400, {"code": "context_length_exceeded", "message": f"{LIMIT} your messages resulted in 4000 tokens."}, 0.25),
    (400, {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}, None),
    (400, {"message": f"{LIMIT} you requested 2200 tokens (2000 in the messages, 200 in the completion)."}, 0.4),
    (400, {"message": f"{LIMIT} you requested 2200 tokens (200 in the messages, 2000 in the completion)."}, None),
    (400, {"message": f"{LIMIT} you requested about 2000 tokens (1900 of text input, 100 of tool input)."}, 0.5),
    (400, {"code": 400, "message": f"{LIMIT} your request has 2000 input tokens."}, 0.5),
    (400, {"message": f"{LIMIT} you requested 0 output tokens and your prompt contains at least 1001 input"}, None),
    (400, {"message": "You passed 1001 input tokens. However, the model's context length is only 1000 tokens"}, None),
    (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 2000, "n_ctx": 1000}, 0.5),
    (500, {"message": "Context size has been exceeded."}, None),
    (400, {"message": "prompt is too long: 2000 tokens > 1000 maximum"}, 0.5),
    (400, {"message": "The input token count (2000) exceeds the maximum number of tokens allowed (1000)."}, 0.5),
    (400, {"message": "Prompt contains 2000 tokens and 0 draft tokens, too large for model with 1000 maximum"}, 0.5),
    (400, {"message": "Please reduce the length of the messages or completion."}, None),
    (413, {"message": "Request too large for model `m-70b` on tokens per minute: Limit 1000, Requested 2000"}, 0.5),
    (400, "Trying to keep the first 2000 tokens. However, the model is loaded with context length of only 1000", 0.5),
    (413, "Request Entity Too Large", None),
    (200, {"code": "context_length_exceeded"}, None),
]
FAILURES = [
    (lambda: error(429, type="insufficient_quota", message="x"), Unavailable, "out of quota"),
    (lambda: error(402, message="Insufficient Balance"), Unavailable, "out of quota"),
    (lambda: error(400, message="Your credit balance is too low."), Unavailable, "out of quota"),
    (lambda: error(429, message="Rate limit reached: Limit 60, Used 58, Requested 12"), Unavailable, "rate limited"),
    (lambda: error(401, message="Incorrect key"), Unavailable, "THE_KEY"),
    (lambda: error(400, message="Please pass a valid API key"), Unavailable, "THE_KEY"),
    (lambda: error(500, message="Failed to parse input at pos 9: maximum context length"), NoAnswer, "cannot read"),
    (lambda: error(404, code="model_not_found"), Unavailable, "'name' .* THE_URL"),
    (lambda: error(404, message="This model is only supported in v1/responses."), Unavailable, 'api = "responses"'),
    (lambda: web.Response(status=502, text="<html>"), Unavailable, "is down"),
    (lambda: web.Response(text="<html>", content_type="text/html"), NoAnswer, "sends no .*THE_URL"),
    (lambda: web.json_response({"choices": [], "output": None}), NoAnswer, "sends no"),
    (lambda: error(200, code=502, message="upstream"), Unavailable, "is down"),
    (lambda: response(status="failed", error={"code": "server_error"}), Unavailable, "is down"),
    (lambda: response(status="failed", error={"code": "invalid_prompt", "message": "No."}), Refused, r"\(No.\)"),
    (lambda: web.json_response([{"error": {"message": "In a list."}}], status=400), Refused, r"\(In a list.\)"),
    (lambda: error(400, message="tools are off"), Refused, "tools are off"),
]


async def test_each_failure_is_named_and_not_retried_here(server, api):
    for count, (answer, kind, words) in enumerate(FAILURES, 1):
        server.answers = [answer()]
        with pytest.raises(kind, match=words) as raised:
            await server.model(api).complete(HELLO, TOOLS)
        assert len(server.bodies) == count and raised.type is kind
        assert words != "rate limited" or raised.value.retry_after == 7


async def test_each_servers_overflow_with_the_share_that_would_fit(server, api):
    for status, body, share in OVERFLOWS:
        server.answers = [web.json_response({"error": body}, status=status)]
        with pytest.raises(Overflow) as raised:
            await server.model(api).complete(HELLO, TOOLS)
        assert raised.value.share == share, body


async def test_a_server_that_never_answers_and_one_that_is_gone(server):
    with pytest.raises(NoAnswer, match="does not answer"):
        await server.model(timeout=0.05).complete(HELLO, TOOLS)
    await server.stop()
    with pytest.raises(Unavailable, match=r"cannot be reached.*THE_URL"):
        await server.model().complete(HELLO, TOOLS)
    await server.start()


async def test_an_answer_that_ends_early_with_nothing_usable(server):
    thought = {"type": "reasoning", "id": "rs", "encrypted_content": "x"}
    half_a_call = [{"id": "a", "function": {"name": "bash", "arguments": '{"comm'}}]
    for api, answer, kind in [
        ("chat", completion("length", reasoning_content="hm"), CutOff),
        ("chat", completion("length", content="<think>hm"), CutOff),
        ("chat", completion("length", tool_calls=half_a_call), CutOff),
        ("chat", completion("content_filter"), Refused),
        ("chat", completion(refusal="I cannot."), Refused),
        ("chat", web.json_response({"error": "upstream timeout"}), NoAnswer),
        ("chat", web.json_response({"error": {"type": "invalid_request_error"}}), Refused),
        ("chat", completion("error", content="Half"), NoAnswer),
        (
            "responses",
            response(thought, status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
            CutOff,
        ),
        ("responses", response(status="incomplete", incomplete_details={"reason": "content_filter"}), Refused),
        ("responses", response(said("", content=[{"type": "refusal", "refusal": "I cannot."}])), Refused),
        ("responses", response(thought, status="cancelled"), NoAnswer),
    ]:
        server.answers = [answer]
        with pytest.raises(kind) as raised:
            await server.model(api).complete(HELLO, TOOLS)
        assert raised.type is kind


async def test_a_cut_answer_is_kept_if_it_says_something_or_the_history_is_not_to_blame(server):
    rambled = {"usage": {"prompt_tokens": 100, "completion_tokens": 8000}}
    server.answers = [completion("length", content="So far"), completion("length", rambled)]
    assert (await server.model().complete(HELLO, TOOLS)).message.text == "So far"
    assert (await server.model().complete(HELLO, TOOLS)).tokens.output == 8000


async def test_reasoning_is_switched_off_where_it_rules_out_tools(server):
    model = server.model()
    server.answers = [error(400, param="reasoning_effort"), completion(content="a"), completion(content="b")]
    assert [(await model.complete(HELLO, TOOLS)).message.text for _ in range(2)] == ["a", "b"]
    assert [body.get("reasoning_effort") for body in server.bodies] == [None, "none", "none"]


async def test_a_model_that_must_reason_or_was_told_to_needs_responses(server):
    server.answers = [error(400, message=USE_RESPONSES), error(400, param="reasoning_effort", message="Not 'none'.")]
    with pytest.raises(Unavailable, match='api = "responses"'):
        await server.model().complete(HELLO, TOOLS)
    server.answers = [error(400, message=USE_RESPONSES), error(400, param="reasoning.effort", message="Not 'lots'.")]
    with pytest.raises(Unavailable, match='api = "responses"'):
        await server.model(reasoning="high").complete(HELLO, TOOLS)
    with pytest.raises(Unavailable, match="check `reasoning`"):
        await server.model("responses", reasoning="lots").complete(HELLO, TOOLS)


async def test_fields_that_a_server_refuses_are_left_out_from_then_on(server):
    model = server.model("responses")
    server.answers = [error(400, param="prompt_cache_key"), error(400, param="include")]
    server.answers += [fine("responses"), fine("responses")]
    for _ in range(2):
        await model.complete(HELLO, TOOLS, "router:C1")
    assert [len({"prompt_cache_key", "include"} & body.keys()) for body in server.bodies] == [2, 1, 0, 0]


async def test_only_a_model_that_sees_no_images_is_never_shown_one_again(server, api):
    model, look = server.model(api), [Message("user", "look", images=(IMAGE,))]
    server.answers = [error(400, message="Bad image."), fine(api), error(413), fine(api)]
    server.answers += [error(400, code="context_length_exceeded")]
    server.answers += [error(500, message="image input is not supported"), fine(api), fine(api)]
    for _ in range(2):
        await model.complete(look, TOOLS)
    with pytest.raises(Overflow):
        await model.complete(look, TOOLS)
    for _ in range(2):
        await model.complete(look, TOOLS)
    assert [IMAGE in str(body) for body in server.bodies] == [True, False, True, False, True, True, False, False]
    assert "cannot see the images" in str(server.bodies[-1])
