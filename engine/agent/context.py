"""Keeps each request within its role's budget, and within what the model turns out to take."""

import json

import structlog

from engine.agent import notes
from engine.agent.cards import Cards
from engine.agent.role import News, Role
from engine.agent.sizes import BYTES_PER_TOKEN, size_of
from engine.agent.transcript import Transcript
from engine.domain.model import Completion, CutOff, Message, Mind, Overflow
from engine.domain.wording import one_line

log = structlog.get_logger()

_RECOVERIES = 6
_SHRINK = 0.7
_LEAST_FREE = 3000
# Shares of what the system prompt and the tools leave free. The rest is for new steps.
_ESSENTIALS, _STEPS, _NOTES, _NEWS, _RESULTS = 0.35, 0.25, 0.1, 0.55, 0.4
_LEAST_NEWS = 0.3


class Context:
    def __init__(self, role: Role, mind: Mind, transcript: Transcript, cards: Cards) -> None:
        self._role = role
        self._mind = mind
        self._transcript = transcript
        self._cards = cards
        self._specs = [tool.spec for tool in role.tools]
        described = sum(len(spec.description) + len(json.dumps(spec.parameters)) for spec in self._specs)
        self._fixed = len(role.system_prompt.encode()) + described

    def _share(self, part: float = 1) -> int:
        room = self._transcript.proven_room or self._mind.context_tokens * BYTES_PER_TOKEN
        return int(max(_LEAST_FREE, room - self._fixed) * part)

    @property
    def results_room(self) -> int:
        """For all the results of one message together."""
        return self._share(_RESULTS)

    async def ask(self, news: News) -> tuple[list[Message], Completion, set[str]]:
        """Returns the news as it was told, the answer, and the ids that the news shows."""
        transcript, shows, overflows = self._transcript, set[str](), 0
        room_before, was_cut_off = transcript.proven_room, False
        while True:
            if self._needs_compaction(news, has_overflowed=overflows > 0):
                shows |= self._cards.take_shown()
                await self._compact()
            told = await self._told(news)
            shows |= self._cards.take_shown()
            messages, system = [*transcript.messages, *told], Message("system", self._role.system_prompt)
            try:
                completion = await self._mind.model.complete([system, *messages], self._specs, transcript.key)
                return told, completion, shows
            except CutOff as cut:
                if was_cut_off or self._share() == _LEAST_FREE:  # So it is the answer that is too long.
                    transcript.proven_room = room_before
                    return told, cut.completion, shows
                was_cut_off = True
                await transcript.count_tokens(self._mind, cut.completion.tokens)
                self._shrink(messages, None)
            except Overflow as overflow:
                if overflows >= _RECOVERIES or self._share() == _LEAST_FREE:
                    raise
                self._shrink(messages, overflow.share)
            overflows += 1

    def _needs_compaction(self, news: News, has_overflowed: bool) -> bool:
        messages = self._transcript.messages
        can_shrink = any(has_overflowed or message.role == "assistant" for message in messages)
        coming = size_of([Message("user", "".join(news.parts), images=news.images)])
        return can_shrink and size_of(messages) + min(coming, self._share(_NEWS)) > self._share()

    async def _told(self, news: News) -> list[Message]:
        """News is unread, so it is never dropped: a cut says how to read on."""
        left = self._share() - size_of(self._transcript.messages)
        parts = await self._cards.fit(news.parts, max(left, self._share(_LEAST_NEWS)))
        return [Message("user", "\n\n".join(parts), images=news.images)] if parts else []

    def _shrink(self, sent: list[Message], share: float | None) -> None:
        fitting = (size_of(sent) + self._fixed) * (share or 1)
        self._transcript.proven_room = int(min(fitting, self._share() + self._fixed) * _SHRINK)

    async def _compact(self) -> None:
        role, transcript, messages = self._role, self._transcript, self._transcript.messages
        steps = [place for place, message in enumerate(messages) if message.role == "assistant"]
        latest = steps[-role.steps_kept :] if role.steps_kept else []
        start = next((place for place in latest if size_of(messages[place:]) <= self._share(_STEPS)), len(messages))
        unread = await self._unread_results(messages[latest[-1] :]) if latest and start == len(messages) else []
        if not steps and messages[-1].text.startswith(notes.LAST_RESULTS):  # From a compaction just before.
            unread = await self._cards.fit([messages[-1].text], self._share(_STEPS))
        summary = []
        if role.takes_notes:
            summary = [
                await notes.take(self._mind, transcript, messages[:start], self._share(0.6), self._share(_NOTES))
            ]
        essentials = await role.essentials(self._share(_ESSENTIALS))
        opening = ["\n\n".join(essentials), *map(self._cards.services.redact, summary), "\n\n".join(unread)]
        kept = [Message("user", text) for text in opening if text] + messages[start:]
        await transcript.begin_again(kept, self._cards.take_shown(), is_derived=bool(summary or role.steps_kept))
        log.debug("Transcript compacted", agent=transcript.key)

    async def _unread_results(self, step: list[Message]) -> list[str]:
        """The last step is too big to keep, but the model has yet to see what came of it."""
        results = {message.call_id: message.text for message in step if message.role == "tool"}
        calls = [call for call in step[0].calls if call.id in results]
        texts = await self._cards.fit([results[call.id] for call in calls], self._share(_STEPS))
        told = [f"{call.name} {one_line(call.arguments, 120)}\n{text}" for call, text in zip(calls, texts, strict=True)]
        return [notes.LAST_RESULTS, *told] if told else []
