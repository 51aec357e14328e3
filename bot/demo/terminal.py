"""The terminal's plumbing: a console, a sign of life at the start, and typing while lines are printed."""

import asyncio
import io
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType

from bot.demo import looks
from bot.demo.office import Office

_PROMPT = "> "
_PLAIN_COLUMNS = 120
_CLEAR_LINE = "\r\x1b[K"
_CLEAR_PREVIOUS_LINE = "\x1b[A\x1b[K"


def open_console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    is_terminal = sys.stdout.isatty()
    return Console(width=None if is_terminal else _PLAIN_COLUMNS, force_interactive=None if is_terminal else False)


async def start_visibly(office: Office, console: Console) -> None:
    with console.status("Starting the service") as status:
        await office.start(lambda line: status.update(looks.plain(f"Starting: {looks.log_event(line)[1]}")))


class Keyboard:
    """Lines from standard input. In a terminal, what is being typed stays below whatever is printed."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self.is_person = console.is_interactive and sys.stdin.isatty()
        self.lines: asyncio.Queue[str | None] = asyncio.Queue()
        """None follows the last."""
        self._has_prompt = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        settings = termios.tcgetattr(sys.stdin) if self.is_person else None
        # A daemon, since a blocked read cannot be cancelled.
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], daemon=True).start()
        try:
            yield
        finally:
            self._has_prompt = False
            if settings:
                with suppress(termios.error, OSError):  # The terminal may have been closed.
                    termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)
                    print(end=_CLEAR_LINE, flush=True)

    def print(self, renderable: RenderableType) -> None:
        if not self._has_prompt:
            self._console.print(renderable)
            return
        typed = _typed_so_far()
        print(end=_CLEAR_LINE + _CLEAR_PREVIOUS_LINE * (self._rows(typed) - 1))
        self._console.print(renderable)
        print(end=_PROMPT + typed, flush=True)

    def _rows(self, typed: str) -> int:
        return sum(len(line) // self._console.width + 1 for line in (_PROMPT + typed).split("\n"))

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(EOFError, OSError):
                for line in self._typed() if self.is_person else _piped():
                    loop.call_soon_threadsafe(self.lines.put_nowait, line)
            loop.call_soon_threadsafe(self.lines.put_nowait, None)

    def _typed(self) -> Iterator[str]:
        with suppress(ImportError):
            import readline

            # So that a pasted stack trace is one message.
            readline.parse_and_bind("set enable-bracketed-paste on")
        try:
            while True:
                self._has_prompt = True
                line = input(_PROMPT)
                # The journal shows it again, as a message.
                print(end=_CLEAR_PREVIOUS_LINE * self._rows(line), flush=True)
                yield line.encode(errors="replace").decode()
        finally:
            self._has_prompt = False
            print(end=_CLEAR_LINE, flush=True)


def _piped() -> Iterator[str]:
    # Unbuffered, because Python cannot exit while a daemon thread holds a buffer's lock.
    with io.FileIO(0, closefd=False) as stream:
        for line in stream:
            yield line.decode(errors="replace")


def _typed_so_far() -> str:
    """Importing readline also gives `input` its line editing. Some builds of Python lack it."""
    try:
        import readline
    except ImportError:
        return ""
    typed = readline.get_line_buffer()
    return "" if typed.endswith("\n") else looks.printable(typed)
