"""The stand-in's Responses API. It stores no conversation."""

import itertools
import json
import secrets
import time
from typing import Any

from integrations.standins.model.cache import CHARACTERS_PER_TOKEN
from integrations.standins.model.dialects import Dialect
from integrations.standins.model.exchange import Answer, Failure, Fault, Request, require_known, text_of

_FIELDS = {"model", "input", "tools", "store", "include", "reasoning", "prompt_cache_key"}
_TOOL_FIELDS = {"type", "name", "description", "parameters", "strict"}
_ITEM_FIELDS = {
    "message": {"type", "id", "status", "role", "content", "phase"},
    "reasoning": {"type", "id", "summary", "content", "encrypted_content"},
    "function_call": {"type", "id", "status", "call_id", "name", "arguments"},
    "function_call_output": {"type", "call_id", "output"},
}

Item = dict[str, Any]


class Responses:
    name = "responses"
    longest_call_id = 64

    def __init__(self) -> None:
        self._sealed: dict[str, tuple[str, str]] = {}
        """By encrypted content: the model that made it, and the id of the item that it led to."""
        self._reasoned: set[tuple[str, str]] = set()
        """Each model and call that has reasoning before it."""
        self._lost: set[str] = set()

    def lose_key(self) -> None:
        self._lost |= self._sealed.keys()
        self._reasoned.clear()

    def messages(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        require_known(body, _FIELDS)
        if body.get("store") is not False:
            raise Fault("this server stores nothing, so store must be false")
        for tool in body.get("tools", ()):
            require_known(tool, _TOOL_FIELDS)
            schema = tool["parameters"]
            if tool.get("strict", True) and set(schema.get("required", ())) != set(schema.get("properties", ())):
                raise Fault("a strict schema must require each of its properties")
        messages: list[dict[str, Any]] = []
        for item in body["input"]:
            require_known(item, _ITEM_FIELDS[item.get("type", "message")])
            _add(messages, item)
        return messages

    def check_reasoning(self, request: Request, thinks: bool) -> Failure | None:
        has_reasoned = False
        items: list[Item] = [*request.body["input"], {}]
        for item, following in itertools.pairwise(items):
            if item.get("type") == "reasoning":
                sealed = item.get("encrypted_content", "")
                unverified = f"The encrypted content for item {item.get('id')} could not be verified."
                if sealed in self._lost:
                    return Failure(400, unverified, code="invalid_encrypted_content")
                model, led_to = self._sealed.get(sealed, ("", ""))
                if model != request.model:
                    raise Fault(unverified)
                if following.get("id") != led_to:
                    raise Fault("An item of type 'reasoning' was provided without its required following item.")
                has_reasoned = True
            elif item.get("type") == "function_call":
                if (request.model, item["call_id"]) in self._reasoned and not has_reasoned:
                    raise Fault("An item of type 'function_call' was provided without its required 'reasoning' item.")
            elif item.get("role") != "assistant":
                has_reasoned = False
        return None

    def write(self, request: Request, answer: Answer, number: int, thinks: bool, dialect: Dialect) -> dict[str, Any]:
        output: list[Item] = [
            {
                "type": "function_call",
                "id": f"fc_{number}_{place}",
                "status": "completed",
                "call_id": f"call_{number}_{place}",
                "name": name,
                "arguments": arguments,
            }
            for place, (name, arguments) in enumerate(answer.calls)
        ]
        if thinks:
            self._reasoned |= {(request.model, call["call_id"]) for call in output}
        if answer.text or not output:
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            said = {"type": "message", "id": f"msg_{number}", "status": "completed", "role": "assistant"}
            output.insert(0, {**said, "content": content})
        if thinks:
            sealed = secrets.token_urlsafe(24)
            self._sealed[sealed] = (request.model, output[0]["id"])
            summary = [{"type": "summary_text", "text": f"private thought {number}"}]
            output.insert(
                0, {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": sealed}
            )
        written = len(json.dumps(output)) // CHARACTERS_PER_TOKEN
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "error": None,
            "model": request.model,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": request.body.get("tools", []),
            "usage": {
                "input_tokens": request.tokens,
                "input_tokens_details": {"cached_tokens": request.cached, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": request.tokens + written,
            },
        }


def _add(messages: list[dict[str, Any]], item: Item) -> None:
    """The items of one answer become one message."""
    kind = item.get("type", "message")
    if kind == "function_call_output":
        messages.append({"role": "tool", "content": item["output"], "tool_call_id": item["call_id"]})
        return
    if kind == "message" and item["role"] != "assistant":
        content = item["content"]
        messages.append({"role": item["role"], "content": content if isinstance(content, str) else _parts(content)})
        return
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": None})
    answer = messages[-1]
    if kind == "reasoning":
        answer["reasoning_content"] = "".join(part["text"] for part in item["summary"])
    elif kind == "function_call":
        function = {"name": item["name"], "arguments": item["arguments"]}
        answer.setdefault("tool_calls", []).append({"id": item["call_id"], "type": "function", "function": function})
    elif isinstance(item["content"], list) and any(part["type"] != "output_text" for part in item["content"]):
        raise Fault("the parts of an assistant's message must be output_text")
    else:
        answer["content"] = text_of(answer) + text_of(item)


def _parts(content: list[Item]) -> list[Item]:
    if any(part["type"] not in ("input_text", "input_image") for part in content):
        raise Fault("the parts of a user's message must be input_text or input_image")
    return [
        {"type": "text", "text": part["text"]}
        if part["type"] == "input_text"
        else {"type": "image_url", "image_url": {"url": part["image_url"]}}
        for part in content
    ]
