"""A registry's files, which often lie outside its URL's path.

Its key may open far more on that host. So the sandbox only names a file, and what is fetched is the link that the
package's own page gives. That also mends the paths that npm garbles when it swaps the host in a lock file.
"""

import html
import json
import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.parse import quote, unquote, urljoin, urlsplit

from engine.domain.errors import Unavailable
from integrations.services.links import OwnLinks
from integrations.services.upstream import Answer, Headers, Upstream

_LARGEST_PAGE = 2**26
_LONGEST_PATH = 1000
_PAGES_KEPT = 64
_REDIRECTS = 5
_METADATA = ".metadata"
_DISTRIBUTION = re.compile(r".*/(?:([\w.]+)-[^/]+\.whl|([\w.-]+?)-\d[^/-]*\.(?:tar\.\w+|tgz|zip))(?:\.metadata)?")
_TARBALL = re.compile(r".*?/((?:@[\w.~-]+/)?\w[\w.~-]*)/-/(?:@[^/]+/)?[^/]+\.tgz|.*/download/(@[\w.~-]+/\w[\w.~-]*)/.+")


def _python_page(path: str) -> str | None:
    match = _DISTRIBUTION.fullmatch(path)
    return match and re.sub(r"[-_.]+", "-", match[1] or match[2]).lower() + "/"


def _npm_page(path: str) -> str | None:
    match = _TARBALL.fullmatch(path)
    return match and match[1 if match[1] else 2].replace("/", "%2f")


def _python_links(page: bytes) -> list[str]:
    found = re.findall(r"""<a\s[^>]{0,2000}?href=["']([^"']+)""", page.decode(errors="replace"), re.IGNORECASE)
    return list(map(html.unescape, found))


def _npm_links(page: bytes) -> list[str]:
    return [str(version["dist"]["tarball"]) for version in json.loads(page)["versions"].values()]


@dataclass(frozen=True, slots=True)
class Layout:
    page_of: Callable[[str], str | None]
    accept: bytes
    links: Callable[[bytes], list[str]]


LAYOUTS = {
    "python": Layout(_python_page, b"text/html", _python_links),
    "npm": Layout(_npm_page, b"application/vnd.npm.install-v1+json, application/json;q=0.8", _npm_links),
}


def _file_name(target: str) -> str:
    return unquote(urlsplit(target).path).rpartition("/")[2]


class Registry:
    def __init__(self, upstream: Upstream, own: OwnLinks) -> None:
        self._upstream = upstream
        self._own = own
        self._layout = LAYOUTS[upstream.settings.kind]
        self._rules = upstream.settings.rules
        self._files: dict[str, dict[str, str]] = {}

    def package_of(self, path: str) -> str | None:
        """If the path names a file, the page of its package."""
        return self._layout.page_of(unquote(path)) if len(path) < _LONGEST_PATH else None

    async def locate(self, target: str) -> str | None:
        """Where the registry keeps the file that `target` names. None if it is no file that may be read."""
        path = urlsplit(target).path
        if not (package := self.package_of(path)):
            return None
        page = f"{self._rules.base}/{quote(package, safe='/%@')}"
        as_asked = target if self._rules.is_read("GET", path) else None
        is_in_place = self._upstream.settings.kind == "python" or unquote(path).startswith(f"{unquote(page)}/-/")
        if (as_asked and is_in_place) or not self._rules.is_read("GET", page):
            return as_asked
        name = _file_name(target)
        file = name.removesuffix(_METADATA)
        if file not in (files := self._files.pop(page, {})):
            files = await self._read_page(page)
        self._files[page] = files
        if len(self._files) > _PAGES_KEPT:
            del self._files[next(iter(self._files))]
        if file not in files:
            return as_asked
        path, mark, query = files[file].partition("?")
        return f"{path}{name.removeprefix(file)}{mark}{query}"

    async def fetch(self, stack: AsyncExitStack, method: str, target: str, headers: Headers) -> tuple[Answer, str]:
        """Follows redirects within the registry. One to another host is left to the client, which has no key."""
        for _ in range(_REDIRECTS):
            is_archive = _file_name(target).endswith((".gz", ".tgz"))
            answer = await self._upstream.send(stack, method, target, headers, is_archive=is_archive)
            location = answer.header(b"location") if 300 <= answer.status < 400 else ""
            if not location or not (moved := self._resolve(target, location)):
                return answer, target
            target = moved
        raise Unavailable(f"The service {self._upstream.name} redirects without end.")

    def _resolve(self, target: str, link: str) -> str | None:
        try:
            return self._own.target(urljoin(self._upstream.settings.origin + target, link))
        except ValueError:
            return None

    async def _read_page(self, page: str) -> dict[str, str]:
        content = bytearray()
        async with AsyncExitStack() as stack:
            answer, page = await self.fetch(stack, "GET", page, [(b"Accept", self._layout.accept)])
            if answer.status in (401, 403, 429) or answer.status >= 500:
                raise Unavailable(f"The service {self._upstream.name} answered {answer.status} for {page}.")
            async for chunk in answer.body:
                content += chunk
                if len(content) > _LARGEST_PAGE:
                    raise Unavailable(f"The page {page} of the service {self._upstream.name} is too large.")
        try:
            links = self._layout.links(bytes(content)) if answer.status == 200 else []
        except (ValueError, LookupError, TypeError, AttributeError):
            links = []
        return {_file_name(target): target for link in links if (target := self._resolve(page, link))}
