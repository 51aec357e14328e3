import asyncio

from aiohttp import web

from integrations.standins.server import LoopbackServer


class CannedServer(LoopbackServer):
    """Gives a fixed answer for a method and a path's end: the answers that the stand-in would not give."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self._answers = {}
        self.app.router.add_route("*", "/{path:.*}", self._respond)

    def answer(self, method, suffix, body, status=200, headers=None):
        """The body is JSON, or text, or "hang" or "drop" for no answer at all."""
        self._answers[method, suffix] = body, status, headers

    async def _respond(self, request):
        self.requests.append(request)
        body, status, headers = next(
            answer
            for (method, suffix), answer in self._answers.items()
            if method == request.method and request.path.endswith(suffix)
        )
        if body == "hang":
            await asyncio.Event().wait()
        if body == "drop":
            request.transport.close()
        if isinstance(body, str):
            return web.Response(text=body, status=status, headers=headers)
        return web.json_response(body, status=status, headers=headers)
