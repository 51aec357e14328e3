import shutil

import pytest

from integrations.machines import MachineSettings, open_machine


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture(params=["bubblewrap", "docker"])
def settings(request):
    """Makes settings for each kind of sandbox in turn."""
    base = {"kind": request.param}
    if request.param == "docker":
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


@pytest.fixture
async def sandbox(machine):
    return await machine.open("work")
