"""The image that containers start from: a repository's, the operator's, or the one built from the Dockerfile here."""

import hashlib
import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import structlog
from aiodocker import Docker, DockerError
from aiodocker.utils import mktar_from_dockerfile

from engine.domain.errors import Refused

log = structlog.get_logger()

DOCKERFILE = Path(__file__).with_name("Dockerfile").read_bytes()
DEFAULT_IMAGE = f"localhost/hushfix-sandbox:{hashlib.sha256(DOCKERFILE).hexdigest()[:12]}"
IMAGE_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,400}")


async def image_id(docker: Docker, image: str | None) -> str:
    """Pulls or builds the image if the engine lacks it. The id stays the same when a tag moves."""
    name = image or DEFAULT_IMAGE
    if not IMAGE_NAME.fullmatch(name):
        raise Refused(f"{name!r} is not the name of an image.")
    with suppress(DockerError):  # Podman answers a misspelled name with a 500
        return str((await docker.images.inspect(name))["Id"])
    try:
        await (pull(docker, image) if image else build(docker))
    except DockerError as error:
        await docker.version()  # fails if it is the engine that is at fault
        advice = " Check its name, and pull a private image yourself first." if image else ""
        raise Refused(
            f"The image {name} could not be {'pulled' if image else 'built'}: {error.message.strip()}.{advice}"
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
