"""The server, which refuses what real ones refuse."""

import itertools
import json
import time
from dataclasses import asdict
from typing import Any

from aiohttp import web

from integrations.standins.model.exchange import Answer, Brain, Failure, Request
from integrations.standins.server import LoopbackServer

_CHARACTERS_PER_TOKEN = 4


class ModelStandin(LoopbackServer):
    api_key = "model-key-of-the-stand-in"

    def __init__(self, brain: Brain) -> None:
        super().__init__()
        self.brain = brain
        self.requests: list[Request] = []
        self.rejections: list[str] = []
        """Requests that no real server would have taken."""
        self.outage: Failure | None = None
        self.context_tokens = 200_000
        self.thinks = False
        """Returns `reasoning_content` and demands it back, as DeepSeek does."""
        self.sees_images = True
        self._numbers = itertools.count(1)
        self._thoughts: dict[str, str] = {}
        self.app.router.add_post("/v1/chat/completions", self._complete)

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    def asked(self, role: str, about: str = "") -> list[Request]:
        return [request for request in self.requests if request.role == role and about in request.text]

    async def _complete(self, http: web.Request) -> web.Response:
        if http.headers.get("Authorization") != f"Bearer {self.api_key}":
            return _error(Failure(401, "Incorrect API key provided.", code="invalid_api_key"))
        raw = await http.read()
        request = Request(json.loads(raw))
        self.requests.append(request)
        self.changed()
        if self.outage:
            return _error(self.outage)
        if fault := self._fault(request.body):
            self.rejections.append(fault)
            return _error(Failure(400, fault))
        if request.images and not self.sees_images:
            return _error(Failure(400, "Invalid content type. image_url is only supported by certain models."))
        if (tokens := (len(raw) - sum(map(len, request.images))) // _CHARACTERS_PER_TOKEN) > self.context_tokens:
            return _error(Failure(400, "The input exceeds the context window.", code="context_length_exceeded"))
        answer = await self.brain(request)
        if isinstance(answer, Failure):
            return _error(answer)
        return web.json_response(self._completion(request, answer, tokens))

    def _fault(self, body: dict[str, Any]) -> str | None:
        if not body.get("model") or not body.get("messages") or body.get("tools") == []:
            return "model and messages are required, and tools may not be empty"
        if "max_tokens" in body or "temperature" in body:
            return "this model supports neither max_tokens nor temperature"
        unanswered: set[str] = set()
        for message in body["messages"]:
            if message["role"] == "tool":
                if message.get("tool_call_id") not in unanswered:
                    return "a tool message must answer a call of the preceding assistant message"
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                break
            calls = message.get("tool_calls", ())
            if not calls and not message.get("content"):
                return "a message needs content or tool calls"
            for call in calls:
                unanswered.add(call["id"])
                if call["id"] in self._thoughts and message.get("reasoning_content") != self._thoughts[call["id"]]:
                    return "the reasoning_content of a tool call must be passed back"
                try:
                    json.loads(call["function"]["arguments"])
                except ValueError:
                    return "a tool call's arguments must be JSON"
        return f"these tool calls have no result: {', '.join(sorted(unanswered))}" if unanswered else None

    def _completion(self, request: Request, answer: Answer, prompt_tokens: int) -> dict[str, Any]:
        number = next(self._numbers)
        calls = [
            {
                "id": f"call_{number}_{place}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for place, (name, arguments) in enumerate(answer.calls)
        ]
        message: dict[str, Any] = {"role": "assistant", "content": answer.text or None}
        if calls:
            message["tool_calls"] = calls
        if self.thinks:
            message["reasoning_content"] = f"private thought {number}"
            self._thoughts |= {str(call["id"]): message["reasoning_content"] for call in calls}
        written = len(json.dumps(message)) // _CHARACTERS_PER_TOKEN
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": written,
                "total_tokens": prompt_tokens + written,
            },
        }


def _error(failure: Failure) -> web.Response:
    error = asdict(failure)
    return web.json_response({"error": error}, status=error.pop("status"))
