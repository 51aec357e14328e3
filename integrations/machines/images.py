"""The image that containers start from: the operator's, or the one built from the Dockerfile here."""

import hashlib
from io import BytesIO
from pathlib import Path

import structlog
from aiodocker import Docker, DockerError
from aiodocker.utils import mktar_from_dockerfile

from engine.domain.errors import Unavailable

log = structlog.get_logger()

DOCKERFILE = Path(__file__).with_name("Dockerfile").read_bytes()
DEFAULT_IMAGE = f"localhost/hushfix-sandbox:{hashlib.sha256(DOCKERFILE).hexdigest()[:12]}"


async def image_id(docker: Docker, image: str | None) -> str:
    """Pulls or builds the image if the engine lacks it. The id stays the same when a tag moves."""
    name = image or DEFAULT_IMAGE
    try:
        return str((await docker.images.inspect(name))["Id"])
    except DockerError as error:
        if error.status != 404:
            raise
    try:
        await (pull(docker, image) if image else build(docker))
    except DockerError as error:
        raise Unavailable(
            f"The image {name} could not be {'pulled' if image else 'built'}: {error.message.strip()}. "
            "Under [sandbox], set image to one that the engine has, or kind to bubblewrap."
        ) from error
    return str((await docker.images.inspect(name))["Id"])


async def pull(docker: Docker, image: str) -> None:
    log.info("pulling the sandbox image", image=image)
    versioned = ":" in image.rpartition("/")[2]  # with no tag, the engine would pull every tag
    await docker.images.pull(image, tag=None if versioned else "latest")


async def build(docker: Docker) -> None:
    log.info("building the default sandbox image; this takes a few minutes, once", image=DEFAULT_IMAGE)
    with mktar_from_dockerfile(BytesIO(DOCKERFILE)) as context:
        await docker.images.build(fileobj=context, encoding="gzip", tag=DEFAULT_IMAGE, forcerm=True)
