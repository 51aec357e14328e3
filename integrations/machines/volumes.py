"""A container's mounts. An overlay is a volume of the engine's `local` driver, which lasts for one sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from aiodocker import Docker, DockerError

from integrations.machines.folders import delete_tree, unused_name
from integrations.machines.launcher import Mount

STATE_LABEL, RUN_LABEL = "hushfix.state", "hushfix.run"
RELEASE_SECONDS = 30


class Volumes:
    def __init__(self, run: Path, labels: Mapping[str, str], own_image: str, users: str) -> None:
        self._runs = run.parent
        # The kernel's work folders are root's, so they lie apart from what the service can delete by itself.
        self._work = run.parent.with_name("overlays") / run.name
        self._labels = labels
        self._own_image = own_image
        self._users = users

    @asynccontextmanager
    async def mounts(self, docker: Docker, mounts: Sequence[Mount]) -> AsyncIterator[list[dict[str, Any]]]:
        async with AsyncExitStack() as stack:
            scratch = unused_name(self._work)
            stack.push_async_callback(self._delete_work, docker, scratch)
            described = []
            for mount in mounts:
                source: dict[str, Any] = {"Type": "bind", "Source": str(mount.source)}
                if mount.lowers:
                    name = await self._create(docker, mount, unused_name(scratch))
                    stack.push_async_callback(remove, docker, name)
                    source = {"Type": "volume", "Source": name, "VolumeOptions": {"NoCopy": True}}
                described.append(source | {"Target": mount.target, "ReadOnly": not mount.writable})
            yield described

    async def clear_leftovers(self, docker: Docker) -> None:
        """Remove those of dead services, whose run folder is gone."""
        listed = await volumes_of(docker).list(filters={"label": [f"{STATE_LABEL}={self._runs}"]})
        for volume in listed["Volumes"] or []:
            if not (self._runs / volume["Labels"][RUN_LABEL]).exists():
                await remove(docker, volume["Name"])
        for work in self._work.parent.glob("*"):
            if not (self._runs / work.name).exists():
                await self._delete_work(docker, work)

    async def _create(self, docker: Docker, mount: Mount, work: Path) -> str:
        work.mkdir(parents=True)
        name = f"hushfix-{work.name}"
        options = {"type": "overlay", "device": "overlay", "o": mount.overlay_options(work)}
        await volumes_of(docker).create(
            {"Name": name, "Driver": "local", "DriverOpts": options, "Labels": self._labels}
        )
        return name

    async def _delete_work(self, docker: Docker, folder: Path) -> None:
        if os.getuid() and any(folder.glob("*/*")):
            container = await docker.containers.create(
                self._as_root(["find", "/work", "-mindepth", "1", "-delete"], folder)
            )
            try:
                await container.start()
                await container.wait()
            finally:
                await container.delete(force=True, v=True)
        if folder.exists():
            await delete_tree(folder)

    def _as_root(self, command: list[str], folder: Path) -> dict[str, Any]:
        return {
            "Image": self._own_image,
            "Entrypoint": command,
            "User": "0:0",
            "Labels": self._labels,
            "HostConfig": {
                "Mounts": [{"Type": "bind", "Source": str(folder), "Target": "/work"}],
                "NetworkMode": "none",
                "SecurityOpt": ["no-new-privileges", "label=disable"],
                "UsernsMode": self._users,
            },
        }


def volumes_of(docker: Docker) -> Any:
    return docker.volumes  # which aiodocker has not typed


async def remove(docker: Docker, name: str) -> None:
    """Returns once the overlay is unmounted, so that its upper folder may be mounted again."""
    async with asyncio.timeout(RELEASE_SECONDS):
        while True:
            try:
                await (await volumes_of(docker).get(name)).delete()
                return
            except DockerError as error:
                if error.status == 404:
                    return
                if error.status != 409:  # its container is still removing itself
                    raise
            await asyncio.sleep(0.05)
