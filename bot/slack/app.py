"""The two doors through which Slack's events come in: HTTP and Socket Mode."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import structlog
from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response
from slack_bolt.request.async_request import AsyncBoltRequest
from slack_bolt.response import BoltResponse
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from bot.slack.listeners import build_bolt_app, rejection
from bot.slack.payloads import Callback, Challenge, Click, Json, Malformed, parse
from bot.slack.socket_mode import is_open, open_socket
from bot.slack.source import SlackSource
from engine.domain.source import Intake

log = structlog.get_logger()

MAX_BODY_BYTES = 2**20


class SlackApp:
    def __init__(self, source: SlackSource, intake: Intake, signing_secret: str | None = None) -> None:
        self._source = source
        self._bolt = build_bolt_app(source, intake)
        secret = (signing_secret or "").strip()
        self._verifier = SignatureVerifier(secret) if secret else None
        self._socket: SocketModeClient | None = None

    @property
    def connected(self) -> bool:
        """In Socket Mode, whether the socket is open. Otherwise, whether HTTP events are accepted."""
        return is_open(self._socket) if self._socket else self._verifier is not None

    def add_routes(self, app: web.Application) -> None:
        app.router.add_post("/slack/events", self._on_request)

    @asynccontextmanager
    async def socket_mode(self, app_token: str) -> AsyncIterator[None]:
        async with open_socket(self._source.client, app_token.strip(), self._on_envelope) as self._socket:
            yield

    async def _on_envelope(self, payload: Json) -> bool:
        # A malformed payload is acknowledged too: a retry would be just as malformed.
        return (await self._dispatch(body=payload, mode="socket_mode")).status < 500

    async def _on_request(self, request: web.Request) -> web.Response:
        if not self._verifier:
            raise web.HTTPForbidden(text="Slack events over HTTP are off. Set SLACK_SIGNING_SECRET to accept them.")
        if request.content_length and request.content_length > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length)
        body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        if not self._verifier.is_valid_request(body, request.headers):
            log.warning("slack request has a bad signature; check SLACK_SIGNING_SECRET and the clock")
            raise web.HTTPUnauthorized(
                text="The Slack signature is missing, wrong or over five minutes old. "
                "Check SLACK_SIGNING_SECRET and this server's clock."
            )
        response = await self._dispatch(body=body.decode(), headers={"content-type": request.content_type})
        return await to_aiohttp_response(response)

    async def _dispatch(self, **received: Any) -> BoltResponse:
        try:
            request = AsyncBoltRequest(**received)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            # Bolt parses the body and picks ids from it, taking its shape on trust.
            return rejection("the body is not a JSON object of the shape that Slack sends")
        try:
            wanted = self._is_wanted(request.body)
        except Malformed as problem:
            return rejection(problem)
        return await self._bolt.async_dispatch(request) if wanted else BoltResponse(status=200)

    def _is_wanted(self, body: Json) -> bool:
        teams: set[str | None]
        match body.get("type"):
            case "url_verification":
                parse(Challenge, body)
                return True
            case "event_callback":
                teams = parse(Callback, body).teams
            case "block_actions":
                click = parse(Click, body)
                teams = {click.team.id, click.user.team_id}
            case "app_rate_limited":
                log.warning("slack is dropping events: the workspace is over its hourly limit")
                return False
            case str():
                return False
            case _:
                raise Malformed("type: Field required")
        if self._source.me.team_id not in teams:
            log.warning("slack event from another workspace ignored", teams=sorted(filter(None, teams)))
            return False
        return True
