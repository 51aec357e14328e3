"""The Chat Completions API, which nearly every server offers."""

from typing import Any

from engine.domain.model import Message
from engine.domain.redaction import storable
from integrations.models.wire import NOTHING, Calls, Concession, Question, Reply, declaration_of, function_of, spoken

# Reasoning that some servers demand back with each earlier message.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
# What Gemini takes for a call that it did not make itself.
_PLACEHOLDER_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class Chat:
    path = "/chat/completions"
    noun = "chat completion"
    has_cache_key = False
    owns_untagged = True

    def write(self, question: Question) -> dict[str, Any]:
        return {
            "model": question.model,
            "messages": [_to_wire(message, question.concessions) for message in question.messages],
            "tools": [{"type": "function", "function": declaration_of(tool)} for tool in question.tools] or None,
            "reasoning_effort": question.effort,
            "prompt_cache_key": question.cache_key or None,
        }

    def read(self, answer: Any, calls: Calls) -> Reply:
        choice = answer["choices"][0]
        wire = choice["message"]
        private = {name: wire[name] for name in _REASONING_FIELDS if wire.get(name) is not None}
        for call in wire.get("tool_calls") or ():
            call_id = calls.add(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            if extra := call.get("extra_content"):  # Gemini's signature of its reasoning.
                private.setdefault("call_extras", {})[call_id] = {"extra_content": extra}
        content = wire.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        message = Message("assistant", spoken(content), calls.made, private=private)
        match "content_filter" if wire.get("refusal") else choice.get("finish_reason"):
            case "length" | "model_length" | "model_context_window_exceeded":
                return Reply(message, "cut")
            case "content_filter":
                return Reply(message, "declined")
            case "error" | "insufficient_system_resource":
                return Reply(message, "broken")
            case _:
                return Reply(message, "whole")


def _to_wire(message: Message, concessions: frozenset[Concession]) -> dict[str, Any]:
    content = storable(message.text) or (None if message.calls else NOTHING)
    wire: dict[str, Any] = {"role": message.role, "content": content}
    if message.images:
        images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
        wire["content"] = [{"type": "text", "text": content}, *images]
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    if message.role != "assistant":
        return wire
    if Concession.EMPTY_REASONING in concessions:
        wire["reasoning_content"] = ""
    wire |= {name: message.private[name] for name in _REASONING_FIELDS if name in message.private}
    if message.calls:
        extras = message.private.get("call_extras", {})
        if not extras and Concession.PLACEHOLDER_SIGNATURE in concessions:
            extras = {message.calls[0].id: _PLACEHOLDER_SIGNATURE}
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": function_of(call), **extras.get(call.id, {})}
            for call in message.calls
        ]
    return wire
