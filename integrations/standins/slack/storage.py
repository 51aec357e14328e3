"""The files that are shared, and the server that hands them out."""

import mimetypes
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote

from aiohttp import web

from integrations.standins.slack.markup import Json

_LOGIN_PAGE = "<!DOCTYPE html><html><head><title>Slack</title></head><body>Sign in to Stand-in</body></html>"
_PREVIEW_LINES = 5


@dataclass
class StoredFile:
    content: bytes
    info: Json
    """As files.info gives it."""
    moved_to: str | None = None
    """Where a download is redirected."""


class Storage:
    def __init__(self, url: Callable[[], str]) -> None:
        self.files: dict[str, StoredFile] = {}
        self._url = url

    def add(self, file_id: str, name: str, content: bytes, title: str | None = None) -> Json:
        address = f"{self._url()}/files-pri/{file_id}"
        info: Json = {
            "id": file_id,
            "name": name,
            "title": title or name,
            "mimetype": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "size": len(content),
            "mode": "hosted",
            "is_external": False,
            "url_private": f"{address}/{quote(name, safe='')}",
            "url_private_download": f"{address}/download/{quote(name, safe='')}",
        }
        if (text := _as_text(content)) is not None and not info["mimetype"].startswith("image/"):
            preview = "\n".join(text.splitlines()[:_PREVIEW_LINES])[:1000]
            info |= {"mimetype": "text/plain", "mode": "snippet", "preview": preview}
        self.files[file_id] = StoredFile(content, info)
        return info

    def serve(self, file_id: str, authorised: bool) -> web.Response:
        if not authorised:
            return web.Response(text=_LOGIN_PAGE, content_type="text/html")
        if not (file := self.files.get(file_id)):
            return web.Response(status=404, text="<html>Not found</html>", content_type="text/html")
        if file.moved_to:
            return web.Response(status=302, headers={"Location": file.moved_to})
        is_html = file.info["name"].endswith(".html")
        return web.Response(body=file.content, content_type="text/html" if is_html else file.info["mimetype"])


def _as_text(content: bytes) -> str | None:
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None
