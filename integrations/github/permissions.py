"""Reading what the credential may not be allowed to read."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from integrations.github.client import Client, Forbidden

T = TypeVar("T")


class Permissions:
    def __init__(self, client: Client, repo: str, retry_seconds: float) -> None:
        self.client = client
        self.repo = repo
        self._retry_seconds = retry_seconds
        self._forbidden_until: dict[str, float] = {}

    async def if_permitted(self, permission: str, read: Callable[[], Awaitable[T]]) -> T | None:
        """None if the credential lacks `permission`. Refusals use up quota, so it is tried again only now and then."""
        if time.monotonic() < self._forbidden_until.get(permission, 0.0):
            return None
        try:
            return await read()
        except Forbidden:
            # Raises if the whole repository is closed, as it is while single sign-on has lapsed.
            await self.client.repository(self.repo)
            self._forbidden_until[permission] = time.monotonic() + self._retry_seconds
            return None
