"""A scripted brain. It judges nothing: it finds a story's phrase in a request, and plays that story."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from integrations.standins.model.exchange import Answer, Failure, Request, call, say

Move = Answer | Failure | Callable[[Request], Answer | Failure | Awaitable[Answer | Failure | None] | None]
"""An answer, or a function that makes one. As an override, None leaves the request to the script."""

_WAITING = "I will wait for the job."
_QUOTE = r"[^\n]*\n((?:>[^\n]*(?:\n|\Z))+(?:(?:Attached or forwarded|Details):\n(?:>[^\n]*(?:\n|\Z))+)?)"
_CANDIDATE = re.compile(rf"^\[(m\d+)\]{_QUOTE}", re.MULTILINE)
_ITEM = re.compile(rf"^(REQUEST|CHATTER|REPORT) \[([mr]\d+)\]{_QUOTE}", re.MULTILINE)


@dataclass(frozen=True)
class Story:
    phrase: str
    title: str
    steps: Sequence[Move]
    repo: str


def open_items(request: Request) -> list[tuple[str, str, str]]:
    """The kind, id and words of each item that a Router request brings."""
    return [(kind, name, re.sub(r"(?m)^> ?", "", words).strip()) for kind, name, words in _ITEM.findall(request.news)]


def id_of(request: Request, words: str) -> str:
    """Of the newest message with these words that the request shows."""
    cards = re.findall(r"\[(m\d+)\][^\n]*\n((?: *>[^\n]*(?:\n|\Z))+)", request.text)
    return str(next(name for name, said in reversed(cards) if words in said))


class Script:
    def __init__(self) -> None:
        self.stories: list[Story] = []
        self.overrides: dict[str, Move] = {}
        """By role: triage, router, worker or review."""

    def story(self, phrase: str, *steps: Move, title: str = "", repo: str = "") -> None:
        """A message with `phrase` becomes a Ticket, whose Worker takes these steps."""
        self.stories.append(Story(phrase, title or phrase, steps, repo))

    async def __call__(self, request: Request) -> Answer | Failure:
        if request.role in self.overrides and (answer := await _play(self.overrides[request.role], request)):
            return answer
        match request.role:
            case "triage":
                return self._triage(request)
            case "router":
                return self._route(request)
            case "review":
                return call("review", reason="The test shows the complaint, and the change fixes it.", publish=True)
            case _:
                return await self._work(request)

    def _story_in(self, words: str) -> Story | None:
        return next((story for story in self.stories if story.phrase in words), None)

    def _triage(self, request: Request) -> Answer:
        flagged = [(name, self._story_in(words)) for name, words in _CANDIDATE.findall(request.news)]
        matches = [{"message": name, "rule": "fix-silently", "reason": story.title} for name, story in flagged if story]
        return call("verdict", matches=matches)

    def _route(self, request: Request) -> Answer:
        answer, actions = Answer(), list[dict[str, object]]()
        for kind, name, words in open_items(request):
            story = self._story_in(words)
            if kind == "REPORT" or not story:
                text = words if kind == "REPORT" else "Hello! Tell me about a bug, and I will look into it."
                answer += call("reply", items=[name], text=text)
            elif known := re.search(rf"(?m)^\[(t\d+)\] {re.escape(story.title)} \(", request.text):
                actions.append({"item": name, "action": "attach", "tickets": [known[1]]})
            else:
                actions.append({"item": name, "action": "accept", "title": story.title, "repo": story.repo})
        return answer + call("route", actions=actions) if actions else answer

    async def _work(self, request: Request) -> Answer | Failure:
        title = next(iter(re.findall(r"(?m)^Ticket t\d+: (.*)", request.text)), "")
        steps = next((story.steps for story in self.stories if story.title == title), ())
        # On a slow machine any command can become a job. Waiting for it is no step of the story.
        if "now as job" in request.news and not re.search(r"(?m)^Job j\d+ ", request.news):
            return say(_WAITING)
        step = request.step - sum(message["content"] == _WAITING for message in request.messages)
        if step < len(steps):
            return await _play(steps[step], request) or Answer()
        return call("report", outcome="gave_up", text="I have nothing more to try.")


async def _play(move: Move, request: Request) -> Answer | Failure | None:
    answer = move(request) if callable(move) else move
    return await answer if inspect.isawaitable(answer) else answer
