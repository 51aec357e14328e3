"""Which names and addresses a sandbox may reach. Pure functions."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Network, ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from engine.domain.network import Network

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
    """One sandbox's Network, with the hosts that the operator named for `setup`."""

    network: Network
    named: tuple[Endpoint, ...] = ()

    def name_refusal(self, target: Endpoint) -> str | None:
        """Asked before the name is resolved, since a lookup itself carries data out."""
        if self.network.setup:
            return None
        for host in self.network.hosts:
            with suppress(ValueError):
                if Endpoint.parse(host).covers(target):
                    return None
        return f"This sandbox may not reach {target}. An admin can add it to the repository's allow_hosts."

    def address_refusal(self, target: Endpoint, addresses: Iterable[str]) -> str | None:
        if self.network.setup and any(named.covers(target) for named in self.named):
            return None
        if all(map(is_public, addresses)):
            return None
        return (
            f"{target} has a private address. Only setup may reach one, "
            "and only if private_hosts under [sandbox] names it."
        )
