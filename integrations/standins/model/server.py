"""The server, which refuses what real ones refuse."""

import itertools
import json
import time
from functools import partial
from typing import Any

from aiohttp import web

from integrations.standins.model import dialects
from integrations.standins.model.cache import PrefixCache, Prompt
from integrations.standins.model.chat import Chat
from integrations.standins.model.exchange import Brain, Failure, Fault, Request, images_in
from integrations.standins.model.responses import Responses
from integrations.standins.server import LoopbackServer


class ModelStandin(LoopbackServer):
    api_key = "model-key-of-the-stand-in"

    def __init__(self, brain: Brain) -> None:
        super().__init__()
        self.brain = brain
        self.requests: list[Request] = []
        self.rejections: list[str] = []
        """Requests that a client should have known better than to send."""
        self.outage: Failure | None = None
        self.context_tokens = 200_000
        self.dialect: dialects.Dialect = "openai"
        self.thinks = False
        """Returns reasoning and demands it back: as DeepSeek does on Chat Completions, and OpenAI on Responses."""
        self.sees_images = True
        self._numbers = itertools.count(1)
        self._cache = PrefixCache()
        self._responses = Responses()
        self.app.router.add_post("/v1/chat/completions", partial(self._serve, Chat()))
        self.app.router.add_post("/v1/responses", partial(self._serve, self._responses))

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    def asked(self, role: str, about: str = "") -> list[Request]:
        return [request for request in self.requests if request.role == role and about in request.text]

    def change_organisation(self) -> None:
        """Encrypted reasoning from before now can no longer be read."""
        self._responses.lose_key()

    async def _serve(self, api: Chat | Responses, http: web.Request) -> web.Response:
        if http.headers.get("Authorization") != f"Bearer {self.api_key}":
            return _error(Failure(401, "Incorrect API key provided.", code="invalid_api_key"))
        raw = await http.read()
        try:
            taken = self._take(api, json.loads(raw))
        except (Fault, LookupError, TypeError, ValueError) as fault:
            self.rejections.append(str(fault) if isinstance(fault, Fault) else f"malformed: {fault!r}")
            return _error(Failure(400, self.rejections[-1]))
        if isinstance(taken, Failure):
            return _error(taken)
        answer = await self.brain(taken)
        if isinstance(answer, Failure):
            return _error(answer)
        return web.json_response(api.write(taken, answer, next(self._numbers), self.thinks, self.dialect))

    def _take(self, api: Chat | Responses, body: dict[str, Any]) -> Request | Failure:
        received_at = time.perf_counter()
        messages = api.messages(body)
        if not body.get("model") or not messages or body.get("tools") == []:
            raise Fault("model and messages are required, and tools may not be empty")
        images = images_in(messages)
        prompt = Prompt(body, images)
        request = Request(body, api.name, messages, prompt.tokens, self._cache.tokens_of(prompt), received_at)
        self.requests.append(request)
        self.changed()
        if self.outage:
            return self.outage
        _check_turns(messages)
        _check_calls(messages, api.longest_call_id)
        if failure := api.check_reasoning(request, self.thinks):
            return failure
        if images and not self.sees_images:
            return dialects.blindness(self.dialect)
        if request.tokens > self.context_tokens:
            return dialects.overflow(self.dialect, request, self.context_tokens)
        self._cache.add(prompt)
        return request


def _check_turns(messages: list[dict[str, Any]]) -> None:
    if not all(message["content"] or message.get("tool_calls") for message in messages):
        raise Fault("a message needs content or tool calls")
    if any(first["role"] == second["role"] == "user" for first, second in itertools.pairwise(messages)):
        raise Fault("conversation roles must alternate")


def _check_calls(messages: list[dict[str, Any]], longest_id: int) -> None:
    unanswered: set[str] = set()
    taken: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                raise Fault("a tool message must answer a call of the preceding assistant message")
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        for call in message.get("tool_calls", ()):
            if call["id"] in taken or len(call["id"]) > longest_id:
                raise Fault(f"a tool call id must be unique, and at most {longest_id} characters long")
            taken.add(call["id"])
            unanswered.add(call["id"])
            json.loads(call["function"]["arguments"])
    if unanswered:
        raise Fault(f"these tool calls have no result: {', '.join(sorted(unanswered))}")


def _error(failure: Failure) -> web.Response:
    error = {"message": failure.message, "type": failure.type, "code": failure.code, "param": failure.param}
    return web.json_response({"error": {**error, **failure.extras}}, status=failure.status)
