"""The Router's tools for requests about Hushfix itself: what it remembers, and its Policy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel, Field

from engine.agent.cards import parse_id
from engine.domain.audience import Circle
from engine.domain.errors import Refused
from engine.domain.overrides import Change
from engine.domain.source import Mark
from engine.domain.wording import one_line
from engine.domain.work import Memory, Outcome, StoredTrigger
from engine.memory import facts
from engine.router.actions import Desk
from engine.router.items import OpenItem
from engine.runtime import Run
from engine.services import Services
from engine.store import triggers
from engine.store.database import Transaction
from engine.tickets import amendments, mandates, speech

_ONLY_ADMINS = "Only an admin can change the Policy, by telling me in chat. I have changed nothing."
_ONLY_HERE = (Circle.PRIVATE, Circle.PRIVATE_SHARED)


class Fact(BaseModel):
    words: str = Field(max_length=2000, description="The person's own sentences, copied exactly")
    message: str = Field(default="", description="Where they stand, if not in the request itself")
    repo: str = Field(default="", description="If it is about one repository's code, so that its Workers are told")


class Remember(BaseModel):
    """Keep lasting facts that a REQUEST tells you to remember, or forget some. A correction does both. The person
    gets a confirmation, so reply only if they asked something else as well."""

    item: str
    keep: list[Fact] = Field(default=[], max_length=5)
    forget: list[str] = Field(default=[], max_length=20, description="Such as f3")


class PolicyChange(BaseModel):
    key: str = Field(max_length=300)
    action: Literal["set", "add", "remove", "reset"] = Field(
        default="set", description="add, remove: items of a list. reset: back to the file"
    )
    value: str | bool | list[str] | None = None


class ChangePolicy(BaseModel):
    """Propose the change that a REQUEST asks for; an admin then approves the diff. Do not reply as well. Keys: mode
    (off, observe, shadow: fix and ask first, auto: fix silently); people, admins, bots (lists of ids); rules.NAME (a
    sentence on which chatter to act on, or false); instructions.ROLE (router, triage, worker, review); under
    channels.ID (or owner/repo): mode, repos, reply_in, rules.NAME, admit.requests|chatter|bots|others (explicit,
    inferred, not_admitted), scopes.issues|pulls|comments|ci.mode. Unless it is only about this
    channel's mode, `read` policy first: a channel's own value outranks the general one."""

    item: str
    changes: list[PolicyChange] = Field(min_length=1, max_length=20)


class Requests:
    def __init__(self, services: Services, run: Run, desk: Desk, repos: Sequence[str]) -> None:
        self._services = services
        self._run = run
        self._desk = desk
        self._repos = repos

    @contextmanager
    def _for(self, name: str) -> Iterator[OpenItem]:
        item = self._desk.item(name)
        if not item.is_request:
            raise Refused(f"{item.name} is no request, and only a request can ask for this.")
        try:
            yield item
        except Refused:
            self._desk.failed_for.add(item.name)
            raise

    async def remember(self, arguments: Remember) -> str:
        with self._for(arguments.item) as item:
            if not arguments.keep and not arguments.forget:
                raise Refused("give `keep` or `forget`.")
            async with self._run.write() as tx:
                gone = [await self._named(tx, item.trigger, name) for name in dict.fromkeys(arguments.forget)]
                await facts.forget(tx, gone)
                kept = [await self._keep(tx, item.trigger, fact) for fact in arguments.keep]
        said = [self._desk.done_for.get(item.name, (item, ""))[1], _confirmation(kept, gone)]
        self._desk.done_for[item.name] = item, " ".join(filter(None, said))
        return said[1]

    async def _named(self, tx: Transaction, request: StoredTrigger, name: str) -> Memory:
        kind, number = parse_id(name)
        if kind != "f":
            raise Refused(f"{kind}{number} is no memory. Those look like f3; `search` or `read` memories to find one.")
        return await facts.named(self._services, tx, request, number)

    async def _keep(self, tx: Transaction, request: StoredTrigger, fact: Fact) -> Memory:
        services = self._services
        kind, number = parse_id(fact.message or f"m{request.id}")
        source = await triggers.visible(tx, services.policy.viewer(request.audience), number) if kind == "m" else None
        if not source or not mandates.has_say_over(services, request, source.channel):
            raise Refused(f"there is no message {kind}{number} that this request can point to.")
        if fact.repo and fact.repo not in self._repos:
            raise Refused(f"repo must be left out, or be one of: {', '.join(self._repos) or '(none is open here)'}.")
        return await facts.keep(services, tx, source, fact.words, fact.repo or None)

    async def change_policy(self, arguments: ChangePolicy) -> str:
        services = self._services
        with self._for(arguments.item) as item:
            request = item.trigger
            if not amendments.may_ask(services, request):
                # Said by code, so that no model can make it sound like a yes.
                async with self._desk.closing(item) as tx:
                    await speech.say(services, tx, request, _ONLY_ADMINS, pays=[request.id], mark=Mark.FAILED)
                    reason = "only an admin may change the Policy"
                    await triggers.decide(tx, request.id, Outcome.ANSWERED, reason, services.policy_version)
                return f"{item.name} is not from an admin. Its author has been told that nothing changes."
            changes = [Change(change.key, change.action, change.value) for change in arguments.changes]
            async with self._desk.closing(item) as tx:
                await amendments.ask(services, tx, request, changes)
        return "The diff is shown for approval. Nothing has changed yet."


def _confirmation(kept: Sequence[Memory], gone: Sequence[Memory]) -> str:
    said = [facts.forgotten(gone)] if gone else []
    for memory in kept:
        where = f" for {memory.repo}" * bool(memory.repo) + " in this conversation only" * (
            memory.audience.circle in _ONLY_HERE
        )
        said.append(f"I will remember{where}: “{one_line(memory.text, 240 // len(kept))}” (f{memory.id}).")
    return " ".join(said)
