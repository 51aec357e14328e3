"""The REST endpoints, refusing what GitHub refuses in GitHub's words."""

from collections.abc import Sequence

from aiohttp import web

from integrations.standins.github.access import Access
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads.basics import API_PATH
from integrations.standins.github.rest import accounts, ci, commits, issues, pulls, reactions, reviews
from integrations.standins.github.rest.admission import ACCESS, REPOS


def serve(app: web.Application, repos: Sequence[Hosted], access: Access) -> None:
    app[REPOS], app[ACCESS], app[ci.LOG_LINKS] = repos, access, {}
    app.router.add_get(ci.LOG_PATH, ci.download_log)
    _mount(app, API_PATH, accounts.site_routes)
    for prefix in ("/repos/{name:[^/]+/[^/]+}", r"/repositories/{id:\d+}"):
        # A ref may hold slashes, so `commits` comes after `ci`, whose paths go on after the ref.
        for module in (accounts, issues, pulls, reviews, reactions, ci, commits):
            _mount(app, API_PATH + prefix, module.routes)


def _mount(app: web.Application, prefix: str, routes: web.RouteTableDef) -> None:
    app.add_routes(web.route(r.method, prefix + r.path, r.handler) for r in routes if isinstance(r, web.RouteDef))
