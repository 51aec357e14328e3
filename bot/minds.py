"""Gives each role its model."""

from contextlib import AsyncExitStack

from bot.settings import ROLES, Environment, Models, RoleModel
from engine.domain.model import Mind, Minds
from integrations.models.client import ServedModel, connect

_SECONDS = {"router": 180, "triage": 180, "worker": 900, "review": 900}
# The Router's is small on purpose: what it needs comes from the store with each batch.
_CONTEXT_TOKENS = {"router": 12_000, "triage": 24_000, "worker": 100_000, "review": 100_000}


async def open_minds(stack: AsyncExitStack, models: Models, environment: Environment) -> Minds:
    minds, clients = {}, {}
    for role, fallback in ROLES.items():
        chosen: RoleModel = getattr(models, role) or getattr(models, str(fallback))
        endpoint = environment.endpoint(role)
        if (access := (endpoint.base_url, endpoint.key)) not in clients:
            clients[access] = await stack.enter_async_context(connect(endpoint))
        api = chosen.api or models.api
        model = ServedModel(
            clients[access], endpoint, chosen.name, api=api, timeout=_SECONDS[role], reasoning=chosen.reasoning
        )
        minds[role] = Mind(role, model, chosen.context_tokens or _CONTEXT_TOKENS[role])
    return Minds(**minds)
