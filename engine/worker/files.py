"""File tools. They run inside the sandbox, so a path or a link can lead nowhere else."""

import base64
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field

from engine.agent.cards import PAGE
from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.workspace.commands import Output, run, script

_MAX_BYTES = 2**22
_SECONDS = 30
_IMAGES_AT_ONCE = 6
_IMAGE_STARTS = {b"\x89PNG\r\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}

Path = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class ReadFile(BaseModel):
    """Read a text file, or look at an image. Paths are relative to /workspace."""

    path: Path
    line: int = Field(default=1, ge=1, description="The line to start at")


class WriteFile(BaseModel):
    """Create or replace a file, with its folders."""

    path: Path
    text: str


class EditFile(BaseModel):
    """Replace `old`, which must occur exactly once in the file, by `new`."""

    path: Path
    old: str = Field(min_length=1)
    new: str


@dataclass(frozen=True)
class Files:
    sandbox: Sandbox
    images: list[str] = field(default_factory=list)
    """To be shown at the next step: a tool's result cannot hold one."""

    def show_image(self, data: bytes) -> str:
        """What to tell the model if it is an image, and otherwise nothing."""
        kind = next((kind for start, kind in _IMAGE_STARTS.items() if data.startswith(start)), "")
        if not (kind := "webp" if (data[:4], data[8:12]) == (b"RIFF", b"WEBP") else kind):
            return ""
        if len(data) > _MAX_BYTES:
            return f"It is an image of over {_MAX_BYTES >> 20} MB, too large to be shown."
        if len(self.images) >= _IMAGES_AT_ONCE:
            return "It is an image. Read it at your next step to see it."
        self.images.append(f"data:image/{kind};base64,{base64.b64encode(data).decode()}")
        return "The image follows."

    async def read(self, arguments: ReadFile) -> str:
        data = await self.load(arguments.path)
        if shown := self.show_image(data):
            return shown
        if b"\0" in data:
            raise Refused(f"{arguments.path} is not UTF-8 text. Look at it with bash; iconv converts UTF-16.")
        lines = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
        if not data or arguments.line > len(lines):
            return f"({arguments.path} has {len(lines) if data else 0} lines)"
        end, size = arguments.line, len(lines[arguments.line - 1])
        while end < len(lines) and (size := size + len(lines[end]) + 1) <= PAGE:
            end += 1
        more = f"\n[Lines {arguments.line}-{end} of {len(lines)}. Read on with line={end + 1}.]"
        return "\n".join(lines[arguments.line - 1 : end]) + (more if end < len(lines) else "")

    async def write(self, arguments: WriteFile) -> str:
        await self.store(arguments.path, arguments.text.encode())
        return f"Wrote {arguments.path}."

    async def edit(self, arguments: EditFile) -> str:
        # On bytes, so that the file's encoding mark, line ends and all that is not touched stay as they are.
        data = await self.load(arguments.path)
        old, new = arguments.old.encode(), arguments.new.encode()
        if data.count(b"\r\n") * 2 > data.count(b"\n"):
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        if (count := data.count(old)) != 1:
            advice = "Include more of the lines around it." if count else "Copy it exactly, with its indentation."
            raise Refused(f"`old` occurs {count} times in {arguments.path}, which is unchanged. {advice}")
        await self.store(arguments.path, data.replace(old, new))
        return f"Edited {arguments.path}."

    async def load(self, path: str, limit: int = _MAX_BYTES) -> bytes:
        command = ["head", "-c", str(limit + 1), "--", path]
        finished = await run(self.sandbox, command, _SECONDS, output=Output(kept=limit))
        if finished.status != 0:
            raise Refused(finished.tail(500).removeprefix("head: ") or f"reading {finished.ending}.")
        if finished.output.size > limit:
            raise Refused(f"{path} is over {limit >> 20} MB. Use bash.")
        return finished.output.data

    async def store(self, path: str, data: bytes) -> None:
        finished = await run(
            self.sandbox, script('mkdir -p -- "$(dirname -- "$1")" && cat >"$1"', path), _SECONDS, data
        )
        if finished.status != 0:
            raise Refused(finished.tail(500) or f"writing {finished.ending}.")
