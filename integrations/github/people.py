"""Who wrote something, and what they may do in the repository."""

import time
from urllib.parse import quote

from engine.domain.source import Sender, SenderKind
from integrations.github.client import Client, Missing, Need
from integrations.github.payloads import Permission, Written
from integrations.github.recent import Recent

SYSTEM = Sender("github", "GitHub", SenderKind.SYSTEM)

_REMEMBERED_SECONDS = 30


class People:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._members: Recent[tuple[str, str], tuple[float, Sender]] = Recent(2000)

    async def author(self, repo: str, written: Written) -> Sender:
        user = written.user
        if written.is_ours(await self._client.login(repo)):
            return _sender(user.id, SenderKind.SELF)
        if user.type == "Bot":
            return _sender(user.id, SenderKind.BOT)
        asked_at, member = self._members.get((repo, user.id)) or (0.0, None)
        if member and member.listed and time.monotonic() - asked_at < _REMEMBERED_SECONDS:
            return member
        # A refusal is not remembered: the engine checks a member again before it acts, but never an outsider.
        return await self.current(repo, user.id)

    async def current(self, repo: str, sender_id: str) -> Sender:
        sender_id = sender_id.lower()
        if sender_id == SYSTEM.id:
            return SYSTEM
        if sender_id.endswith("[bot]"):
            return _sender(sender_id, SenderKind.BOT)
        may_write = sender_id.startswith("@") and await self._may_write(repo, sender_id[1:])
        sender = _sender(sender_id, SenderKind.MEMBER if may_write else SenderKind.OUTSIDER)
        self._members.put((repo, sender_id), (time.monotonic(), sender))
        return sender

    async def _may_write(self, repo: str, login: str) -> bool:
        path = f"/collaborators/{quote(login, safe='')}/permission"
        try:
            found = await self._client.get(repo, path, Permission, Need("say who may write to", "Metadata: read"))
        except Missing:
            await self._client.repository(repo)  # Raises if what is missing is the repository, not the account.
            return False
        return found.permission in ("admin", "maintain", "write")


def _sender(sender_id: str, kind: SenderKind) -> Sender:
    return Sender(sender_id, sender_id.removeprefix("@"), kind, listed=kind is SenderKind.MEMBER)
