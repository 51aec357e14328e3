"""The stand-in's Chat Completions."""

import json
import time
from typing import Any

from integrations.standins.model.cache import CHARACTERS_PER_TOKEN
from integrations.standins.model.dialects import Dialect, chat_usage
from integrations.standins.model.exchange import Answer, Failure, Fault, Request, require_known

_FIELDS = {"model", "messages", "tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "prompt_cache_key"}
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "reasoning_content"}
_THOUGHTLESS = "The `reasoning_content` in the thinking mode must be passed back to the API."


class Chat:
    name = "chat"
    longest_call_id = 40

    def __init__(self) -> None:
        self._thoughts: dict[tuple[str, str], str] = {}
        """By model and call."""

    def messages(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        require_known(body, _FIELDS)
        for message in body["messages"]:
            require_known(message, _MESSAGE_FIELDS)
        return list(body["messages"])

    def check_reasoning(self, request: Request, thinks: bool) -> Failure | None:
        answers = [message for message in request.messages if message["role"] == "assistant"]
        for message in answers:
            for call in message.get("tool_calls", ()):
                thought = self._thoughts.get((request.model, call["id"]))
                if thought and message.get("reasoning_content") != thought:
                    raise Fault(_THOUGHTLESS)
        # Only some servers want it with another model's messages too, and a client cannot know before it asks.
        is_lacking = thinks and any("reasoning_content" not in message for message in answers)
        return Failure(400, _THOUGHTLESS, code="invalid_request_error") if is_lacking else None

    def write(self, request: Request, answer: Answer, number: int, thinks: bool, dialect: Dialect) -> dict[str, Any]:
        calls = [
            {"id": f"call_{number}_{place}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for place, (name, arguments) in enumerate(answer.calls)
        ]
        message: dict[str, Any] = {"role": "assistant", "content": answer.text or None}
        if calls:
            message["tool_calls"] = calls
        if thinks:
            message["reasoning_content"] = f"private thought {number}"
            self._thoughts |= {(request.model, str(call["id"])): message["reasoning_content"] for call in calls}
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": chat_usage(dialect, request, len(json.dumps(message)) // CHARACTERS_PER_TOKEN),
        }
