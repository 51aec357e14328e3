"""From the settings to each role's requests."""

from contextlib import AsyncExitStack

import pytest

from bot.minds import open_minds
from bot.settings import ROLES, Environment, Models
from engine.domain.errors import Unavailable
from tests.models.talk import HELLO, TOOLS


def environment(standin, **variables):
    unset = dict.fromkeys(name for name in Environment.model_fields if name.endswith(("_base_url", "_api_key")))
    shared = {"openai_base_url": standin.base_url, "openai_api_key": standin.api_key}
    return Environment(_env_file=None, **unset | shared | variables)


async def test_each_role_has_its_model_api_and_effort(standin):
    router = {"name": "light", "api": "chat", "reasoning": "low"}
    models = Models(api="responses", router=router, worker="strong", review="strict")
    async with AsyncExitStack() as stack:
        minds = await open_minds(stack, models, environment(standin))
        for role in ROLES:
            await getattr(minds, role).model.complete(HELLO, TOOLS, f"{role}:C0123")
    asked = {
        role: (r.model, r.api, r.body.get("reasoning_effort")) for role, r in zip(ROLES, standin.requests, strict=True)
    }
    assert asked["router"] == asked["triage"] == ("light", "chat", "low")
    assert (asked["worker"], asked["review"]) == (("strong", "responses", None), ("strict", "responses", None))
    keys = {request.body.get("prompt_cache_key") for request in standin.requests if request.api == "responses"}
    assert len(keys) == 2 and "C0123" not in str(keys)
    assert not any("prompt_cache_key" in request.body for request in standin.requests if request.api == "chat")


async def test_a_refused_key_is_named_by_its_own_variable(standin):
    async with AsyncExitStack() as stack:
        wrong = environment(standin, hushfix_worker_api_key="wrong")
        minds = await open_minds(stack, Models(router="light", worker="strong"), wrong)
        assert (await minds.router.model.complete(HELLO, TOOLS)).message.calls
        with pytest.raises(Unavailable, match="HUSHFIX_WORKER_API_KEY"):
            await minds.review.model.complete(HELLO, TOOLS)
