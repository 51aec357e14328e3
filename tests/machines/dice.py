"""A named service that decides when a flaky test fails, since no file outlives a proof's sandbox."""

from collections import Counter

from aiohttp import web

from integrations.standins.server import LoopbackServer


class Dice(LoopbackServer):
    """GET /NAME answers with the next letter of `throws[NAME]`, F to fail. After the last one it answers P."""

    def __init__(self):
        super().__init__()
        self.load()
        self.app.router.add_get("/{name}", self._throw)

    def load(self, **throws):
        self._throws, self.thrown = throws, Counter()

    def lend_to(self, team):
        team.world.config["services"] = {"dice": {"url": self.url}}

    async def _throw(self, request):
        name = request.match_info["name"]
        self.thrown[name] += 1
        return web.Response(text=self._throws.get(name, "")[self.thrown[name] - 1 :][:1] or "P")
