"""A brain that is you: the way to learn whether a request holds all that a model needs.

Each request is written to `NNN-role.request.txt`. Answer it in `NNN-role.answer.json`, with a string
for plain text, or a list of calls such as `[{"bash": {"command": "ls"}}]`.
"""

import asyncio
import itertools
import json
from pathlib import Path

from integrations.standins.model.exchange import Answer, Request, call, say, text_of

_POLL_SECONDS = 0.2


class ByHand:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._numbers = itertools.count(len(list(folder.glob("*.request.txt"))) + 1)

    async def __call__(self, request: Request) -> Answer:
        stem = f"{next(self._numbers):03}-{request.role}"
        (self._folder / f"{stem}.request.txt").write_text(_readable(request), encoding="utf-8")
        answer = self._folder / f"{stem}.answer.json"
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if answer.exists() and (written := answer.read_bytes()):
                try:
                    return _parse(json.loads(written))
                except (ValueError, TypeError, AttributeError) as error:
                    (self._folder / f"{stem}.error.txt").write_text(f"{error}\n\n{__doc__}", encoding="utf-8")


def _parse(written: str | list[dict[str, dict[str, object]]]) -> Answer:
    if isinstance(written, str):
        return say(written)
    return sum((call(tool, **arguments) for one in written for tool, arguments in one.items()), Answer())


def _readable(request: Request) -> str:
    parts = ["==== tools", *map(json.dumps, request.functions)]
    for message in request.messages:
        parts += [f"==== {message['role']}", text_of(message)]
        parts += [
            f"{made['function']['name']} {made['function']['arguments']}" for made in message.get("tool_calls", ())
        ]
    return "\n".join(filter(None, parts)) + "\n"
