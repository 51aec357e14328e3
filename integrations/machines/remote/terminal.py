"""The terminal in which `hushfix machine join` runs: news, and the owner's consent."""

import asyncio
import os
import shlex
import termios
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from engine.domain.errors import Refused

ANSWER_MINUTES = 5.0
LONGEST_NEWS = 1000
MOST_HELD = 200


def harmless(text: str) -> str:
    """One line, with the characters that could command a terminal or hide text written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_script(argv: Sequence[str]) -> str:
    """What a person would type into bash for the same effect."""
    match argv:
        case ["bash", "-c", script] | ["bash", "-c", script, "bash"]:
            return script
    return shlex.join(argv)


class Terminal:
    def __init__(self, keyboard: TextIO | None, screen: TextIO, answer_minutes: float = ANSWER_MINUTES) -> None:
        self._keyboard = keyboard
        self._screen = screen
        self._answer_minutes = answer_minutes
        self._turn = asyncio.Lock()
        self._held: deque[str] | None = None
        self._left_unanswered = False

    def say(self, news: str) -> None:
        """Waits while a question is open, so that nothing can push the question away or pose as part of it."""
        cut = len(news) - LONGEST_NEWS
        line = harmless(news[:LONGEST_NEWS]) + (f" ... and {cut} more characters" if cut > 0 else "")
        if self._held is None:
            self._write(f"{line}\n")
        else:
            self._held.append(line)

    async def require_yes(self, question: Sequence[str]) -> None:
        """Raises `Refused` unless the owner types yes after seeing these lines."""
        async with self._turn:
            keyboard = self._attended_keyboard()
            held = self._held = deque(maxlen=MOST_HELD)
            try:
                async with asyncio.timeout(self._answer_minutes * 60):
                    answer = await self._ask(keyboard, question)
            except TimeoutError:
                raise Refused(f"The owner did not answer in {self._answer_minutes:g} minutes.") from None
            finally:
                self._held = None
                if self._left_unanswered:
                    self._write("\nThe question is withdrawn.\n")
                if len(held) == MOST_HELD:
                    self._write(f"Only the last {MOST_HELD} lines of news were kept meanwhile.\n")
                self._write("".join(f"{line}\n" for line in held))
        if answer.strip().lower() != b"yes":
            self._write("Not run. Only the word yes runs it.\n")
            raise Refused("The owner said no.")

    async def _ask(self, keyboard: int, question: Sequence[str]) -> bytes:
        if self._left_unanswered:  # a yes that was meant for that question must not answer this one
            await self._prompt(keyboard, "\aThere is a new question. Press Enter to see it. ")
        self._left_unanswered = True
        lines = "".join(f"{harmless(line)}\n" for line in question)
        answer = await self._prompt(keyboard, f"\a\n{lines}Type yes to run it once, or anything else to refuse: ")
        self._left_unanswered = False
        return answer

    async def _prompt(self, keyboard: int, text: str) -> bytes:
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        try:
            termios.tcflush(keyboard, termios.TCIFLUSH)
            print(text, end="", file=self._screen, flush=True)
            loop.add_reader(keyboard, typed.set)
            await typed.wait()
            return os.read(keyboard, 4096)
        except (OSError, UnicodeError, termios.error):
            raise Refused("The owner's terminal cannot show the question.") from None
        finally:
            loop.remove_reader(keyboard)

    def _attended_keyboard(self) -> int:
        if self._keyboard and self._keyboard.isatty() and self._screen.isatty():
            keyboard = self._keyboard.fileno()
            if not in_background(keyboard):
                return keyboard
        raise Refused("The owner cannot be asked: `hushfix machine join` is not in the foreground of a terminal.")

    def _write(self, text: str) -> None:
        encoding = self._screen.encoding
        with suppress(OSError):
            print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=self._screen, flush=True)


def in_background(terminal: int) -> bool:
    """There, a read would stop the whole process."""
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # not the controlling terminal, so no job control applies
        return False
