"""Which requests a service takes, by method and path. Pure functions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self
from unicodedata import normalize
from urllib.parse import unquote

from engine.domain.errors import Refused

_RULE = re.compile(r"(GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE) +(/[^\s?#]*)")
_UNCLEAR = re.compile(r"[\x00-\x1f\x7f\ufffd\\?#]|%u[0-9a-fA-F]{4}|//|/ *\.[. ]*(?:[/;]|$)|/;")
_JSON_ESCAPE = re.compile(r"\\u00([0-7][0-9a-fA-F])")
_OVERRIDING_HEADER = re.compile(r"method.override|^x.http.method$|^x.(original|rewrite|forwarded).(ur[il]|method)$")
_OVERRIDING_FIELD = re.compile(r"""(?:^|[&;]|name="?)[ +]*[_.]method\b|"_method"\s*:|method.override=""", re.IGNORECASE)


class Rule(NamedTuple):
    method: str
    path: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _RULE.fullmatch(text.strip())
        if not match or _UNCLEAR.search(unquote(match[2])):
            raise ValueError(f'{text!r} is not a method and a path without a query, such as "GET /orders/**"')
        return cls(match[1], match[2])

    def takes(self, method: str) -> bool:
        return self.method == method or (self.method, method) == ("GET", "HEAD")


@cache
def _pattern(glob: str, flags: int = 0) -> re.Pattern[str]:
    wildcards = {"/**": "(?:/.*)?", "**": ".*", "*": "[^/]+"}
    parts = re.split(r"(/\*\*(?=/|$)|\*\*|\*)", glob.rstrip("/"))
    return re.compile("".join(wildcards.get(part) or re.escape(part) for part in parts) + "/?", flags)


def _decoded(path: str) -> str:
    """As the most eager server would read it."""
    for _ in range(3):
        path = unquote(path)
    return path


def _by_segment(path: str) -> str:
    """As a server reads it that keeps an encoded slash inside its segment."""
    return "/".join(unquote(segment).replace("/", "%2F") for segment in path.split("/"))


def check_path(path: str) -> None:
    decoded = _decoded(path)
    if not path.startswith("/") or decoded != unquote(decoded) or _UNCLEAR.search(normalize("NFKC", decoded)):
        raise Refused(
            "Servers differ on what this path means. Send it without dot segments, doubled slashes, backslashes, "
            "control characters, ? and #, encoded or not."
        )


def check_no_override(header_names: Iterable[str], *forms: str) -> None:
    in_header = any(_OVERRIDING_HEADER.search(name.lower()) for name in header_names)
    plain = (_JSON_ESCAPE.sub(lambda found: chr(int(found[1], 16)), unquote(form)) for form in forms)
    if in_header or any(map(_OVERRIDING_FIELD.search, plain)):
        raise Refused("A header or field of this request overrides its method or path. Send the real ones instead.")


@dataclass(frozen=True, slots=True)
class Rules:
    base: str
    """The path of the service's URL, with no slash at its end. Rules are relative to it."""
    read: tuple[Rule, ...]
    write: tuple[Rule, ...]

    def is_under_base(self, path: str) -> bool:
        return self._allows((Rule("GET", "/**"),), "GET", path)

    def is_read(self, method: str, path: str) -> bool:
        # What some server could take for a listed write is no read.
        loose = re.sub(r";[^/]*", "", _decoded(path))
        like_a_write = any(
            rule.takes(method) and _pattern(_decoded(self.base + rule.path), re.IGNORECASE).fullmatch(loose)
            for rule in self.write
        )
        return self._allows(self.read, method, path) and not like_a_write

    def is_write(self, method: str, path: str) -> bool:
        return self._allows(self.write, method, path)

    def listed(self, rules: tuple[Rule, ...]) -> str:
        return ", ".join(f"{rule.method} {self.base}{rule.path}" for rule in rules) or "nothing"

    def _allows(self, rules: tuple[Rule, ...], method: str, path: str) -> bool:
        return any(
            all(_pattern(read(self.base + rule.path)).fullmatch(read(path)) for read in (_by_segment, _decoded))
            for rule in rules
            if rule.takes(method)
        )
