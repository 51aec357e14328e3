"""The only way out of a sandbox: an HTTP proxy on the host's side, one request a connection."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import structlog

from engine.domain.errors import Refused, StoreDown, Unavailable
from integrations.machines.addresses import Endpoint, Reach
from integrations.machines.channel import Channel
from integrations.machines.supervisor.frames import CHUNK
from integrations.services import Directory
from integrations.services.settings import DOMAIN

log = structlog.get_logger()

Read = Callable[[], Awaitable[bytes]]

BLANK_LINE = b"\r\n\r\n"
ESTABLISHED = b"HTTP/1.1 200 Connection established" + BLANK_LINE
LONGEST_HEAD = 2**16
LONGEST_PHRASE = 500
CONNECT_SECONDS = 10
REQUEST_LINE = re.compile(rb"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
NOT_FORWARDED = (b"connection:", b"keep-alive:", b"proxy-", b"host:")


class Rejection(Exception):
    def __init__(self, status: int, text: str) -> None:
        # For CONNECT, clients show the reason phrase and drop the body, so the text is in both.
        phrase, body = re.sub(r"[^ -~]", " ", text)[:LONGEST_PHRASE], f"{text}\n".encode(errors="replace")
        self.response = (
            f"HTTP/1.1 {status} {phrase}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n"
        ).encode() + body


@dataclass(frozen=True, slots=True)
class Request:
    target: Endpoint
    tunnel: bool
    opening: bytes
    """The first bytes for the server."""


async def serve(client: Channel, reach: Reach, services: Directory) -> None:
    try:
        request = await read_request(client)
        name = request.target.host.removesuffix(DOMAIN)
        if name != request.target.host and name in reach.network.services and name in services.gateways:
            await serve_service(client, request, name, reach, services)
        else:
            await relay(client, request, reach)
    except Refused as refusal:
        log.info("proxy refused a request", target=str(request.target))
        reason = str(refusal) + services.advice(
            lambda url: Endpoint.of_url(url) == request.target, reach.network.services
        )
        if reach.network.warden:
            reach.network.warden.refused(reason)
        await client.write(Rejection(403, reason).response)
    except Rejection as rejection:
        await client.write(rejection.response)


async def serve_service(client: Channel, request: Request, name: str, reach: Reach, services: Directory) -> None:
    if request.target.port != 80:
        raise Refused(f"The service {name} is at {services.address(name)}, with plain http and no port.")
    if request.tunnel:  # Node's fetch tunnels even plain HTTP.
        await client.write(ESTABLISHED)
    try:
        await services.gateways[name].serve(client, request.opening, reach.network.warden)
    except Unavailable as error:
        raise Rejection(502, str(error)) from None
    except StoreDown:
        raise Rejection(502, "Hushfix could not record the request. Look before you repeat a write.") from None


async def relay(client: Channel, request: Request, reach: Reach) -> None:
    reader, writer = await connect(request.target, reach)
    with closing(writer), suppress(OSError, ValueError):
        uploading = asyncio.create_task(upload(request.opening, client, writer))
        try:
            await download(lambda: reader.read(CHUNK), client, request.tunnel)
        finally:
            uploading.cancel()


async def read_head(read: Read, start: bytes = b"") -> tuple[list[bytes], bytes]:
    """The lines of an HTTP head, and the bytes that came after it."""
    while BLANK_LINE not in start:
        if len(start) > LONGEST_HEAD or not (more := await read()):
            raise ValueError("no HTTP head")
        start += more
    head, _, rest = start.partition(BLANK_LINE)
    return head.split(b"\r\n"), rest


def closing_head(first_lines: list[bytes], headers: list[bytes]) -> bytes:
    """A head that ends its connection, since the next request may be for another host."""
    kept = [header for header in headers if not header.lower().startswith(NOT_FORWARDED)]
    return b"\r\n".join([*first_lines, *kept, b"Connection: close"]) + BLANK_LINE


async def read_request(client: Channel) -> Request:
    with suppress(ValueError):
        (line, *headers), rest = await read_head(client.read)
        if match := REQUEST_LINE.fullmatch(line):
            method, address, version = (part.decode() for part in match.groups())
            if method == "CONNECT" and (target := Endpoint.parse(address)).port:
                return Request(target, True, rest)
            if (url := urlsplit(address)).scheme == "http":
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                first_lines = [f"{method} {path} {version}", f"Host: {url.netloc.rpartition('@')[2]}"]
                head = closing_head([line.encode() for line in first_lines], headers)
                return Request(Endpoint.of_url(address), False, head + rest)
    raise Rejection(400, "This proxy takes CONNECT host:port, or a request for an absolute http:// URL.")


async def connect(target: Endpoint, reach: Reach) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Resolve once and connect to an address that was checked, so a second answer cannot differ."""
    if refusal := reach.name_refusal(target):
        raise Refused(refusal)
    try:
        found = await asyncio.get_running_loop().getaddrinfo(target.host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Rejection(502, f"The name {target.host} could not be resolved.") from None
    addresses = [str(entry[4][0]) for entry in found]
    if refusal := reach.address_refusal(target, addresses):
        raise Refused(refusal)
    for address in addresses:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                return await asyncio.open_connection(address, target.port)
    raise Rejection(502, f"{target} did not accept a connection.")


async def upload(opening: bytes, client: Channel, server: asyncio.StreamWriter) -> None:
    with suppress(OSError, Unavailable):
        server.write(opening)
        while data := await client.read():
            server.write(data)
            await server.drain()
        server.write_eof()


async def download(read: Read, client: Channel, tunnel: bool) -> None:
    if tunnel:
        await client.write(ESTABLISHED)
    else:
        lines, rest = await read_head(read)
        while lines[0].partition(b" ")[2].startswith(b"1"):  # such as 100 Continue
            await client.write(b"\r\n".join(lines) + BLANK_LINE)
            lines, rest = await read_head(read, rest)
        await client.write(closing_head(lines[:1], lines[1:]) + rest)
    while data := await read():
        await client.write(data)
