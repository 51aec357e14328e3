"""Sandboxes made by Docker or Podman."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from aiodocker import Docker, DockerError
from aiodocker.containers import DockerContainer
from aiodocker.stream import Stream
from aiohttp import ClientError, ClientTimeout

from engine.domain.errors import Refused, Unavailable
from engine.domain.machine import HOME, WORKSPACE
from integrations.machines.environment import HOSTNAME
from integrations.machines.images import image_id
from integrations.machines.launcher import SPARE_PROCESSES, Launcher, Link, Plan, User, host_user, supervisor_command
from integrations.machines.settings import MachineSettings
from integrations.machines.volumes import RUN_LABEL, STATE_LABEL, Volumes

ANSWER_SECONDS = 10
REQUEST_TIMEOUT = ClientTimeout(total=120)
STDOUT = 1


class NoEngine(Unavailable):
    pass


class AttachedLink:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._complaint = b""

    async def read(self) -> bytes:
        with suppress(ClientError):
            while message := await self._stream.read_out():
                if message.stream == STDOUT:
                    return message.data
                self._complaint = (self._complaint + message.data)[-500:]
        raise OSError(self._complaint.decode(errors="replace").strip() or "its container ended")

    async def write(self, data: bytes) -> None:
        try:
            await self._stream.write_in(data)
        except (AssertionError, RuntimeError) as error:  # how aiodocker reports a lost connection
            raise OSError("its container ended") from error


class Containers:
    kind = "docker"
    may_overlay = True
    advice = (
        "The image needs bash, git and python3 (3.8 or newer), and the engine must see the state folder "
        "at the same path as Hushfix does. Or set kind to bubblewrap under [sandbox]."
    )

    def __init__(self, settings: MachineSettings, run: Path, image: str, security: list[str], api_version: str) -> None:
        self.identity = image
        # A rootless engine maps a container's root to the user who runs it.
        self.user = User(0, 0) if "name=rootless" in security else host_user()
        self._users = "host" if "name=userns" in security else ""
        self._settings = settings
        self._labels = {STATE_LABEL: str(run.parent), RUN_LABEL: run.name}
        self._api_version = api_version
        self.volumes = Volumes(run, self._labels, image, self._users)

    async def with_image(self, image: str) -> Launcher:
        other = copy.copy(self)
        with engine_errors():
            async with client(self._settings.docker_host, self._api_version) as docker:
                other.identity = await image_id(docker, image)
        return other

    @asynccontextmanager
    async def launch(self, plan: Plan) -> AsyncIterator[Link]:
        with engine_errors():
            # One client a sandbox: a client has 100 connections, and each sandbox holds one.
            async with (
                client(self._settings.docker_host, self._api_version) as docker,
                self.volumes.mounts(docker, plan.mounts) as mounts,
            ):
                container = await docker.containers.create(self._configuration(plan, mounts))
                stream = container.attach(stdin=True, stdout=True, stderr=True)
                try:
                    await stream.__aenter__()
                    await container.start()
                    yield AttachedLink(stream)
                finally:
                    with suppress(AssertionError, OSError):  # the connection is already lost
                        await stream.close()
                    await remove(container)

    def _configuration(self, plan: Plan, mounts: list[dict[str, Any]]) -> dict[str, Any]:
        memory = self._settings.memory_mb * 2**20
        return {
            "Image": self.identity,
            "Entrypoint": supervisor_command("python3", self._settings, plan, (WORKSPACE, HOME, "/tmp", "/var/tmp")),
            "Env": [f"{name}={value}" for name, value in plan.environment.items()],
            "User": f"{self.user.uid}:{self.user.gid}",
            "Hostname": HOSTNAME,
            "WorkingDir": "/",
            "Labels": self._labels,
            "Healthcheck": {"Test": ["NONE"]},
            # Stdin closes with the service's connection, so the sandbox does not outlive the service.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            "StopSignal": "SIGKILL",
            "HostConfig": {
                "Mounts": mounts,
                "NetworkMode": "none",
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges", "label=disable"],  # SELinux would deny the mounts
                "UsernsMode": self._users,
                "Memory": memory,
                "MemorySwap": memory,
                "ShmSize": memory // 4,
                "PidsLimit": self._settings.processes + SPARE_PROCESSES,
                "LogConfig": {"Type": "none"},  # or the engine would keep a copy of all output
                "Init": False,
                "AutoRemove": True,
            },
        }


@asynccontextmanager
async def open_containers(settings: MachineSettings, run: Path) -> AsyncIterator[Containers]:
    """Raises `NoEngine` if none answers."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS), client(settings.docker_host) as docker:
            security = (await docker.system.info()).get("SecurityOptions") or []
    except (DockerError, ClientError, OSError, ValueError) as error:
        raise NoEngine(
            f"No container engine answers ({str(error) or 'timed out'}). Start Docker or Podman's socket, "
            "or set docker_host under [sandbox]."
        ) from error
    with engine_errors():
        async with client(settings.docker_host, docker.api_version) as docker:
            await clear_leftovers(docker, run.parent)
            try:
                image = await image_id(docker, settings.image)
            except Refused as error:
                advice = "Under [sandbox], set image to one that the engine has, or kind to bubblewrap."
                raise Unavailable(f"{error} {advice}") from error
            containers = Containers(settings, run, image, security, docker.api_version)
            await containers.volumes.clear_leftovers(docker)
    yield containers


def client(address: str | None, api_version: str = "auto") -> Docker:
    try:
        return Docker(address, timeout=REQUEST_TIMEOUT, api_version=api_version)
    except AssertionError:  # aiodocker found no Docker, and does not look for Podman
        for runtime in (Path(f"/run/user/{os.getuid()}"), Path("/run")):
            if (socket := runtime / "podman/podman.sock").is_socket():
                return client(f"unix://{socket}", api_version)
        raise OSError("no socket was found") from None


async def clear_leftovers(docker: Docker, runs: Path) -> None:
    """Remove this state folder's containers whose service is dead, and whose run folder is thus gone."""
    for container in await docker.containers.list(all=True, filters={"label": [f"{STATE_LABEL}={runs}"]}):
        if not (runs / container["Labels"][RUN_LABEL]).exists():
            await remove(container)


async def remove(container: DockerContainer, retries: int = 2) -> None:
    try:
        await container.delete(force=True, v=True)
    except DockerError as error:
        if error.status in (404, 409):  # it has removed itself, or is doing so
            return
        if not retries:
            raise
        await remove(container, retries - 1)  # Podman fails to kill one that has just ended


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except (DockerError, ClientError, TimeoutError) as error:
        raise Unavailable(f"The container engine failed: {str(error) or 'timed out'}") from error
