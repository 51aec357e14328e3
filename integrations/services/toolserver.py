"""An MCP server, through the official SDK. Each call has its own session, so Workers share none."""

import asyncio
import importlib
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TypeVar

import httpx2
import structlog

from engine.domain.errors import Refused, Unavailable
from engine.domain.model import ToolSpec
from engine.domain.network import RemoteTool
from integrations.services.upstream import Upstream

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

log = structlog.get_logger()
T = TypeVar("T")

_LISTING_SECONDS, _LIST_KEPT_SECONDS, _FAILURE_KEPT_SECONDS = 5, 300, 30
_LONGEST_DESCRIPTION, _LARGEST_SCHEMA, _LONGEST_RESULT, _LONGEST_ERROR = 2000, 20_000, 100_000, 500
_LARGEST_ANSWER_MB = 8
_NOT_RUN = (-32601, -32602)  # JSON-RPC: no such method, invalid parameters


class _Body(httpx2.AsyncByteStream):
    def __init__(self, chunks: AsyncIterator[bytes], stack: AsyncExitStack) -> None:
        self._chunks, self._stack = chunks, stack

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        await self._stack.aclose()


class _Transport(httpx2.AsyncBaseTransport):
    """The SDK never holds the key, so none of its errors and logs can show it."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self.status = 0
        self.trouble = ""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        target, body = request.url.raw_path.decode(), await request.aread()
        is_message = request.method == "POST"
        if is_message:
            self.status = 0
        async with AsyncExitStack() as stack:
            try:
                answer = await self._upstream.send(stack, request.method, target, request.headers.raw, body)
            except Unavailable as error:
                raise self._failure(str(error)) from None
            if is_message:
                self.status = answer.status
            stream = _Body(self._bounded(answer.body), stack.pop_all())
        return httpx2.Response(answer.status, headers=answer.headers, stream=stream)

    async def _bounded(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in chunks:
                if (size := size + len(chunk)) > _LARGEST_ANSWER_MB * 2**20:
                    raise self._failure(f"The answer of {self._upstream.name} is over {_LARGEST_ANSWER_MB} MB.")
                yield chunk
        except Unavailable as error:
            raise self._failure(str(error)) from None

    def _failure(self, text: str) -> httpx2.ReadError:
        self.trouble = text
        return httpx2.ReadError(text)


class ToolServer:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._name, self._settings = upstream.name, upstream.settings
        self._allowed = (*self._settings.tools, *self._settings.write_tools)
        self._listing = asyncio.Lock()
        self._listed: list[RemoteTool] | str = []
        self._listed_until = 0.0

    async def tools(self) -> list[RemoteTool]:
        async with self._listing:
            if time.monotonic() >= self._listed_until:
                try:
                    seconds = min(_LISTING_SECONDS, self._settings.timeout_seconds)
                    self._listed, kept = await self._in_session(self._list, seconds), _LIST_KEPT_SECONDS
                except (Refused, Unavailable) as error:
                    self._listed, kept = str(error), _FAILURE_KEPT_SECONDS
                self._listed_until = time.monotonic() + kept
        if isinstance(self._listed, str):
            raise Unavailable(self._listed)
        return list(self._listed)

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> str:
        if tool not in self._allowed:
            raise Refused(f"{tool} is not among the tools of {self._name} that an admin has allowed.")
        seconds = self._settings.timeout_seconds
        result = await self._in_session(lambda client: client.call_tool(tool, dict(arguments)), seconds)
        text = self._upstream.scrub.text(_as_text(result))
        if len(text) > _LONGEST_RESULT:
            return f"{text[:_LONGEST_RESULT]}\n[{len(text) - _LONGEST_RESULT} more characters were cut. Ask for less.]"
        return text

    async def _list(self, client: "Client") -> list[RemoteTool]:
        found: dict[str, Tool] = {}
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            found |= {tool.name: tool for tool in page.tools if tool.name in self._allowed and _is_usable(tool)}
            if not (cursor := page.next_cursor):
                break
        if missing := [name for name in self._allowed if name not in found]:
            log.warning("MCP tools are missing, or their schema is too large", service=self._name, tools=missing)
        return [
            RemoteTool(
                ToolSpec(name, (tool.description or "")[:_LONGEST_DESCRIPTION], {"properties": {}} | tool.input_schema),
                writes=name in self._settings.write_tools,
            )
            for name, tool in sorted(found.items())
        ]

    async def _in_session(self, use: Callable[["Client"], Awaitable[T]], seconds: float) -> T:
        """With no callbacks, the server is offered no sampling, roots or elicitation."""
        await asyncio.to_thread(importlib.import_module, "mcp")  # It takes a second, in which all else would stand.
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        transport, results, has_begun = _Transport(self._upstream), [], False
        try:
            async with asyncio.timeout(seconds), httpx2.AsyncClient(transport=transport, trust_env=False) as http:
                streams = streamable_http_client(self._settings.url, http_client=http, max_sse_event_size=None)
                async with Client(streams, validate_tool_results=False, cache=None) as client:
                    has_begun = True
                    results.append(await use(client))
        except Exception as error:
            if not results:  # A session that fails to close has still answered.
                raise self._failure(error, transport, has_begun, seconds) from None
        return results[0]

    def _failure(self, error: BaseException, transport: _Transport, has_begun: bool, seconds: float) -> Exception:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        was_turned_down = transport.status in (401, 403, 404, 429) or getattr(error, "code", None) in _NOT_RUN
        if isinstance(error, TimeoutError):
            text = f"The service {self._name} did not answer in {seconds:g} seconds."
            was_turned_down = False  # The status may be that of a later message, such as the cancellation.
        else:
            status = f" (HTTP {transport.status})" if transport.status >= 300 else ""
            text = transport.trouble or f"The service {self._name} failed{status}: {error}"
        text = self._upstream.scrub.text(text)[:_LONGEST_ERROR]
        return Unavailable(text) if has_begun and not was_turned_down else Refused(text)


def _is_usable(tool: "Tool") -> bool:
    return len(json.dumps(tool.input_schema)) <= _LARGEST_SCHEMA


def _as_text(result: "CallToolResult") -> str:
    parts = []
    for part in result.content:
        if part.type == "resource_link":
            parts.append(f"{part.name}: {part.uri}")
        else:
            holder = part.resource if part.type == "resource" else part
            parts.append(getattr(holder, "text", f"[{part.type} left out]"))
    if not parts and result.structured_content is not None:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ("The tool reports an error: " if result.is_error else "") + ("\n".join(parts) or "(no output)")
