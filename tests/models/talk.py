"""Things to say to a model, and canned answers."""

import json
from dataclasses import asdict, replace

from aiohttp import web

from engine.domain.model import Message, ToolSpec

HELLO = [Message("system", "Be brief."), Message("user", "hello")]
IMAGE = "data:image/png;base64,AAAA"
TOOLS = [ToolSpec("bash", "Run.", {"type": "object", "properties": {"command": {"type": "string"}}})]


def completion(finish_reason="stop", counts=None, **message):
    choice = {"message": {"role": "assistant"} | message, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": None} | (counts or {}))


def response(*output, status="completed", **fields):
    return web.json_response({"status": status, "output": output, "error": None} | fields)


def said(text, **fields):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]} | fields


def fine(api):
    return completion(content="fine") if api == "chat" else response(said("fine"))


def error(status, **fields):
    return web.json_response({"error": fields}, status=status, headers={"Retry-After": "7"})


async def step(model, history, conversation=""):
    """The history one step later, as it would come back from the store."""
    message = (await model.complete(history, TOOLS, conversation)).message
    stored = replace(message, private=json.loads(json.dumps(asdict(message)))["private"])
    return [*history, stored, *(Message("tool", f"done: {c.arguments}", call_id=c.id) for c in message.calls)]
