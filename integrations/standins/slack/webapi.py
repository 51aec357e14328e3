"""The Web API's front door: encodings, tokens, scopes, the call log and planned failures."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from integrations.standins.slack.arguments import SlackError
from integrations.standins.slack.markup import Json
from integrations.standins.slack.reads import Reads
from integrations.standins.slack.storage import Storage
from integrations.standins.slack.workspace import Workspace
from integrations.standins.slack.writes import Writes

# "*" stands for the kind of conversation that the call names.
SCOPE_OF_METHOD = {
    "apps.connections.open": None,
    "auth.test": None,
    "bots.info": "users:read",
    "chat.postEphemeral": "chat:write",
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "*:history",
    "conversations.info": "*:read",
    "conversations.members": "*:read",
    "conversations.open": "im:write",
    "conversations.replies": "*:history",
    "files.completeUploadExternal": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "reactions.remove": "reactions:write",
    "usergroups.users.list": "usergroups:read",
    "users.conversations": "*:read",
    "users.info": "users:read",
    "users.list": "users:read",
}
_SCOPE_FAMILY = {"channel": "channels", "group": "groups", "mpim": "mpim", "im": "im"}
_ALL_SCOPES = {"app_mentions:read"} | {
    scope.replace("*", family) for scope in SCOPE_OF_METHOD.values() if scope for family in _SCOPE_FAMILY.values()
}
# These ignore a JSON body, as Slack's do.
_FORM_ONLY = ("bots.", "users.", "usergroups.", "files.getUpload", "files.info", "conversations.")


class Call(NamedTuple):
    method: str
    args: Json
    at: float


class WebApi:
    def __init__(
        self, workspace: Workspace, reads: Reads, writes: Writes, storage: Storage, changed: Callable[[], None]
    ) -> None:
        self.bot_token = "xoxb-standin-bot-token"
        self.app_token = "xapp-standin-app-token"
        self.scopes = set(_ALL_SCOPES)
        self.retry_after = 1
        self.serves_login_page = False
        self.calls: list[Call] = []
        self.failures: dict[str, deque[str | int]] = defaultdict(deque)
        self._workspace = workspace
        self._reads = reads
        self._writes = writes
        self._storage = storage
        self._changed = changed

    async def serve_method(self, request: web.Request) -> web.Response:
        received, method = time.perf_counter(), request.match_info["method"]
        args: Json = {**request.query, **await request.post()}
        if request.content_type == "application/json" and request.body_exists:
            body = await request.json()
            args |= {} if method.startswith(_FORM_ONLY) and method != "conversations.open" else body
        token = args.pop("token", None) or request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.calls.append(Call(method, args, received))
        return self._unless_failing(method, request, lambda: self._answer(method, token, args))

    async def serve_upload(self, request: web.Request) -> web.Response:
        file_id, content = request.match_info["file"], await request.read()
        return self._unless_failing("upload", request, lambda: self._writes.upload(file_id, content))

    async def serve_download(self, request: web.Request) -> web.Response:
        has_token = request.headers.get("Authorization") == f"Bearer {self.bot_token}"
        authorised = has_token and "files:read" in self.scopes and not self.serves_login_page
        file_id = request.match_info["file"]
        return self._unless_failing("download", request, lambda: self._storage.serve(file_id, authorised))

    def _unless_failing(self, method: str, request: web.Request, act: Callable[[], web.Response]) -> web.Response:
        self._changed()  # Waiters run only after this request has had its effect.
        match self.failures[method].popleft() if self.failures[method] else None:
            case None:
                return act()
            case "lost_answer":
                answer = act()
                if request.transport:
                    request.transport.abort()
                return answer
            case 429:
                headers = {"Retry-After": str(self.retry_after)}
                return web.json_response(SlackError("ratelimited").answer, status=429, headers=headers)
            case int(status):
                return web.Response(status=status, text="<html>Something went wrong</html>", content_type="text/html")
            case code:
                return web.json_response(SlackError(code).answer)

    def _answer(self, method: str, token: str, args: Json) -> web.Response:
        try:
            self._admit(method, token, args)
            name = method.replace(".", "_")
            handler = getattr(self._reads, name, None) or getattr(self._writes, name)
            answer = {"ok": True} | handler(args)
        except SlackError as error:
            answer = error.answer
        headers = {"x-oauth-scopes": ",".join(sorted(self.scopes))} if token == self.bot_token else {}
        return web.json_response(answer, headers=headers)

    def _admit(self, method: str, token: str, args: Json) -> None:
        if method not in SCOPE_OF_METHOD:
            raise SlackError("unknown_method")
        if not token:
            raise SlackError("not_authed")
        if token not in (self.bot_token, self.app_token):
            raise SlackError("invalid_auth")
        if (token == self.app_token) != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        if scope := SCOPE_OF_METHOD[method]:
            channel = self._workspace.channels.get(str(args.get("channel")))
            needed = scope.replace("*", _SCOPE_FAMILY[channel.kind if channel else "channel"])
            if needed not in self.scopes:
                raise SlackError("missing_scope", needed=needed, provided=",".join(sorted(self.scopes)))
