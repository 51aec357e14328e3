"""`hushfix machine join`. It needs nothing of the service's: no hushfix.toml, `.env` or database."""

import os
import re
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from engine.domain.errors import Refused, Unavailable

if TYPE_CHECKING:
    from integrations.machines.remote.terminal import Terminal
    from integrations.machines.settings import MachineSettings


def join(
    url: Annotated[str, typer.Argument(help="The service's address, from the invitation.")],
    code: Annotated[str | None, typer.Option(help="The invitation's one-time code. Needed only at first.")] = None,
    folder: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Offer this folder to your own Tickets. Repeatable.")
    ] = None,
    read_only: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Offer this folder only for reading. Repeatable.")
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For the token and workspaces. Default: in ~/.local/state/hushfix-join."),
    ] = None,
    sandbox: Annotated[
        Literal["auto", "docker", "bubblewrap"] | None, typer.Option(help="The kind of sandbox. Default: auto.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this file's [sandbox] table.")] = None,
) -> None:
    """Lend this computer to a service: to its pool or, with folders, to your own Tickets."""
    import asyncio

    from integrations.machines.remote import joiner
    from integrations.machines.remote.dialer import service_url
    from integrations.machines.remote.offered import offer
    from integrations.machines.remote.terminal import Terminal, harmless

    terminal = Terminal(sys.stdin, sys.stdout)
    try:
        address, settings = service_url(url), _settings(config, sandbox)
        state = (state or _default_state(str(address))).expanduser()
        folders = offer(folder or [], read_only or [], state, config, settings.toolchain)
        _log_to(terminal)
        _take_off_path([offered.path for offered in folders.values() if offered.writable])
        asyncio.run(_until_signalled(joiner.join(address, code, folders, settings, state, terminal)))
    except (Refused, Unavailable, OSError) as error:
        typer.echo(f"hushfix: {' '.join(map(harmless, str(error).splitlines()))}", err=True)
        raise typer.Exit(1) from None
    terminal.say("Disconnected. Every sandbox has ended.")


def _default_state(url: str) -> Path:
    """One for each service, since each tidies up the workspaces that it finds."""
    base = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return base / "hushfix-join" / re.sub(r"[^\w.-]", "_", url.partition("://")[2])


def _settings(config: Path | None, kind: str | None) -> "MachineSettings":
    from bot.sandbox_table import read_sandbox_table
    from integrations.machines.settings import MachineSettings

    if not (settings := read_sandbox_table(config) if config else MachineSettings()):
        raise Refused(f"{config} has no [sandbox] table.")
    return settings.model_copy(update={"kind": kind} if kind else {})


def _take_off_path(writable: list[Path]) -> None:
    """Or a `bash` that a sandbox put into, say, an activated .venv would be run outside it."""

    def is_safe(entry: Path) -> bool:
        places = (entry, entry.resolve())
        return entry.is_absolute() and not any(place.is_relative_to(folder) for place in places for folder in writable)

    if writable:
        os.environ["PATH"] = os.pathsep.join(entry for entry in os.get_exec_path() if is_safe(Path(entry)))


def _log_to(terminal: "Terminal") -> None:
    import logging

    import structlog

    def say(_logger: object, _level: str, event: structlog.typing.EventDict) -> str:
        terminal.say(": ".join(map(str, (event.pop("event"), *event.values()))))
        raise structlog.DropEvent

    structlog.configure(processors=[say], wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))


async def _until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """Later signals do not disturb the cleaning up."""
    import asyncio
    import signal

    from integrations.machines.remote.racing import race

    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    await race(work, signalled.wait())
