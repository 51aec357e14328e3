"""An agent's append-only record. Its run holds in memory what the model is sent of it."""

from collections.abc import Collection, Sequence

from engine.domain.agents import helper_of
from engine.domain.model import Completion, Message, Mind, Tokens
from engine.runtime import Outdated, Run
from engine.store import agents, entries, spending
from engine.store.database import Transaction

_INTERRUPTED = "Interrupted before a result came back. The call may or may not have had its effect; check first."


class Transcript:
    def __init__(self, run: Run, messages: list[Message], usage: agents.Usage, last_erasure: int) -> None:
        self.run = run
        self.key = run.key
        self.messages = messages
        self._usage = usage
        self._payer = self
        self.proven_room: int | None = None
        """Set once the model's context has turned out smaller than its budget."""
        self._last_erasure = last_erasure

    @classmethod
    async def load(cls, run: Run) -> "Transcript":
        async with run.database.read() as reader:
            last_erasure = await entries.last_erasure(reader)
            return cls(run, await entries.window(reader, run.key), await agents.usage(reader, run.key), last_erasure)

    def for_helper(self, job: str) -> "Transcript":
        """An empty one, whose steps and tokens count as this one's."""
        helper = Transcript(self.run, [], self._usage, self._last_erasure)
        helper.key, helper._payer, helper.proven_room = helper_of(self.key, job), self, self.proven_room
        return helper

    @property
    def usage(self) -> agents.Usage:
        return self._payer._usage

    def _spend(self, steps: int, tokens: int) -> None:
        self._payer._usage = agents.Usage(self.usage.steps + steps, self.usage.tokens + tokens)

    async def close_interrupted_calls(self) -> None:
        """Servers refuse a history in which a tool call has no result."""
        answered = set()
        for message in reversed(self.messages):
            if message.role != "tool":
                for call in message.calls:
                    if call.id not in answered:
                        await self.add_result(call.id, _INTERRUPTED, ())
                return
            answered.add(message.call_id)

    async def add_step(
        self, mind: Mind, news: list[Message], completion: Completion, read: Collection[int], shows: Collection[str]
    ) -> None:
        """News is recorded only with the model's answer, so a request that fails leaves nothing behind."""
        added = [*news, completion.message]
        async with self.run.write() as tx:
            await self._append(tx, added, shows)
            await agents.count_step(tx, self.run.key, completion.tokens.total)
            await spending.add(tx, mind, completion.tokens)
            await agents.remove_items(tx, read)
        self.messages += added
        self._spend(1, completion.tokens.total)

    async def count_lost_step(self) -> None:
        async with self.run.write() as tx:
            await agents.count_usage(tx, self.run.key, agents.Usage(1, 0))
        self._spend(1, 0)

    async def count_tokens(self, mind: Mind, tokens: Tokens) -> None:
        async with self.run.write() as tx:
            await agents.count_usage(tx, self.run.key, agents.Usage(0, tokens.total))
            await spending.add(tx, mind, tokens)
        self._spend(0, tokens.total)

    async def add_result(self, call_id: str, text: str, shows: Collection[str]) -> None:
        result = Message("tool", text, call_id=call_id)
        async with self.run.write() as tx:
            await self._append(tx, [result], shows)
        self.messages.append(result)

    async def begin_again(self, messages: list[Message], shows: Collection[str], is_derived: bool) -> None:
        """If the new messages draw on the old ones, they count as showing all that those did."""
        async with self.run.write() as tx:
            inherited = await entries.shown_in_window(tx, self.key) if is_derived else set()
            await self._append(
                tx, messages, {*shows, *(name for name in inherited if not name.startswith(entries.MADE))}, begins=True
            )
        self.messages = messages

    async def _append(
        self, tx: Transaction, messages: Sequence[Message], shows: Collection[str], begins: bool = False
    ) -> None:
        if shows:
            erased = await entries.erased_since(tx, self._last_erasure)
            if not set(shows).isdisjoint(erased.values()):
                raise Outdated(self.run.key)
            if not begins:  # The news that led to a compaction is older than it, and is checked after it.
                self._last_erasure = max(erased, default=self._last_erasure)
        await entries.append(tx, self.key, messages[0], shows, begins)
        for message in messages[1:]:
            await entries.append(tx, self.key, message)
