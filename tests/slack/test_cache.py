import asyncio

from bot.slack.cache import Cache


async def test_an_answer_from_before_a_change_is_neither_given_nor_kept():
    asked, may_answer = asyncio.Event(), asyncio.Event()
    state = {"C1": "public"}

    async def load(key):
        answer = state[key]
        asked.set()
        await may_answer.wait()
        return answer

    cache = Cache(load, lifetime=60)
    lookup = asyncio.create_task(cache.get("C1"))
    await asked.wait()
    state["C1"] = "shared"
    cache.forget("C1")
    may_answer.set()

    assert await lookup == await cache.get("C1") == "shared"


async def test_a_caller_that_gives_up_does_not_fail_the_others():
    asked, may_answer = asyncio.Event(), asyncio.Event()

    async def load(key):
        asked.set()
        await may_answer.wait()
        return key

    cache = Cache(load, lifetime=60)
    impatient, patient = (asyncio.create_task(cache.get("C1")) for _ in range(2))
    await asked.wait()
    impatient.cancel()
    may_answer.set()

    assert await patient == "C1"
