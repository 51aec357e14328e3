"""Files that come with people's messages, brought into the sandbox, and files that a Worker sends back."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from engine.agent.cards import quoted
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import MAX_FILE_BYTES, Attachment, File
from engine.domain.wording import one_line
from engine.domain.work import StoredTrigger
from engine.runtime import Run
from engine.services import Services
from engine.tickets import speech
from engine.worker.files import Files

_SHOWN_CHARACTERS = 3000
_FILES_AT_ONCE = 10


class Attachments:
    def __init__(self, services: Services, run: Run, files: Files) -> None:
        self._services = services
        self._run = run
        self._files = files

    async def bring(self, messages: Sequence[StoredTrigger]) -> list[str]:
        """What to tell the Worker of each file. It is fetched only now that it is needed."""
        found = [(message, number, file) for message in messages for number, file in enumerate(message.details.files)]
        told = [await self._bring(*one) for one in found[:_FILES_AT_ONCE]]
        return told + ["There are more files. `read` a message to get its own."] * (len(found) > _FILES_AT_ONCE)

    async def _bring(self, message: StoredTrigger, number: int, file: File) -> str:
        name = re.sub(r"[^\w.-]", "_", file.name)[-60:].lstrip(".") or "file"
        path = f"/tmp/m{message.id}/{f'{number}-' if number else ''}{name}"
        try:
            data = self._without_secrets(await self._services.source_of(message.key).download(file))
        except (Refused, Unavailable) as error:
            if isinstance(error, Refused) and file.size <= MAX_FILE_BYTES:
                async with self._run.write() as tx:
                    once = f"download:{one_line(str(error), 40)}:{speech.today()}"
                    await speech.tell_admins(self._services, tx, once, f"I could not read an attached file. {error}")
            return f"The file {name} of m{message.id} could not be fetched. {error} Say so if it matters."
        await self._files.store(path, data)
        about = f"m{message.id} came with the file {path} ({len(data)} bytes)."
        if shown := self._files.show_image(data):
            return f"{about} {shown}"
        if b"\0" in data:
            return f"{about} It is not UTF-8 text. If it is UTF-16, iconv converts it."
        text = data.decode("utf-8-sig", errors="replace")
        half = _SHOWN_CHARACTERS // 2
        return f"{about}\n{quoted(text if len(text) <= 2 * half else f'{text[:half]} […] {text[-half:]}')}"

    async def take(self, paths: Sequence[str]) -> list[Attachment]:
        return [
            Attachment(PurePosixPath(path).name, self._without_secrets(await self._files.load(path, MAX_FILE_BYTES)))
            for path in paths
        ]

    def _without_secrets(self, data: bytes) -> bytes:
        if b"\0" in data:
            return data
        # Latin-1 takes every byte there and back, whatever the text's real encoding.
        return self._services.redact(data.decode("latin-1")).encode("latin-1", errors="replace")
