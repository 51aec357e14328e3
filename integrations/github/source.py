"""The Source port on GitHub."""

from collections.abc import Mapping, Sequence

from engine.domain.audience import Audience
from engine.domain.errors import Refused
from engine.domain.source import Attachment, File, Mark, Post, Sender, Trigger
from integrations.github.conversation import read_messages, read_opening
from integrations.github.forge import GitHubForge
from integrations.github.keys import SOURCE, Key
from integrations.github.people import People
from integrations.github.triggers import Triggers
from integrations.github.writing import Writer

HISTORY_LENGTH = 30


class GitHubSource:
    name = SOURCE

    def __init__(self, forge: GitHubForge, repos: Mapping[str, str | None], handle: str = "hushfix") -> None:
        """`repos` gives each repository's base branch, or None for its default branch."""
        handle = handle.removeprefix("@")
        self.client = forge.client
        self.repos = repos
        self._people = People(self.client)
        self.triggers = Triggers(self.client, self._people, handle)
        self._writer = Writer(self.client, handle)

    async def sender(self, sender_id: str, channel: str) -> Sender:
        return await self._people.current(self._configured(channel), sender_id)

    async def audience(self, thread_key: str) -> Audience:
        return await self.triggers.audience(self._key(thread_key).repo)

    async def history(self, thread_key: str) -> list[Trigger]:
        key = self._key(thread_key).thread
        if key.number is None:
            return []
        opening = await read_opening(self.client, key)
        first, *replies = (message for group in await read_messages(self.client, key, opening) for message in group)
        thread = await self.triggers.thread(key)
        return [await self.triggers.of(message, thread, opening) for message in (first, *replies[-HISTORY_LENGTH:])]

    async def fetch(self, trigger_key: str) -> Trigger | None:
        return None

    async def download(self, file: File) -> bytes:
        raise Refused("Files that are attached on GitHub cannot be downloaded through its API.")

    async def send(self, thread_key: str, content: Post | Attachment, marker: str) -> str:
        return await self._writer.send(self._key(thread_key), content, marker)

    async def find(self, thread_key: str, marker: str, since: float) -> str | None:
        key = self._key(thread_key)
        return None if key.number is None else await self._writer.find(key, marker)

    async def revise(self, thread_key: str, reference: str, text: str) -> None:
        await self._writer.revise(self._key(thread_key), reference, text)

    async def mark(self, trigger_key: str, mark: Mark, replacing: Sequence[Mark]) -> None:
        await self._writer.mark(self._key(trigger_key), mark, replacing)

    def _key(self, text: str) -> Key:
        key = Key.parse(text)
        self._configured(key.repo)
        return key

    def _configured(self, repo: str) -> str:
        if repo not in self.repos:
            raise Refused(f"{repo} is not among the configured repositories.")
        return repo
