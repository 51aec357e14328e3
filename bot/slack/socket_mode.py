"""A Socket Mode connection that fails clearly at the start, and mends itself afterwards."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import structlog
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from bot.slack.client import BadToken, SlackClient, SlackRefused
from bot.slack.identity import is_token_shaped
from bot.slack.payloads import Json
from engine.domain.errors import Refused, Unavailable

log = structlog.get_logger()

_CONNECT_PATIENCE = 15.0
_CHECK_INTERVAL = 1.0
_WHERE_THE_TOKEN_IS = (
    "Set SLACK_APP_TOKEN to an app-level token (xapp-...) with the scope connections:write, "
    "made under Basic Information in the app's settings."
)


def is_open(socket: SocketModeClient) -> bool:
    return socket.current_session is not None and not socket.current_session.closed and not socket.stale


@asynccontextmanager
async def open_socket(
    client: SlackClient, app_token: str, handle: Callable[[Json], Awaitable[bool]]
) -> AsyncIterator[SocketModeClient]:
    """Passes each payload to `handle`, and acknowledges it if that returns True."""

    async def on_envelope(socket: AsyncBaseSocketModeClient, envelope: SocketModeRequest) -> None:
        if await handle(envelope.payload):
            # If the socket has closed meanwhile, Slack sends the event again.
            with suppress(ConnectionError):
                await socket.send_socket_mode_response({"envelope_id": envelope.envelope_id})

    # Left to itself, the SDK would retry a bad token for ever.
    first_url = await _first_url(client, app_token)
    socket = SocketModeClient(app_token, web_client=client)
    socket.proxy, socket.wss_uri = client.proxy, first_url
    socket.socket_mode_request_listeners.append(on_envelope)
    watcher = None
    try:
        try:
            async with asyncio.timeout(_CONNECT_PATIENCE):
                await socket.connect()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise Unavailable("Slack's WebSocket did not open. Check that the network lets it through.") from None
        watcher = asyncio.create_task(_watch(socket))
        yield socket
    finally:
        if watcher:
            watcher.cancel()
        await socket.close()  # type: ignore[no-untyped-call]


async def _first_url(client: SlackClient, app_token: str) -> str:
    if not is_token_shaped(app_token):
        raise Refused(f"The app token is empty or holds stray characters. {_WHERE_THE_TOKEN_IS}")
    try:
        return str((await client.apps_connections_open(app_token=app_token))["url"])
    except (BadToken, SlackRefused) as error:
        raise Refused(f"{error} {_WHERE_THE_TOKEN_IS}") from None


async def _watch(socket: SocketModeClient) -> None:
    was_open = True
    while True:
        await asyncio.sleep(_CHECK_INTERVAL)
        if not (now_open := is_open(socket)):
            # An address soon expires, and after a failed attempt the SDK would keep trying the same one.
            socket.wss_uri = None
        if now_open != was_open:
            log.warning("slack socket is back" if now_open else "slack socket is down; reconnecting")
        was_open = now_open
