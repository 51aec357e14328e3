"""Messages and facts as Triggers."""

import asyncio
from datetime import datetime

from engine.domain.audience import PUBLIC, Audience, Circle
from engine.domain.source import Details, Event, SenderKind, Thread, Trigger
from integrations.github import words
from integrations.github.client import Client
from integrations.github.conversation import Message
from integrations.github.keys import Key, Part
from integrations.github.payloads import LineComment, Opening, Pull, Review, Written
from integrations.github.people import SYSTEM, People

_HUNK_LINES = 12
_LONGEST_HUNK = 4000
_WORDLESS = {Event.REVIEW: "Requested changes.", Event.APPROVED: "Approved."}


class Triggers:
    def __init__(self, client: Client, people: People, handle: str) -> None:
        self._client = client
        self._people = people
        self._handle = handle

    async def audience(self, repo: str) -> Audience:
        return PUBLIC if (await self._client.repository(repo)).is_public else Audience(Circle.REPOSITORY, repo)

    async def thread(self, key: Key) -> Thread:
        name = key.repo if key.number is None else f"{key.repo}#{key.number}"
        return Thread(str(key.thread), key.repo, name, await self.audience(key.repo))

    async def of(self, message: Message, thread: Thread, opening: Opening) -> Trigger:
        written, repo = message.written, message.key.repo
        sender = await self._people.author(repo, written)
        login = await self._client.login(repo)
        # A token's login may be a person's, and mentioning them is not addressing Hushfix.
        names = {self._handle, login.removesuffix("[bot]")} if login.endswith("[bot]") else {self._handle}
        # Off the loop: anyone can write Markdown that is slow to parse.
        text, mentioned = await asyncio.to_thread(_read, written, names)
        evidence = reply_key = ""
        if isinstance(written, LineComment):
            evidence = _place(written)
            # GitHub takes replies only to the first comment on a line.
            reply_key = str(message.key.at(Part.LINE, written.in_reply_to_id or written.id))
        return Trigger(
            key=str(message.key),
            thread=thread,
            sender=sender,
            addressed=mentioned and sender.kind is not SenderKind.SELF,
            text=text or (_WORDLESS.get(message.event, "") if isinstance(written, Review) else ""),
            evidence=evidence,
            is_reply=not isinstance(written, Opening),
            sent_at=message.sent_at.timestamp(),
            url=written.html_url,
            event=message.event,
            details=Details(reply_key=reply_key, pull=opening.number if isinstance(opening, Pull) else None),
        )


def fact(
    key: Key, thread: Thread, event: Event, text: str, at: datetime, url: str, details: Details, evidence: str = ""
) -> Trigger:
    """Something that GitHub itself states."""
    return Trigger(
        key=str(key),
        thread=thread,
        sender=SYSTEM,
        addressed=False,
        text=text,
        evidence=evidence,
        is_reply=key.number is not None,
        sent_at=at.timestamp(),
        url=url,
        event=event,
        details=details,
    )


def _read(written: Written, names: set[str]) -> tuple[str, bool]:
    title = written.title if isinstance(written, Opening) else ""
    text = f"{title}\n\n{words.visible(written.body)}".strip()
    return text, words.mentions(title, names) or words.mentions(written.body, names)


def _place(comment: LineComment) -> str:
    # The lines as they were commented on: they go with the hunk, and no later push changes them.
    first = comment.original_start_line or comment.start_line
    last = comment.original_line or comment.line
    if not last:
        return f"On the file {comment.path}"
    lines = f"lines {first}-{last}" if first and first != last else f"line {last}"
    side = " of the old version" if comment.side == "LEFT" else ""
    shown = _HUNK_LINES + abs(last - (first or last))
    hunk = "\n".join(comment.diff_hunk.splitlines()[-shown:])[-_LONGEST_HUNK:]
    return f"On {comment.path}, {lines}{side}:\n{hunk}"
