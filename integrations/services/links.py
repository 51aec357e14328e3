"""Turns a service's links to itself into ones that work in a sandbox."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from urllib.parse import urlsplit

from integrations.services.scrubbing import across_borders

_LONGEST_ORIGIN = 600


class OwnLinks:
    def __init__(self, url: str, host_in_sandbox: str) -> None:
        parts = urlsplit(url)
        host = re.escape(parts.netloc.rpartition(":")[0] if parts.port else parts.netloc)
        # Behind a load balancer, a server often links to itself with the other scheme.
        port = "(?::80|:443)?" if parts.port in (None, 80, 443) else f":{parts.port}"
        self._origin = re.compile(rf"""https?:(\\?/)\1(?:[^/@\s"'<>]{{1,300}}@)?(?i:{host}){port}(?=\\?/)""".encode())
        self._replacement = rb"http:\1\1" + host_in_sandbox.encode()

    def __call__(self, data: bytes) -> bytes:
        return self._origin.sub(self._replacement, data)

    def stream(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        return across_borders(chunks, self, _LONGEST_ORIGIN)

    def target(self, url: str) -> str | None:
        """The path and query, if it is one of the service's own."""
        match = self._origin.match(url.encode())
        return url.encode()[match.end() :].decode().partition("#")[0] if match else None
