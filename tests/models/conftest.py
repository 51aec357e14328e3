import asyncio

import pytest

from integrations.models.client import ServedModel, connect
from integrations.models.endpoint import Endpoint
from integrations.standins.model import ModelStandin, call, say
from integrations.standins.server import LoopbackServer


@pytest.fixture(params=["chat", "responses"])
def api(request):
    return request.param


def models_at(client, endpoint):
    def model(api="chat", name="name", timeout=60, **options):
        return ServedModel(client, endpoint, name, api=api, timeout=timeout, **options)

    return model


@pytest.fixture
async def server():
    """Gives the answers that a test has put in `answers`, and then none."""

    async def serve(request):
        server.bodies.append(await request.json())
        return server.answers.pop(0) if server.answers else await asyncio.Future()

    server = LoopbackServer()
    server.answers, server.bodies = [], []
    server.app.router.add_post("/{api:chat/completions|responses}", serve)
    async with server:
        endpoint = Endpoint(server.url, "key", "THE_URL", "THE_KEY")
        async with connect(endpoint) as client:
            server.model = models_at(client, endpoint)
            yield server


@pytest.fixture
async def standin():
    async def brain(_request):
        return say("Looking.") + call("bash", command="ls") + call("bash", command="pwd")

    async with ModelStandin(brain) as standin:
        endpoint = Endpoint(standin.base_url, standin.api_key, "THE_URL", "THE_KEY")
        async with connect(endpoint) as standin.client:
            standin.model = models_at(standin.client, endpoint)
            yield standin
