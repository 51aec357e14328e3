"""The files that people share: what a Trigger says of them, and their bytes."""

import asyncio
import re
from urllib.parse import urljoin, urlsplit

import aiohttp
import structlog

from bot.slack.client import SlackClient, SlackRefused
from bot.slack.payloads import Json, storable
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import MAX_FILE_BYTES, File

log = structlog.get_logger()

_SLACKS_OWN = re.compile(r"https://([a-z0-9-]+\.)*slack(-gov)?\.com(:443)?/")
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10, sock_read=30)
# The event must be acknowledged within three seconds.
_STUB_PATIENCE = 1.5
_WITHOUT_BYTES = {
    "external": "kept outside Slack",
    "tombstone": "deleted",
    "hidden_by_limit": "hidden by the workspace's plan",
    "quip": "a canvas",
    "canvas": "a canvas",
    "list": "a list",
}
_NO_SCOPE = (
    "The Slack app lacks the files:read scope, so Hushfix cannot open files. "
    "Add it under OAuth & Permissions in the app's settings, then reinstall the app."
)


def why_unreadable(file: Json) -> str | None:
    if file.get("file_access") in ("access_denied", "file_not_found", "not_visible"):
        return "hidden from Hushfix"
    return _WITHOUT_BYTES.get("external" if file.get("is_external") else str(file.get("mode")))


def name_of(file: Json) -> str:
    return " ".join(storable(str(file.get("name") or file.get("title") or file.get("id") or "unnamed")).split())


def as_file(file: Json) -> File | None:
    file_id, size = file.get("id"), file.get("size")
    if why_unreadable(file) or not (isinstance(file_id, str) and file_id.isalnum()):
        return None
    media_type = storable(str(file.get("mimetype") or "application/octet-stream"))
    return File(name_of(file), media_type, size if isinstance(size, int) else 0, file_id)


def may_hold_token(url: str, api_url: str) -> bool:
    """Matched as written, up to the path, so that no parser can see another host in it."""
    return bool(_SLACKS_OWN.match(url)) or url.startswith(urljoin(api_url, "/"))


class Files:
    def __init__(self, client: SlackClient, session: aiohttp.ClientSession) -> None:
        self._client = client
        self._session = session
        self._api_url = client.base_url

    async def fill_in(self, files: list[Json]) -> None:
        """In a Slack Connect channel, an event gives only a file's id."""
        if stubs := [file for file in files if file.get("file_access") == "check_file_info"]:
            await asyncio.gather(*map(self._fill_in, stubs))

    async def download(self, file: File) -> bytes:
        _check_size(file, file.size)
        try:
            info = await self._info(file.reference)
        except SlackRefused as refusal:
            if refusal.code == "missing_scope":
                raise Refused(_NO_SCOPE) from None
            raise Refused(f"{file.name} is deleted, or hidden from Hushfix ({refusal.code}).") from None
        address = info.get("url_private_download") or info.get("url_private")
        if (why := why_unreadable(info)) or not address:
            raise Refused(f"{file.name} cannot be opened: it is {why or 'not offered for download'}.")
        _check_size(file, size := info.get("size") or 0)
        try:
            return await self._get(file, str(address), size)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Slack did not hand over {file.name} ({type(error).__name__}).") from None
        except ValueError:
            raise Refused(f"Slack's address for {file.name} is unreadable.") from None

    async def _info(self, file_id: str) -> Json:
        return dict((await self._client.files_info(file=file_id))["file"])

    async def _fill_in(self, stub: Json) -> None:
        try:
            stub.update(await asyncio.wait_for(self._info(str(stub.get("id"))), _STUB_PATIENCE))
        except (Refused, Unavailable, TimeoutError) as error:
            log.info("slack file is known only by its id", reason=str(error))

    async def _get(self, file: File, url: str, size: int) -> bytes:
        if not may_hold_token(url, self._api_url):
            raise Refused(f"{file.name} cannot be opened: it is kept outside Slack.")
        # Redirects are followed here, so that each host is checked before it is given the token.
        for _ in range(_MAX_REDIRECTS + 1):
            headers = {"Authorization": f"Bearer {self._client.token}"} if may_hold_token(url, self._api_url) else {}
            async with self._session.get(
                url, headers=headers, allow_redirects=False, proxy=self._client.proxy, timeout=_TIMEOUT
            ) as answer:
                if answer.status not in _REDIRECTS:
                    return await _content(file, answer, size)
                url = urljoin(url, answer.headers.get("Location", ""))
            if urlsplit(url).scheme not in ("https", urlsplit(self._api_url).scheme):
                break
        raise Refused(f"Slack's address for {file.name} leads to no file.")


async def _content(file: File, answer: aiohttp.ClientResponse, size: int) -> bytes:
    if answer.status in (408, 429) or answer.status >= 500:
        wait = answer.headers.get("Retry-After", "")
        problem = f"Slack did not hand over {file.name} (HTTP {answer.status})."
        raise Unavailable(problem, float(wait) if wait.isdecimal() else 0)
    if answer.status != 200:
        raise Refused(f"{file.name} is deleted, or hidden from Hushfix (HTTP {answer.status}).")
    _check_size(file, answer.content_length or 0)
    content = bytearray()
    async for chunk in answer.content.iter_any():
        content += chunk
        _check_size(file, len(content))
    # Slack turns a token away with its login page and a 200. A real HTML file has the size that Slack stated.
    if answer.content_type == "text/html" and len(content) != size and not answer.content_disposition:
        raise Refused(_NO_SCOPE)
    return bytes(content)


def _check_size(file: File, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(f"{file.name} is larger than the {MAX_FILE_BYTES // 2**20} MB that Hushfix opens.")
