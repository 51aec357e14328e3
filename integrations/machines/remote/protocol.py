"""What the service and a joiner say to each other. Neither trusts the other, so everything has a bound.

A call is answered once, when all that it started has ended, even if it was cancelled. For a call that streams, the
joiner dials one more WebSocket, its link.
"""

import asyncio
import re
from contextlib import suppress
from typing import Annotated, Literal, TypeVar

from aiohttp import ClientWebSocketResponse, WSMsgType, web
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from engine.domain.errors import Unavailable
from engine.domain.machine import Disk

VERSION = 1
VERSION_HEADER = "Hushfix-Protocol"
PAIR, CONTROL, LINK = "/machines/pair", "/machines/control", "/machines/link/{call}"

HEARTBEAT_SECONDS = 12  # and half as long again for the answer
GREETING_SECONDS = 20
HANG_UP_SECONDS = 2
LONGEST_MESSAGE = 2**23
LONGEST_BODY = 2**14
LONGEST_TEXT = 2000
MOST_FOLDERS = 32

T = TypeVar("T")
Socket = web.WebSocketResponse | ClientWebSocketResponse
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
CallId = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
Word = Annotated[str, Field(pattern=r"^[!-~]{1,500}$")]
WorkspaceName = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,200}$")]
FolderName = Annotated[str, Field(pattern=re.compile(r"\A[\w.-]{1,100}\Z"))]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, hide_input_in_errors=True)


class Pair(Message):
    code: Word
    is_personal: bool
    old_token: Word | None = None


class Paired(Message):
    token: Word


class Goodbye(Message):
    """Final: the joiner exits. Also the body of a refused request. Its form is the same in every version."""

    type: Literal["goodbye"] = "goodbye"
    reason: Text


class Hello(Message):
    folders: dict[FolderName, bool] = Field(max_length=MOST_FOLDERS)
    """Empty from a member of the pool."""


class Welcome(Message):
    type: Literal["welcome"] = "welcome"
    name: Text


class Toolchain(Message):
    type: Literal["toolchain"] = "toolchain"
    image: Word | None


class OpenWorkspace(Message):
    type: Literal["open_workspace"] = "open_workspace"
    workspace: WorkspaceName
    copy_of: WorkspaceName | None
    image: Word | None


class Seal(Message):
    type: Literal["seal"] = "seal"
    workspace: WorkspaceName
    name: WorkspaceName


class ListWorkspaces(Message):
    type: Literal["list_workspaces"] = "list_workspaces"


class Remove(Message):
    type: Literal["remove"] = "remove"
    workspace: WorkspaceName


class MeasureDisk(Message):
    type: Literal["measure_disk"] = "measure_disk"


class OpenFolder(Message):
    type: Literal["open_folder"] = "open_folder"
    folder: str


class RunOutside(Message):
    type: Literal["run_outside"] = "run_outside"
    folder: str
    reason: str
    argv: list[str]


Request = Toolchain | OpenWorkspace | Seal | ListWorkspaces | Remove | MeasureDisk | OpenFolder | RunOutside
Status = Annotated[int, Field(ge=0, le=255)]
Result = Word | Status | Annotated[list[WorkspaceName], Field(fail_fast=True)] | Disk | None


class Call(Message):
    type: Literal["call"] = "call"
    id: CallId
    request: Request = Field(discriminator="type")


class Cancel(Message):
    type: Literal["cancel"] = "cancel"
    id: CallId


class Answer(Message):
    id: CallId
    result: Result = None
    failure: Text | None = None
    is_refusal: bool = False


Order = Call | Cancel | Welcome | Goodbye
FROM_SERVICE: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="type")])
HELLO, ANSWER = TypeAdapter(Hello), TypeAdapter(Answer)


async def send(socket: Socket, message: Message) -> None:
    """A loss is left for the reader to notice."""
    with suppress(OSError):
        await socket.send_str(message.model_dump_json())


async def receive(socket: Socket, expected: TypeAdapter[T]) -> T:
    message = await socket.receive()
    await asyncio.sleep(0)  # a read of buffered messages does not let other tasks run
    if message.type is not WSMsgType.TEXT:
        raise Unavailable(str(socket.exception() or "") or "the connection ended")
    try:
        return expected.validate_json(message.data)
    except ValidationError:
        raise Unavailable("the other end broke the protocol") from None


async def hang_up(socket: Socket) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(HANG_UP_SECONDS):
            await socket.close()
