"""Events on their way to the app: signed HTTP requests or Socket Mode envelopes, with retries."""

import asyncio
import hmac
import json
import random
import time
import uuid
from collections.abc import Callable, Coroutine, Sequence
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from integrations.standins.slack.markup import Json
from integrations.standins.slack.workspace import Message, Workspace

# Keeps a benchmark's burst within the process's file descriptors. Waiting here uses no ack time.
MAX_IN_FLIGHT = 256


class Delivery:
    def __init__(self, workspace: Workspace, retry_delays: Sequence[float], changed: Callable[[], None]) -> None:
        self.request_url: str | None = None
        self.signing_secret = "standin-signing-secret"
        self.ack_timeout = 3.0
        self.sockets: list[web.WebSocketResponse] = []
        self._workspace = workspace
        self._retry_delays = retry_delays
        self._changed = changed
        self._tickets: set[str] = set()
        self._awaited_acks: dict[str, asyncio.Future[None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(socket.close() for socket in self.sockets))
        if self._session:
            await self._session.close()
            self._session = None

    def callback(self, event: Json, event_id: str | None = None) -> Json:
        """The body that carries an event."""
        workspace = self._workspace
        channel = workspace.channels.get(str(event.get("channel")))
        installation = {"team_id": workspace.team, "user_id": workspace.app.user_id, "is_bot": True}
        return {
            "type": "event_callback",
            # In a shared channel this is the sender's workspace; only `authorizations` names ours.
            "team_id": event.get("team", workspace.team),
            "api_app_id": workspace.app.app_id,
            "event": event,
            "event_id": event_id or f"Ev{uuid.uuid4().hex[:12].upper()}",
            "event_time": int(time.time()),
            "authorizations": [installation],
            "is_ext_shared_channel": bool(channel and channel.shared),
        }

    def message_callback(self, message: Message, as_type: str) -> Json:
        event = message.raw | {"type": as_type, "channel": message.channel, "event_ts": message.ts}
        if as_type == "message":
            event["channel_type"] = self._workspace.channels[message.channel].kind
        return self.callback(event, f"Ev{as_type[0].upper()}{message.ts.replace('.', '')}")

    async def announce(self, message: Message) -> None:
        """Deliver a new message; a mention goes out twice. Returns after the first attempts."""
        channel = self._workspace.channels[message.channel]
        bot_user = self._workspace.app.user_id
        if bot_user not in channel.members:
            return
        mentioned = bot_user in message.notified and not channel.direct_with
        types = ["message", "app_mention"] if mentioned else ["message"]
        await asyncio.gather(*(self.publish(self.message_callback(message, kind), message) for kind in types))

    async def publish(self, body: Json, message: Message | None = None) -> bool:
        """Make the first attempt now, and any retries in the background."""
        failure = await self.attempt(body, message)
        if failure:
            self.in_background(self._retry(body, message, failure))
        return not failure

    def in_background(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _retry(self, body: Json, message: Message | None, reason: str) -> None:
        for retry, delay in enumerate(self._retry_delays, start=1):
            await asyncio.sleep(delay)
            if not (failure := await self.attempt(body, message, retry, reason)):
                return
            reason = failure

    async def attempt(
        self, body: Json, message: Message | None = None, retry: int = 0, reason: str = "http_timeout"
    ) -> str | None:
        """Send once. Returns why it failed, or None if it was acknowledged."""
        try:
            async with self._slots, asyncio.timeout(self.ack_timeout):
                if self.request_url:
                    await self._post(self.request_url, body, retry, reason)
                else:
                    await self._send_envelope(body, retry)
        except TimeoutError:
            return "http_timeout"
        except aiohttp.ClientResponseError:
            return "http_error"
        except (aiohttp.ClientError, ConnectionError):
            return "connection_failed"
        if message:
            message.acked = True
        self._changed()
        return None

    def signed(self, data: bytes, at: float | None = None) -> dict[str, str]:
        """The headers that sign a request body."""
        timestamp = str(int(time.time() if at is None else at))
        digest = hmac.digest(self.signing_secret.encode(), f"v0:{timestamp}:".encode() + data, "sha256")
        return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest.hex()}"}

    async def _post(self, url: str, body: Json, retry: int, reason: str) -> None:
        text, content_type = json.dumps(body), "application/json"
        if body.get("type") == "block_actions":
            text, content_type = urlencode({"payload": text}), "application/x-www-form-urlencoded"
        headers = self.signed(text.encode()) | {"Content-Type": content_type}
        if retry:
            headers |= {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": reason}
        self._session = self._session or aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        async with self._session.post(url, data=text.encode(), headers=headers, raise_for_status=True) as answer:
            await answer.read()

    async def _send_envelope(self, body: Json, retry: int) -> None:
        if not self.sockets:
            raise ConnectionError("no socket is open")
        envelope_id = str(uuid.uuid4())
        envelope = {"envelope_id": envelope_id, "payload": body, "accepts_response_payload": False}
        if body.get("type") == "block_actions":
            envelope["type"] = "interactive"
        else:
            envelope |= {
                "type": "events_api",
                "retry_attempt": retry,
                "retry_reason": "timeout" if retry else "",
            }
        ack = self._awaited_acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await random.choice(self.sockets).send_json(envelope)
            await ack
        finally:
            del self._awaited_acks[envelope_id]

    def issue_ticket(self) -> str:
        ticket = uuid.uuid4().hex
        self._tickets.add(ticket)
        return ticket

    async def serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        ticket = request.query.get("ticket", "")
        if ticket not in self._tickets:
            raise web.HTTPUnauthorized(text="a ticket opens one connection")
        self._tickets.remove(ticket)
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self.sockets)})
            self._changed()
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    ack = self._awaited_acks.get(frame.json().get("envelope_id"))
                    if ack and not ack.done():
                        ack.set_result(None)
        finally:
            self.sockets.remove(socket)
            self._changed()
        return socket
