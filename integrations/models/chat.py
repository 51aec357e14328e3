"""The Model port on Chat Completions, for OpenAI and every server that speaks like it."""

import asyncio
import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import openai

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import Completion, Message, NoAnswer, Overflow, Tokens, ToolCall, ToolSpec
from engine.domain.redaction import storable
from engine.domain.wording import one_line

# Reasoning that some servers demand back with each earlier message.
_PRIVATE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_OVERFLOW = ("context_length_exceeded", "maximum context length", "exceed_context_size_error")
_NO_IMAGES = re.compile(r"not a multimodal|image(_url| input).{0,20}(not|only) supported|variant .image_url", re.I)
_CHARACTERS_PER_TOKEN = 3
_NO_COMPLETION = "My model's server sends no chat completion: check OPENAI_BASE_URL, which usually ends in /v1."


def connect(api_key: str, base_url: str | None) -> openai.AsyncOpenAI:
    # No retries here: the engine's own survive a restart, and tell people why they wait.
    return openai.AsyncOpenAI(
        api_key=api_key,
        base_url=base_url,
        max_retries=0,
        timeout=openai.Timeout(None, connect=10),
        http_client=openai.DefaultAioHttpClient(),
    )


class ChatModel:
    def __init__(self, client: openai.AsyncOpenAI, name: str, timeout: float) -> None:
        self._client = client
        self.name = name
        self._timeout = timeout
        self._options: dict[str, str] = {}
        self._is_blind = False

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], conversation: str = ""
    ) -> Completion:
        has_images = any(message.images for message in messages)
        if has_images and not self._is_blind:
            try:
                return await self._complete(messages, tools)
            except (Refused, Unavailable) as error:
                # Servers say it in many ways, and llama.cpp with a 500. One bad image does not mean that it sees none.
                lacks_sight = bool(_NO_IMAGES.search(str(error)))
                if not (lacks_sight or isinstance(error, Refused)):
                    raise
                self._is_blind = lacks_sight
        return await self._complete([*map(_without_images, messages)] if has_images else messages, tools)

    async def _complete(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Completion:
        options = self._options
        body = {
            "model": self.name,
            "messages": [_to_wire(message) for message in messages],
            "tools": [_tool_to_wire(tool) for tool in tools],
            **options,
        }
        try:
            # Our own deadline: the SDK reports a refused connection as a timeout too.
            async with asyncio.timeout(self._timeout):
                # Posted as it is: the SDK's typed call walks every message, and so slows down with each step.
                answer = await self._client.post("/chat/completions", body=body, cast_to=object)
        except openai.APIStatusError as error:
            if error.param == "reasoning_effort" and not options:
                # Newer OpenAI models take tools on this API only without reasoning.
                self._options = {"reasoning_effort": "none"}
                return await self._complete(messages, tools)
            raise self._translate(error) from error
        except TimeoutError as error:
            raise NoAnswer(f"My model does not answer: nothing came in {self._timeout:g} s.") from error
        except openai.APIError as error:
            place = self._client.base_url.host
            raise Unavailable(f"My model cannot be reached: no connection to {place}; see OPENAI_BASE_URL.") from error
        except ValueError as error:
            raise NoAnswer(_NO_COMPLETION) from error
        try:
            return _from_wire(answer, messages)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise NoAnswer(_NO_COMPLETION) from error

    def _translate(self, error: openai.APIStatusError) -> Exception:
        status = error.status_code
        said = one_line(str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body), 160)
        if status == 402 or error.type == "insufficient_quota":
            return Unavailable(f"My model is out of quota: add credit or raise the limit ({said})", 5)
        if status in (401, 403):
            return Unavailable(f"My model's key was refused: check OPENAI_API_KEY (HTTP {status}).")
        if status in (404, 405):
            return Unavailable(
                f"My model was not found: check {self.name!r} in [models], and OPENAI_BASE_URL's /v1 ({said})"
            )
        if status == 429:
            wait = error.response.headers.get("retry-after", "")
            return Unavailable(f"My model is rate limited: {said}", min(int(wait), 600) if wait.isdecimal() else 0)
        if status in (408, 409) or status >= 500:
            return Unavailable(f"My model is down: HTTP {status} ({said})")
        if status == 413 or any(sign in str(error.body) for sign in _OVERFLOW):
            return Overflow("This outgrew my model's context.")
        return Refused(f"My model's server refused the request ({said}).")


def _tool_to_wire(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _without_images(message: Message) -> Message:
    note = "\n[You cannot see the images here: your model refused them. Say so if they matter.]"
    return replace(message, text=message.text + note, images=()) if message.images else message


def _to_wire(message: Message) -> dict[str, Any]:
    # Some servers refuse a message with nothing in it.
    content = storable(message.text) or (None if message.calls else "(nothing)")
    wire: dict[str, Any] = {"role": message.role, "content": content, **message.private}
    if message.images:
        images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
        wire["content"] = [{"type": "text", "text": content}, *images]
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    if message.calls:
        extras = wire.pop("call_extras", {})
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _replayable(call.arguments)},
            }
            | extras.get(call.id, {})
            for call in message.calls
        ]
    return wire


def _replayable(arguments: str) -> str:
    """Servers that parse the history refuse broken JSON in it, even though their own model wrote it."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _from_wire(answer: Any, asked: Sequence[Message]) -> Completion:
    wire = answer["choices"][0]["message"]
    private = {name: wire[name] for name in _PRIVATE_FIELDS if wire.get(name) is not None}
    calls: dict[str, ToolCall] = {}
    for call in wire.get("tool_calls") or ():
        call_id = call["id"] if call.get("id") and call["id"] not in calls else f"call_{secrets.token_hex(6)}"
        arguments = call["function"].get("arguments") or "{}"
        arguments = storable(arguments) if isinstance(arguments, str) else json.dumps(arguments)
        calls[call_id] = ToolCall(call_id, storable(call["function"]["name"]), arguments)
        if extra := call.get("extra_content"):  # Gemini's signature of its reasoning.
            private.setdefault("call_extras", {})[call_id] = {"extra_content": extra}
    content = wire.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    # Without a reasoning parser, a server leaves the model's thoughts in the text.
    text = storable(content).rpartition("</think>")[2].strip()
    message = Message("assistant", text, tuple(calls.values()), private=private)
    # A server that counts nothing must not thereby lift the cap on tokens.
    tokens = (answer.get("usage") or {}).get("total_tokens") or (
        sum(len(part.text) + sum(len(call.arguments) for call in part.calls) for part in (*asked, message))
        // _CHARACTERS_PER_TOKEN
    )
    return Completion(message, Tokens(int(tokens), 0, 0))
