"""Signed webhooks, each tried once."""

import asyncio
import hmac
import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

import aiohttp

from integrations.standins.server import LoopbackServer

_PATIENCE = aiohttp.ClientTimeout(total=10)


@dataclass(eq=False)
class Delivery:
    event: str
    payload: dict[str, Any] = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid4()))
    status: int | None = None
    """None when no answer came."""

    @property
    def action(self) -> str | None:
        return self.payload.get("action")


class WebhookSender(LoopbackServer):
    """Sends in the background, as GitHub does, but one at a time, so that tests are repeatable."""

    def __init__(self) -> None:
        super().__init__()
        self.webhook_url: str | None = None
        self.webhook_secret = "standin-webhook-secret"
        self.copies = 1
        self.deliveries: list[Delivery] = []
        """Every attempt that has been answered or has failed."""
        self._sending: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()

    def emit(self, event: str, payload: dict[str, Any]) -> None:
        delivery = Delivery(event, payload)
        for _ in range(self.copies):
            self._queue(delivery)

    async def redeliver(self, delivery: Delivery) -> None:
        self._queue(delivery)
        await self.delivered()

    async def delivered(self) -> None:
        """Wait until the webhooks for all that has happened so far are answered or have failed."""
        self.changed()
        if self._sending:
            await asyncio.wait(self._sending)

    async def stop(self) -> None:
        await super().stop()
        for task in self._sending:
            task.cancel()
        await self.delivered()

    def _queue(self, delivery: Delivery) -> None:
        if self.webhook_url:
            task = asyncio.create_task(
                self._send(self.webhook_url, self.webhook_secret, replace(delivery, status=None))
            )
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    async def _send(self, url: str, secret: str, delivery: Delivery) -> None:
        body = json.dumps(delivery.payload, ensure_ascii=False, separators=(",", ":")).encode()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/standin",
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.guid,
        }
        if secret:
            headers["X-Hub-Signature-256"] = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
        async with self._turn, aiohttp.ClientSession(timeout=_PATIENCE) as session:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with session.post(url, data=body, headers=headers, allow_redirects=False) as answer:
                    delivery.status = answer.status
        self.deliveries.append(delivery)
        self.changed()
