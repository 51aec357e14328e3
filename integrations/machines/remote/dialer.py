"""The joiner's way to the service: outbound only, and encrypted unless it stays on this host."""

import asyncio
import ipaddress
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import aiohttp
from pydantic import ValidationError
from yarl import URL

from engine.domain.errors import Refused, Unavailable
from integrations.machines.remote import protocol
from integrations.machines.remote.protocol import Goodbye, Pair, Paired, Socket, hang_up


def service_url(text: str) -> URL:
    try:
        url = URL(text.rstrip("/").removesuffix("/machines"))
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
        raise Refused("Give the service's address as in the invitation, such as https://hushfix.example.com.")
    if url.scheme == "http" and not is_loopback(url):
        raise Refused(f"Plain http would show the token and your code to the network. Use https for {url.host}.")
    return url


def is_loopback(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def proxy_for(url: URL) -> str | None:
    """Not aiohttp's `trust_env`, which would send plain http to a proxy, and add passwords from .netrc."""
    if url.scheme != "https" or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


class Dialer:
    """Calls raise `Refused` with the service's last word, and `Unavailable` for all else."""

    def __init__(self, url: URL, session: aiohttp.ClientSession) -> None:
        self.url = url
        self._session = session

    async def pair(self, code: str, is_personal: bool, old_token: str | None) -> str:
        try:
            body = Pair(code=code, is_personal=is_personal, old_token=old_token).model_dump()
        except ValidationError:
            raise Refused("That is not a code. Copy it from the invitation.") from None
        with dialling():
            async with self._session.post(f"{self.url}{protocol.PAIR}", json=body) as response:
                return Paired.model_validate_json(await short_body(response)).token

    @asynccontextmanager
    async def connect(self, path: str, token: str, heartbeat: float | None = None) -> AsyncIterator[Socket]:
        with dialling():
            socket = await self._session.ws_connect(
                f"{self.url}{path}",
                headers={"Authorization": f"Bearer {token}"},
                heartbeat=heartbeat,
                max_msg_size=protocol.LONGEST_MESSAGE,
                timeout=aiohttp.ClientWSTimeout(ws_close=None),
            )
        try:
            yield socket
        finally:
            await hang_up(socket)


@asynccontextmanager
async def open_dialer(url: URL, certificates: Path | None) -> AsyncIterator[Dialer]:
    context = ssl.create_default_context() if url.scheme == "https" else None
    if context and certificates:
        try:
            context.load_verify_locations(certificates)
        except OSError as error:
            raise Refused(f"certificates under [sandbox] cannot be read: {error}") from error
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=context or True, limit=0),
        headers={protocol.VERSION_HEADER: str(protocol.VERSION)},
        proxy=proxy_for(url),
        timeout=aiohttp.ClientTimeout(total=protocol.GREETING_SECONDS),
        middlewares=[only_success],
    ) as session:
        yield Dialer(url, session)


async def only_success(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Follows no redirect either, since one could lead to plain http."""
    response = await send(request)
    if response.status in (101, 200):
        return response
    try:
        raise Refused(Goodbye.model_validate_json(await short_body(response)).reason)
    except ValidationError:
        raise Unavailable(f"{request.url.path} answers with status {response.status}") from None
    finally:
        response.close()


async def short_body(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(protocol.LONGEST_BODY)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


@contextmanager
def dialling() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientHttpProxyError as error:  # its text holds the proxy's password
        raise Unavailable(f"the proxy answers with status {error.status}") from None
    except (aiohttp.WSServerHandshakeError, ValidationError):
        raise Unavailable("what answers is not Hushfix, or a proxy on the way drops WebSockets") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unavailable(str(error) or "no answer in time") from error
