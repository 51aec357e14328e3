"""Reading answers and their counts, and sending them back."""

from engine.domain.model import Message, Tokens
from tests.models.talk import HELLO, TOOLS, completion, response, said, step

CHAT = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


async def test_sloppy_answers_are_made_fit_to_send_back(server):
    made = [{"id": "same", "function": {"name": "bash", "arguments": text}} for text in ('{"a', {"a": 1})]
    server.answers = [completion(content="<think>hm</think> Hi", reasoning_content="", tool_calls=made) for _ in "abc"]

    history = HELLO
    for _ in range(3):
        history = await step(server.model(), history)

    first, second = (message for message in server.bodies[-1]["messages"] if message["role"] == "assistant")
    assert (first["content"], first["reasoning_content"]) == ("Hi", "")
    assert [made["function"]["arguments"] for made in first["tool_calls"]] == ["{}", '{"a": 1}']
    assert len({made["id"] for made in first["tool_calls"] + second["tool_calls"]}) == 4


async def test_a_responses_items_go_back_in_their_order_without_reasoning_that_would_be_refused(server):
    def thought(name, **fields):
        return {"type": "reasoning", "id": name, "summary": [], "encrypted_content": f"sealed {name}"} | fields

    made = {"type": "function_call", "id": "fc", "call_id": "c", "name": "bash", "arguments": "{}"}
    kept = [thought("r1"), said("One.", id="m1", phase="commentary"), thought("r2"), made, said("Two.", id="m2")]
    unsealed, unknown, last = thought("r0", encrypted_content=None), {"type": "novelty"}, thought("r3")
    server.answers = [response(unsealed, unknown, *kept, last), response(last), response()]

    history = await step(server.model("responses"), HELLO)
    assert history[2].text == "One.\n\nTwo."
    history = await step(server.model("responses"), history)
    await step(server.model("responses"), [*history, Message("user", "go on")])

    *items, result, empty, _ = server.bodies[-1]["input"][2:]
    assert [item["id"] for item in items] == ["r1", "m1", "r2", "fc", "m2"]
    assert (items[0], items[3], items[1]["phase"]) == (kept[0], made, "commentary")
    assert [items[1]["content"][0]["text"], items[4]["content"][0]["text"]] == ["One.", "Two."]
    assert (result["call_id"], empty["content"]) == ("c", "(nothing)")


async def test_each_servers_counts(server):
    for counts, tokens in [
        ({"usage": CHAT | {"prompt_tokens_details": {"cached_tokens": 64}}}, Tokens(100, 64, 20)),
        ({"usage": CHAT | {"prompt_cache_hit_tokens": 64, "prompt_cache_miss_tokens": 36}}, Tokens(100, 64, 20)),
        ({"usage": CHAT, "timings": {"cache_n": 64}}, Tokens(100, 64, 20)),
        ({"usage": CHAT | {"prompt_tokens_details": None}}, Tokens(100, 0, 20)),
        ({"usage": CHAT | {"total_tokens": 500}}, Tokens(100, 0, 400)),
        ({"usage": CHAT | {"prompt_tokens": None, "prompt_cache_hit_tokens": 900}}, Tokens(100, 100, 20)),
    ]:
        server.answers = [completion(counts=counts, content="Hi")]
        assert (await server.model().complete(HELLO, TOOLS)).tokens == tokens
    usage = {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 64}}
    server.answers = [response(said("Hi"), usage=usage)]
    assert (await server.model("responses").complete(HELLO, TOOLS)).tokens == Tokens(100, 64, 20)


async def test_absent_and_senseless_counts_are_estimated(server):
    junk = [0, -5, "many", True, [1], {}, 10**30, float("nan"), float("inf")]
    for usage in [None, "none", [], *(dict.fromkeys([*CHAT, "prompt_tokens_details"], value) for value in junk)]:
        server.answers = [completion(counts={"usage": usage}, content="x" * 300)]
        tokens = (await server.model().complete([Message("user", "x" * 3000)], TOOLS)).tokens
        assert 1000 < tokens.input < 1100 and 100 <= tokens.output < 110 and tokens.cached == 0
