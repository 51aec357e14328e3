"""The Router's tools. Each action cites one open item, and has only that item's authority."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Literal

from pydantic import BaseModel, Field, SkipValidation, ValidationError

from engine.agent.cards import Cards, parse_id
from engine.agent.tools import explain
from engine.domain.audience import Audience
from engine.domain.errors import Refused
from engine.domain.markdown import inert
from engine.domain.source import Mark
from engine.domain.wording import (
    claims_pull_request,
    count_words,
    drop_unknown_pull_links,
    one_line,
    pull_links,
)
from engine.domain.work import ENDED, PULL_ENDED, Outcome, Stage, Ticket
from engine.router.items import OpenItem
from engine.runtime import Run
from engine.store import agents, debts, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import computers, control, inboxes, life, mandates, passing, reports, speech


class Action(BaseModel):
    item: str = Field(description="An open REQUEST or CHATTER, such as m12")
    action: Literal["accept", "attach", "ignore", "stop", "hold", "release", "quiet"]
    repo: str = Field(default="", description="accept: the repository, if there are several")
    title: str = Field(default="", description="accept, or attach after a merge: the work, in a few words")
    pull: int | None = Field(
        default=None,
        ge=1,
        lt=2**31,
        description="accept: a pull request to review or work on",
    )
    tickets: list[str] = Field(
        default=[],
        description="attach: one ticket (t5), or an item accepted just before (m11). stop, hold, release: one or more",
    )
    see: list[str] = Field(
        default=[], max_length=5, description="accept: ids of older things that the Worker should read"
    )
    reason: str = Field(default="", description="ignore: why")


class Route(BaseModel):
    """Hand out open items. Each action succeeds or fails alone, and they run in order."""

    actions: list[SkipValidation[Action]]


class Reply(BaseModel):
    """Post the one closing message for a REQUEST or REPORT in its thread."""

    items: list[str] = Field(min_length=1, description="Such as m12 or r3. Several only for requests of one thread")
    text: str = Field(description="At most 100 words")
    asks: bool = Field(default=False, description="True if you ask or offer something, and wait for their answer")


class Withdrawn(Refused):
    pass


class Desk:
    """The open items of a batch, and what can be done with them."""

    def __init__(self, cards: Cards, run: Run, repos: Sequence[str], items: Sequence[OpenItem]) -> None:
        self._services = services = cards.services
        self._cards = cards
        self._run = run
        self._audience = Audience.parse(run.subject)
        self._viewer = services.policy.viewer(self._audience)
        self._repos = repos
        self.open = {item.name: item for item in items}
        self._too_long: dict[str, str] = {}
        self.done_for: dict[str, tuple[OpenItem, str]] = {}
        """What code has yet to confirm to each request's author, in its own words."""
        self.failed_for: set[str] = set()
        """The requests for which a call of the model's last message was refused."""

    def item(self, name: str) -> OpenItem:
        if not (item := self.open.get(name.strip("[] "))):
            raise Refused(f"{one_line(name, 40)} is not open. Open: {', '.join(self.open) or 'nothing'}.")
        return item

    @asynccontextmanager
    async def closing(self, *items: OpenItem) -> AsyncIterator[Transaction]:
        async with self._run.write() as tx:
            if await agents.count_items(tx, [item.inbox.id for item in items]) < len(items):
                for item in items:
                    del self.open[item.name]  # Those that are still in the inbox come again.
                raise Withdrawn("that has been deleted or stopped meanwhile. Leave it.")
            yield tx
            await agents.remove_items(tx, [item.inbox.id for item in items])
        for item in items:
            del self.open[item.name]

    async def route(self, arguments: Route) -> str:
        lines = []
        for unchecked in arguments.actions:
            try:
                lines.append(await self._act(Action.model_validate(unchecked)))
            except ValidationError as error:
                lines.append(f"Error: {explain(error)}")
            except Refused as refusal:
                lines.append(f"Error: {refusal}")
        return "\n".join(lines) or "Error: no actions were given."

    async def _act(self, action: Action) -> str:
        item = self.item(action.item)
        if item.report:
            raise Refused(f"{item.name} is a report; pass it on with reply.")
        async with self.closing(item) as tx:
            match action.action:
                case "accept":
                    return await self._accept(tx, item, action)
                case "attach":
                    return await self._attach(tx, item, await self._tickets(tx, item, action), action)
                case "stop" | "hold" | "release":
                    return await self._control(tx, item, action.action, await self._tickets(tx, item, action))
                case "quiet":
                    if not item.is_request:
                        raise Refused("only a request can ask for quiet.")
                    await control.mute(self._services, tx, item.trigger)
                    return f"{item.name}: you are quiet in that thread until the next mention"
                case "ignore":
                    if item.is_request:
                        raise Refused(f"{item.name} is a request and cannot be ignored; a few words of reply will do.")
                    await self._decide(tx, item, Outcome.IGNORED, one_line(action.reason))
                    return f"{item.name}: ignored"

    async def _accept(self, tx: Transaction, item: OpenItem, action: Action) -> str:
        trigger = item.trigger
        repos = [repo for repo in self._repos if mandates.may_start_in(self._services, trigger, repo)]
        repo = action.repo or (repos[0] if len(repos) == 1 else "")
        if repo not in repos:
            raise Refused(f"{item.name}: repo must be one of: {', '.join(repos) or '(none is open here)'}.")
        pull = (action.pull or trigger.details.pull) if item.is_request else None
        title = one_line(self._services.redact(action.title) or item.trigger.text, 100)
        related = ", ".join(f"{kind}{number}" for kind, number in map(parse_id, action.see))
        ticket = await life.accept(self._services, tx, trigger, repo, title, pull)
        if related:
            await inboxes.add_context(
                tx, ticket, notice=f"These may bear on your task; you can `read` them: {related}."
            )
        return f"{item.name}: accepted as t{ticket.id}"

    async def _tickets(self, reader: Reader, item: OpenItem, action: Action) -> list[Ticket]:
        found = []
        for name in dict.fromkeys(action.tickets):
            kind, number = parse_id(name)
            if kind == "m" and (trigger := await triggers.visible(reader, self._viewer, number)) and trigger.ticket_id:
                kind, number = "t", trigger.ticket_id
            if kind != "t" or not (ticket := await tickets.visible(reader, self._viewer, number)):
                raise Refused(f"there is no ticket {name} that this conversation may read.")
            if not mandates.has_say_over(self._services, item.trigger, ticket.repo):
                raise Refused(f"t{ticket.id} is in another repository than {item.name}, which has no say there.")
            found.append(ticket)
        if not found:
            raise Refused(f"{action.action} needs `tickets`.")
        return found

    async def _attach(self, tx: Transaction, item: OpenItem, named: list[Ticket], action: Action) -> str:
        ticket = named[0]
        if len(named) > 1:
            raise Refused("attach takes one ticket.")
        services, trigger = self._services, item.trigger
        if ticket.repo not in self._repos or not mandates.may_start_in(services, trigger, ticket.repo):
            raise Refused(f"{ticket.repo} is not open to this conversation.")
        if item.inbox.notice and trigger.ticket_id == ticket.id:
            raise Refused(f"t{ticket.id} has handed this back. Deal with it in another way.")
        if trigger.id < ticket.halted_by and ticket.stage in (Stage.STOPPED, Stage.HELD):
            raise Refused(f"t{ticket.id} was {ticket.stage} after this was written, so it stays so. Say that.")
        if item.is_chatter and ticket.stage in ENDED:
            raise Refused(
                f"t{ticket.id} has ended, and chatter resumes nothing. Ignore it, or accept it if it adds facts."
            )
        # After a merge or a close the work goes on as a new Ticket, in the request's own Audience.
        if services.policy.reads(ticket.audience, self._audience) or ticket.stage in PULL_ENDED:
            ticket = await life.attach(services, tx, ticket, trigger, one_line(services.redact(action.title), 100))
            return f"{item.name}: attached to t{ticket.id}"
        if not item.is_request or not services.is_chat(trigger.key):
            raise Refused(
                f"t{ticket.id} belongs to a wider audience, so this cannot go there. Ignore it, or accept it."
            )
        await computers.check_heard(services, tx, ticket, trigger)
        await passing.ask(services, tx, ticket, trigger)
        return f"{item.name}: t{ticket.id} has a wider audience, so its author is asked whether to pass it on"

    async def _control(self, tx: Transaction, item: OpenItem, action: str, named: list[Ticket]) -> str:
        if not item.is_request:
            raise Refused(f"only a request can {action} a ticket.")
        if action == "release":
            for ticket in named:
                await computers.check_heard(self._services, tx, ticket, item.trigger)
            if not (
                fitting := [
                    ticket for ticket in named if ticket.stage is Stage.HELD and ticket.halted_by < item.trigger.id
                ]
            ):
                raise Refused("that is not held, or was held after this was written. To resume what has ended, attach.")
        elif not (fitting := [ticket for ticket in named if ticket.stage not in ENDED]):
            raise Refused("that has ended already; say so with reply.")
        await control.ACTIONS[action](self._services, tx, fitting, item.trigger)
        return f"{item.name}: done, and the people concerned are told"

    async def reply(self, arguments: Reply) -> str:
        items = list({item.name: item for item in map(self.item, arguments.items)}.values())
        first, text = items[0], arguments.text.strip()
        if any(item.is_chatter for item in items):
            raise Refused("chatter is never answered. Accept, attach or ignore it.")
        if len(items) > 1 and any(item.report or item.trigger.reply_key != first.trigger.reply_key for item in items):
            raise Refused("only requests of one thread can share a reply. Reply to each by itself.")
        if not text:
            raise Refused("the text is empty.")
        lacks_pull = (
            first.report and first.report.kind not in reports.PUBLISHED and not claims_pull_request(first.report.text)
        )
        if lacks_pull and claims_pull_request(text):
            raise Refused("this report comes with no pull request, so do not say that there is one.")
        if not self.failed_for.isdisjoint(item.name for item in items):
            raise Refused("not posted, because a call beside it failed. Read why first.")
        allowed = speech.words_left_beside(first.report.fact if first.report else self._confirmation(items))
        if count_words(text) > allowed and first.name not in self._too_long:
            self._too_long[first.name] = text
            raise Refused(f"not posted: {count_words(text)} words. Reply again with at most {allowed}.")
        await self._post(items, text, is_question=arguments.asks)
        return "Posted."

    def _confirmation(self, items: Sequence[OpenItem]) -> str:
        text = " ".join(self.done_for[item.name][1] for item in items if item.name in self.done_for)
        return text if self._services.is_chat(items[0].trigger.key) else inert(text)

    async def confirm(self, may_close: bool) -> None:
        """After each message of the model. A confirmation that no reply has carried goes by itself."""
        self.failed_for.clear()
        for name, (item, text) in list(self.done_for.items()):
            if name not in self.open:
                async with self._run.write() as tx:
                    await speech.say(self._services, tx, item.trigger, text, audience=self._audience)
                del self.done_for[name]
            elif may_close:
                with suppress(Withdrawn):
                    await self._post([item], "")

    async def _post(self, items: list[OpenItem], text: str, is_question: bool = False) -> None:
        first, fact = items[0], self._confirmation(items)
        for item in items:
            self.done_for.pop(item.name, None)
        async with self.closing(*items) as tx:
            if links := pull_links(text):
                known = await tickets.pull_urls(tx, self._viewer, links) | pull_links(first.trigger.text)
                text = drop_unknown_pull_links(text, known | self._cards.pull_links)
            if first.report:
                await reports.tell_in_chat(self._services, tx, first.report, text)
                return
            pays, mark = [item.trigger.id for item in items], Mark.ASKED if is_question else Mark.DONE
            text, fact = (text, fact) if text else (fact, "")
            await speech.say(
                self._services, tx, first.trigger, text, audience=self._audience, fact=fact, pays=pays, mark=mark
            )
            await debts.update(tx, pays if is_question else (), question=self._services.redact(text))
            for item in items:
                await self._decide(tx, item, Outcome.ANSWERED, "by the Router")

    async def close_without_model(self, item: OpenItem, reason: str) -> None:
        """Whatever the model does, a report is passed on and a request gets its closing message."""
        with suppress(Withdrawn):
            await self._close_without_model(item, reason)

    async def _close_without_model(self, item: OpenItem, reason: str) -> None:
        text = self._too_long.get(item.name) or (item.report.text if item.report else "")
        if text or item.name in self.done_for:
            await self._post([item], text)
            return
        async with self.closing(item) as tx:
            await self._decide(tx, item, Outcome.FAILED if item.is_request else Outcome.IGNORED, reason)
            if item.is_request:
                notice = f"I could not handle this. {one_line(reason, 300)} Please ask again, perhaps in other words."
                await speech.say(
                    self._services,
                    tx,
                    item.trigger,
                    notice,
                    pays=[item.trigger.id],
                    mark=Mark.FAILED,
                )

    async def _decide(self, tx: Transaction, item: OpenItem, outcome: Outcome, reason: str) -> None:
        await triggers.decide(tx, item.trigger.id, outcome, reason, self._services.policy_version)
