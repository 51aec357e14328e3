import pytest
from structlog.testing import capture_logs

from engine.domain.errors import Unavailable
from integrations.machines import MachineSettings, open_machine
from integrations.machines.images import DEFAULT_IMAGE, DOCKERFILE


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
    settings = MachineSettings(kind="docker", docker_host=podman.host, image="127.0.0.1:1/missing")
    with pytest.raises(Unavailable, match="could not be pulled"):
        async with open_machine(settings, state):
            pass
