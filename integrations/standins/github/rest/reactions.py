"""Reactions. They cause no webhook and move no `updated_at`."""

from functools import partial

from aiohttp import web
from pydantic import BaseModel

from integrations.standins.github.access import Grant
from integrations.standins.github.hosted import Hosted
from integrations.standins.github.payloads import comments
from integrations.standins.github.records import Post, Reaction
from integrations.standins.github.rest.admission import denial, named_comment, named_issue
from integrations.standins.github.rest.issues import COMMENT
from integrations.standins.github.rest.wire import first, invalid, page, read

_ON_ISSUE, _ON_COMMENT = r"/issues/{number:\d+}/reactions", COMMENT + "/reactions"

routes = web.RouteTableDef()


class _NewReaction(BaseModel, strict=True):
    content: str


@routes.get(_ON_ISSUE)
@routes.get(_ON_COMMENT)
async def _list(request: web.Request) -> web.Response:
    repo, _, post = await _named_post(request)
    found = [each for each in post.reacted if request.query.get("content", each.content) == each.content]
    return page(request, found, partial(comments.reaction, repo))


@routes.post(_ON_ISSUE)
@routes.post(_ON_COMMENT)
async def _create(request: web.Request) -> web.Response:
    repo, grant, post = await _named_post(request)
    content = (await read(request, _NewReaction)).content
    if content not in comments.REACTIONS:
        raise invalid("Reaction", code="invalid", field="content")
    for reaction in post.reacted:
        if (reaction.author, reaction.content) == (grant.login, content):
            return web.json_response(comments.reaction(repo, reaction))
    post.reacted.append(Reaction(repo.new_id("reaction"), grant.login, content))
    return web.json_response(comments.reaction(repo, post.reacted[-1]), status=201)


@routes.delete(_ON_ISSUE + r"/{reaction:\d+}")
@routes.delete(_ON_COMMENT + r"/{reaction:\d+}")
async def _delete(request: web.Request) -> web.Response:
    _, grant, post = await _named_post(request)
    reaction = first(each for each in post.reacted if each.id == int(request.match_info["reaction"]))
    if reaction.author != grant.login:
        raise denial(grant)
    post.reacted.remove(reaction)
    return web.Response(status=204)


async def _named_post(request: web.Request) -> tuple[Hosted, Grant, Post]:
    if "comment" in request.match_info:
        return await named_comment(request)
    return await named_issue(request)
