"""Reading requests, paging lists and wording refusals."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError

from integrations.standins.github.payloads.basics import Json, error
from integrations.standins.github.records import Post

T = TypeVar("T")
Body = TypeVar("Body", bound=BaseModel)
Posted = TypeVar("Posted", bound=Post)

LONGEST_BODY = 65_536


class Text(BaseModel, strict=True):
    body: str


async def read(request: web.Request, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(await request.read() or b"{}")
    except ValidationError as failure:
        problem = failure.errors()[0]
        if problem["type"] == "json_invalid":
            raise refusal(web.HTTPBadRequest, "Problems parsing JSON") from None
        raise unprocessable(f"Invalid request.\n\n{problem['loc']}: {problem['msg']}") from None


def checked_text(body: str, resource: str) -> str:
    if not body.strip():
        raise invalid(resource, code="unprocessable", field="data", message="Body cannot be blank")
    if len(body) > LONGEST_BODY:
        message = f"Body is too long (maximum is {LONGEST_BODY} characters)"
        raise invalid(resource, code="unprocessable", field="data", message=message)
    return body


def first(candidates: Iterable[T]) -> T:
    for candidate in candidates:
        return candidate
    raise not_found()


def since(request: web.Request, posts: Iterable[Posted]) -> list[Posted]:
    """By the last update, and including the second named."""
    if "since" not in request.query:
        return list(posts)
    try:
        start = datetime.fromisoformat(request.query["since"])
    except ValueError:
        raise unprocessable("The since parameter needs to be in ISO 8601 format: YYYY-MM-DDTHH:MM:SSZ") from None
    return [post for post in posts if post.updated >= start.replace(tzinfo=start.tzinfo or UTC)]


def ordered(request: web.Request, oldest_first: Sequence[Posted], direction: str) -> list[Posted]:
    by_update = request.query.get("sort") == "updated"
    posts = sorted(oldest_first, key=lambda post: post.updated if by_update else post.created)
    return posts[::-1] if request.query.get("direction", direction) == "desc" else posts


def page(
    request: web.Request, items: Sequence[T], show: Callable[[T], Json], under: str | None = None, **beside: object
) -> web.Response:
    """A bare list, or one `under` a key of an object."""
    size = min(_positive(request, "per_page") or 30, 100)
    number = _positive(request, "page") or 1
    last = -(-len(items) // size)
    pages = {"prev": number - 1, "first": 1} if number > 1 else {}
    pages |= {"next": number + 1, "last": last} if number < last else {}
    link = ", ".join(f'<{request.url.update_query(page=to)}>; rel="{rel}"' for rel, to in pages.items())
    shown = [show(item) for item in items[(number - 1) * size : number * size]]
    body = {**beside, "total_count": len(items), under: shown} if under else shown
    return web.json_response(body, headers={"Link": link} if link else {})


def refusal(kind: type[web.HTTPClientError], message: str, *errors: Json | str) -> web.HTTPClientError:
    return kind(text=error(kind.status_code, message, *errors), content_type="application/json")


def not_found(message: str = "Not Found") -> web.HTTPClientError:
    return refusal(web.HTTPNotFound, message)


def unprocessable(message: str, *errors: Json | str) -> web.HTTPClientError:
    return refusal(web.HTTPUnprocessableEntity, message, *errors)


def invalid(resource: str, **details: str) -> web.HTTPClientError:
    return unprocessable("Validation Failed", {"resource": resource, **details})


def _positive(request: web.Request, name: str) -> int | None:
    value = request.query.get(name, "")
    return int(value) if value.isdecimal() else None
