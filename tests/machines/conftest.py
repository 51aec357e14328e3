import shutil

import pytest
import pytest_asyncio

from integrations.machines import MachineSettings, open_machine
from tests.machines.joined import joined_machine


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture(params=["bubblewrap", "docker"])
def settings(request):
    """Makes settings for each kind of sandbox in turn."""
    return settings_for(request, request.param)


@pytest.fixture(params=["bubblewrap", "docker", "joined"])
def any_machine(request, state):
    """Opens each kind of Machine in turn, with changes to its settings. The joined one is a member of the pool."""
    opening = joined_machine if request.param == "joined" else open_machine
    settings = settings_for(request, "bubblewrap" if request.param == "joined" else request.param)
    return lambda **changes: opening(settings(**changes), state)


def settings_for(request, kind):
    base = {"kind": kind}
    if kind == "docker":
        engine = request.getfixturevalue("podman")
        base |= {"docker_host": engine.host, "image": engine.image}
    else:
        request.getfixturevalue("bubblewrap")
    return lambda **changes: MachineSettings(**base | changes)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
async def machine(settings, state):
    async with open_machine(settings(), state) as machine:
        yield machine


@pytest_asyncio.fixture(params=["bubblewrap", "docker"], scope="module", loop_scope="module")
async def shared_machine(request, tmp_path_factory):
    """Saves each test the trial at a Machine's start. Its tests run in the module's event loop."""
    async with open_machine(settings_for(request, request.param)(), tmp_path_factory.mktemp("state")) as machine:
        yield machine


@pytest.fixture
async def sandbox(machine):
    return await machine.open("work")
