from pathlib import Path

import pytest
from structlog.testing import capture_logs

from engine.domain.errors import Refused, Unavailable
from integrations.machines import MachineSettings, open_machine
from integrations.machines.images import DEFAULT_IMAGE, DOCKERFILE
from tests.machines.helpers import succeed


def make_base(podman, tmp_path, apt_get):
    """The test image under the base image's name, with another program for apt-get: tests are offline."""
    (tmp_path / "Dockerfile").write_text(f"FROM {podman.image}\nRUN ln -sf {apt_get} /usr/bin/apt-get\n")
    base = f"docker.io/library/{DOCKERFILE.split()[1].decode()}"
    podman.run("build", "--network=none", "--pull=never", f"--tag={base}", tmp_path)


async def test_the_default_image_is_built_once_and_a_failed_build_is_reported(podman, state, tmp_path):
    settings = MachineSettings(kind="docker", docker_host=podman.host)
    make_base(podman, tmp_path, apt_get="/bin/false")
    with pytest.raises(Unavailable, match=r"could not be built.*apt-get"):
        async with open_machine(settings, state):
            pass

    make_base(podman, tmp_path, apt_get="/bin/true")
    with capture_logs() as logs:
        for _ in range(2):
            async with open_machine(settings, state):
                pass

    assert [entry["image"] for entry in logs if "building" in entry["event"]] == [DEFAULT_IMAGE]


async def test_an_image_that_cannot_be_pulled_is_reported(podman, state):
    # No registry takes capitals, so the engine gives up without seconds of retries.
    settings = MachineSettings(kind="docker", docker_host=podman.host, image="127.0.0.1:1/Missing")
    with pytest.raises(Unavailable, match="could not be pulled"):
        async with open_machine(settings, state):
            pass


async def test_a_call_may_name_its_image_and_is_refused_one_that_cannot_be_used(podman, state, tmp_path):
    image, socket = "localhost/named:1", tmp_path / "engine"
    socket.symlink_to(Path(podman.host.removeprefix("unix://")))

    def build(step):
        (tmp_path / "Dockerfile").write_text(f"FROM {podman.image}\n{step}\n")
        podman.run("build", "--network=none", "--pull=never", f"--tag={image}", tmp_path)

    settings = MachineSettings(kind="docker", docker_host=f"unix://{socket}", image=podman.image)
    async with open_machine(settings, state) as machine:
        with pytest.raises(Refused, match=r"127.0.0.1:1/missing could not be pulled.*Check its name"):
            await machine.open("work", image="127.0.0.1:1/missing")
        with pytest.raises(Refused, match="not the name of an image"):
            await machine.toolchain("../containers/x")
        build("RUN rm /usr/bin/git")
        with pytest.raises(Refused, match=f"{image} cannot be used.*has no git"):
            await machine.toolchain(image)
        assert await machine.workspaces() == []

        build("ENV FLAVOUR=named")
        assert await succeed(await machine.open("work", image=image), "echo $FLAVOUR") == "named"
        assert await machine.toolchain(image) != await machine.toolchain()

        away = socket.rename(tmp_path / "away")
        with pytest.raises(Unavailable, match="engine"):
            await machine.toolchain("localhost/named:2")
        away.rename(socket)


@pytest.mark.usefixtures("bubblewrap")
async def test_bubblewrap_refuses_an_image(state):
    async with open_machine(MachineSettings(kind="bubblewrap"), state) as machine:
        with pytest.raises(Refused, match=r"node:22.*set kind to docker"):
            await machine.open("work", image="node:22")
