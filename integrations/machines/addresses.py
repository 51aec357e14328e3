"""Which names and addresses a sandbox may reach. Pure functions."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Network, ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from engine.domain.network import Network
from integrations.services.settings import DOMAIN

DEFAULT_PORTS = {"http": 80, "https": 443}
HOST_AND_PORT = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*)\.?)"
    r"(?::(?P<port>[0-9]{1,5}))?"
)
NAT64 = IPv6Network("64:ff9b::/96")
GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons count these as global.
NOT_PUBLIC_PREFIXES = ("192.0.0.", "192.88.99.")
AZURE_HOST_AGENT = IPv4Address("168.63.129.16")


class Endpoint(NamedTuple):
    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = HOST_AND_PORT.fullmatch(text.lower())
        if not match or len(text) > 260 or not 0 < int(match["port"] or 1) < 2**16:
            raise ValueError("must be host or host:port, with an IPv6 address in brackets")
        host = match["name"] or str(ip_address(match["ipv6"]))
        return cls(host, int(match["port"]) if match["port"] else None)

    @classmethod
    def of_url(cls, url: str) -> Self:
        parts = urlsplit(url)
        if parts.scheme not in DEFAULT_PORTS:
            raise ValueError("must be an http:// or https:// URL")
        host, port = cls.parse(parts.netloc.rpartition("@")[2])
        return cls(host, port or DEFAULT_PORTS[parts.scheme])

    def covers(self, target: "Endpoint") -> bool:
        below = self.host.startswith("*.") and target.host.endswith(self.host[1:])
        return (below or self.host == target.host) and self.port in (None, target.port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv4Address):
        special = address.is_multicast or address == AZURE_HOST_AGENT or text.startswith(NOT_PUBLIC_PREFIXES)
        return address.is_global and not special
    carried = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
    if carried is not None:
        return is_public(str(carried))
    return address in GLOBAL_UNICAST and address.is_global


@dataclass(frozen=True, slots=True)
class Reach:
    """One sandbox's Network, with the hosts that the operator named."""

    network: Network
    for_setup: tuple[Endpoint, ...] = ()
    private_hosts: tuple[Endpoint, ...] = ()

    @property
    def _named(self) -> tuple[Endpoint, ...]:
        return self.for_setup if self.network.setup else self.private_hosts

    def _allowed(self) -> Iterator[Endpoint]:
        for host in tuple(self.network.hosts):
            with suppress(ValueError):
                yield Endpoint.parse(host)

    def means_the_host(self, own_name: str) -> bool:
        """Whether a name such as localhost leads through the proxy, and no longer to the sandbox itself."""
        named = [endpoint for endpoint in self._named if endpoint.host == own_name]
        allowed = named if self.network.setup else list(self._allowed())
        return any(one.covers(other) or other.covers(one) for one in named for other in allowed)

    def name_refusal(self, target: Endpoint) -> str | None:
        """Asked before the name is resolved, since a lookup itself carries data out."""
        is_allowed = any(allowed.covers(target) for allowed in self._allowed())
        if target.host.endswith(DOMAIN) and not is_allowed and not self._is_named(target):
            return self._no_such_service(target.host.removesuffix(DOMAIN))
        if is_allowed or self.network.setup:
            return None
        if self.means_the_host(target.host):
            return f"This sandbox may not reach {target} on the host. Its own servers are at 0.0.0.0."
        return f"This sandbox may not reach {target}. An admin can add it to the repository's allow_hosts."

    def address_refusal(self, target: Endpoint, addresses: Iterable[str]) -> str | None:
        if self._is_named(target) or all(map(is_public, addresses)):
            return None
        return f"{target} has a private address. The operator can name it in private_hosts under [sandbox]."

    def _is_named(self, target: Endpoint) -> bool:
        return any(named.covers(target) for named in self._named)

    def _no_such_service(self, name: str) -> str:
        if name in self.network.services:
            return f"{name} is an MCP server, which no sandbox can reach. Call its tools instead."
        setting = "setup_services" if self.network.setup else "services"
        return f"This sandbox has no service {name}. An admin can add it to the repository's {setting}."
