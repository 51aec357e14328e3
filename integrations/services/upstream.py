"""The one place where a key is added to a request, and where the answer is cleaned of it."""

import ssl
import string
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx2

from engine.domain.errors import Refused, Unavailable
from integrations.services.scrubbing import Scrubber
from integrations.services.settings import ServiceSettings

Headers = list[tuple[bytes, bytes]]

_CONNECT_SECONDS = 10
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_NOT_SENT = _HOP_BY_HOP | {b"host", b"content-length", b"expect", b"accept-encoding", b"accept-charset", b"cookie"}
_NOT_RETURNED = _HOP_BY_HOP | {b"set-cookie", b"set-cookie2", b"accept-ranges", b"alt-svc", b"content-encoding"}
_UNPACKED = {"gzip", "deflate"}


class NotSent(Unavailable):
    """No connection was made, so the request had no effect."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Nothing in it holds the key. Reading `body` may raise `Unavailable`."""

    status: int
    reason: bytes
    headers: Headers
    body: AsyncIterator[bytes]

    def header(self, name: bytes) -> str:
        return next((value.decode("latin-1") for key, value in self.headers if key.lower() == name), "")


def without(headers: Iterable[tuple[bytes, bytes]], names: set[bytes]) -> Headers:
    return [(name, value) for name, value in headers if name.lower().replace(b"_", b"-") not in names]


class Connections:
    """Bare transports: they retry nothing, follow no redirect, keep no cookie and use no other proxy."""

    def __init__(self, stack: AsyncExitStack, certificates: Path | None) -> None:
        trust = ssl.create_default_context()
        try:
            if certificates:
                trust.load_verify_locations(certificates)
        except OSError as error:
            raise Unavailable(f"certificates under [sandbox] cannot be read as PEM: {error}") from error
        # A kept connection that the server has just closed would make a write's outcome unknown for no reason.
        self.kept, self.fresh = (
            httpx2.AsyncHTTPTransport(trust, limits=httpx2.Limits(max_connections=None, max_keepalive_connections=idle))
            for idle in (20, 0)
        )
        stack.push_async_callback(self.kept.aclose)
        stack.push_async_callback(self.fresh.aclose)


class Upstream:
    def __init__(self, name: str, settings: ServiceSettings, key: str | None, connections: Connections) -> None:
        self.name = name
        self.settings = settings
        self._url = httpx2.URL(settings.url)
        self._connections = connections
        self._credential = [(header.encode(), value.encode()) for header, value in settings.credential(key).items()]
        self._not_sent = _NOT_SENT | {header.lower().replace(b"_", b"-") for header, _ in self._credential}
        basic = [value.decode().removeprefix("Basic ") for _, value in self._credential if settings.user is not None]
        self.scrub = Scrubber(key, basic)

    async def send(
        self,
        stack: AsyncExitStack,
        method: str,
        target: str,
        headers: Headers,
        body: bytes = b"",
        *,
        is_archive: bool = False,
    ) -> Answer:
        """Send it once, to the service's own origin. Its answer can be read until `stack` closes."""
        # Ranges would let the key be fetched in pieces too short to recognise.
        headers = [
            (name, value)
            for name, value in without(headers, self._not_sent)
            if not name.lower().endswith(b"range") and b"forwarded" not in name.lower()
        ]
        seconds = self.settings.timeout_seconds
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        try:
            request = httpx2.Request(
                method,
                self._url.copy_with(raw_path=quote(target, safe=string.punctuation).encode()),
                headers=[*headers, (b"Accept-Encoding", b"identity"), *self._credential],
                content=body,
                extensions={"timeout": timeout.as_dict()},
            )
        except httpx2.InvalidURL as error:
            raise Refused(f"This is no address at {self.name}: {error}") from None
        transport = self._connections.kept if method in ("GET", "HEAD") and not body else self._connections.fresh
        try:
            response = await transport.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            why = self.scrub.text(str(error)) or "no answer"
            raise NotSent(f"The service {self.name} cannot be reached: {why}.") from None
        except (httpx2.HTTPError, OSError) as error:
            raise self._broken(error) from None
        stack.push_async_callback(response.aclose)
        return self._cleaned(response, is_archive)

    def _cleaned(self, response: httpx2.Response, is_archive: bool) -> Answer:
        encodings = {name.lower() for name in response.headers.get_list("content-encoding", True)} - {"", "identity"}
        # Some servers label a .tar.gz as gzip-encoded. Unpacked, it would not match its hash.
        as_it_is = is_archive and response.status_code == 200 and encodings <= {"gzip", "x-gzip"}
        is_piece = response.headers.get("content-range", "").lower().startswith("bytes")
        if (encodings - _UNPACKED and not as_it_is) or (is_piece and response.status_code == 206):
            raise Unavailable(f"The service {self.name} answered in a form that cannot be checked for its key.")
        unsized = (encodings and not as_it_is) or "transfer-encoding" in response.headers
        kept = without(response.headers.raw, _NOT_RETURNED | ({b"content-length"} if unsized else set()))
        return Answer(
            response.status_code,
            self.scrub(response.extensions.get("reason_phrase", b"")),
            [(name, self.scrub(value)) for name, value in kept if self.scrub(name) == name],
            self.scrub.stream(self._chunks(response.aiter_raw() if as_it_is else response.aiter_bytes())),
        )

    async def _chunks(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                yield chunk
        except (httpx2.HTTPError, OSError) as error:
            raise self._broken(error) from None

    def _broken(self, error: Exception) -> Unavailable:
        """Without the error's own text, which may quote a part of the key."""
        if isinstance(error, httpx2.TimeoutException):
            return Unavailable(f"The service {self.name} sent nothing for {self.settings.timeout_seconds:g} seconds.")
        return Unavailable(f"The service {self.name} broke off, or its answer could not be read.")
