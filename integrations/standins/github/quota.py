"""Conditional requests, and the count of those that cost primary quota."""

import hashlib
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from integrations.standins.github.access import Access
from integrations.standins.github.payloads.basics import API_PATH

_HOURLY = 5000


class Quota:
    """Counts, but never runs out: `GitHubStandin.fail` does that."""

    def __init__(self, access: Access) -> None:
        self.counted = 0
        self._access = access

    @web.middleware
    async def meter(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(API_PATH):
            return await handler(request)
        token = request.headers.get("Authorization", "").partition(" ")[2]
        # The App's JWT has a quota of its own, and a bad token has none.
        costs = not token or self._access.grant(token) is not None
        try:
            response = await handler(request)
        except web.HTTPException:
            self.counted += costs
            raise
        if request.method == "GET" and response.status == 200 and isinstance(response, web.Response):
            # Of the body alone: a full page stays "not modified" when another page appears after it.
            tag = hashlib.sha256(f"{token}\n{response.text}".encode()).hexdigest()
            if any(known.value == tag for known in request.if_none_match or ()):
                response, costs = web.Response(status=304), not token
            response.headers["ETag"] = f'W/"{tag}"'
        self.counted += costs
        response.headers.update(
            {
                "X-RateLimit-Limit": str(_HOURLY),
                "X-RateLimit-Remaining": str(max(_HOURLY - self.counted, 1)),
                "X-RateLimit-Used": str(self.counted),
                "X-RateLimit-Reset": str((int(time.time()) // 3600 + 1) * 3600),
                "X-RateLimit-Resource": "core",
            }
        )
        return response
