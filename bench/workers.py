"""What the scripted Workers do, and how to tell when their model has been shown something."""

from integrations.standins.model import Answer, ModelStandin, Request, call

_PATIENCE_SECONDS = 120


def change(path: str, text: str, **more: object) -> Answer:
    """A draft, because no measure here includes a proof."""
    texts = dict.fromkeys(("title", "problem", "cause", "change", "summary"), f"Simplify {path}")
    return call("write_file", path=path, text=text) + call("submit", tests=[], **texts, **more)


async def shown(model: ModelStandin, words: str, since: int) -> Request:
    """The first request of a Worker that brings `words`, among those from number `since` on."""

    def found() -> Request | None:
        requests = (request for request in model.requests[since:] if request.role == "worker")
        return next((request for request in requests if words in request.news), None)

    return await model.until(found, _PATIENCE_SECONDS)
