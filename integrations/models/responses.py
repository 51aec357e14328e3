"""The Responses API, with nothing stored at the server.

An answer is a list of items, and is wanted back as the same list. `Message.private["items"]` keeps the reasoning items
whole, and of the others only their place and id: the text and the calls are the Message's own.
"""

from collections.abc import Iterator
from typing import Any

from engine.domain.model import Message
from engine.domain.redaction import storable
from integrations.models.wire import NOTHING, Calls, Concession, Question, Reply, declaration_of, function_of, spoken

Item = dict[str, Any]


class Responses:
    path = "/responses"
    noun = "response"
    has_cache_key = True
    owns_untagged = False

    def write(self, question: Question) -> dict[str, Any]:
        return {
            "model": question.model,
            "input": [item for message in question.messages for item in _to_items(message)],
            # Strict, which is the default here, would make every optional argument required.
            "tools": [{"type": "function", **declaration_of(tool), "strict": False} for tool in question.tools] or None,
            "store": False,
            "include": None if Concession.NO_INCLUDE in question.concessions else ["reasoning.encrypted_content"],
            "reasoning": {"effort": question.effort} if question.effort else None,
            "prompt_cache_key": question.cache_key or None,
        }

    def read(self, answer: Any, calls: Calls) -> Reply:
        items = [kept for item in answer["output"] if (kept := _keep(item, calls))]
        # Reasoning is refused without the item that it led to.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        said = [item for item in items if item["type"] == "message"]
        text = said[0].pop("text") if len(said) == 1 else "\n\n".join(item["text"] for item in said)
        message = Message("assistant", text, calls.made, private={"items": items})
        reason = (answer.get("incomplete_details") or {}).get("reason")
        parts = (part for item in answer["output"] if item["type"] == "message" for part in item["content"])
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            return Reply(message, "declined")
        if reason == "max_output_tokens":
            return Reply(message, "cut")
        return Reply(message, "whole" if answer.get("status") in ("completed", None) else "broken")


def _keep(item: Item, calls: Calls) -> Item | None:
    match item["type"]:
        # With neither, it would only point to something that the server has not stored.
        case "reasoning" if item.get("encrypted_content") or item.get("content"):
            return {"summary": []} | _fields(item, "type", "id", "summary", "content", "encrypted_content")
        case "function_call":
            call_id = calls.add(item.get("call_id"), item["name"], item.get("arguments"))
            return _fields(item, "type", "id") | {"call_id": call_id}
        case "message":
            text = spoken("".join(part["text"] for part in item["content"] if part["type"] == "output_text"))
            return _fields(item, "type", "id", "phase") | {"text": text} if text else None
        case _:
            return None


def _fields(item: Item, *names: str) -> Item:
    return {name: item[name] for name in names if item.get(name) is not None}


def _to_items(message: Message) -> Iterator[Item]:
    text = storable(message.text) or NOTHING
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": text}
    elif message.role == "assistant":
        yield from _answered(message, text)
    else:
        images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in message.images]
        content = [{"type": "input_text", "text": text}, *images] if images else text
        yield {"type": "message", "role": message.role, "content": content}


def _answered(message: Message, text: str) -> Iterator[Item]:
    calls = {call.id: call for call in message.calls}
    items = message.private.get("items") or [
        *([{"type": "message"}] if message.text or not calls else []),
        *({"type": "function_call", "call_id": call_id} for call_id in calls),
    ]
    for item in items:
        if item["type"] == "function_call":
            yield item | function_of(calls[item["call_id"]])
        elif item["type"] == "reasoning":
            yield item
        elif "id" in item:
            content = [{"type": "output_text", "text": item.get("text", text), "annotations": []}]
            yield _fields(item, "type", "id", "phase") | {
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        else:
            yield _fields(item, "type", "phase") | {"role": "assistant", "content": item.get("text", text)}
