"""The Worker's role in the loop: its tools, its news, and when its turn is over."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from engine.agent import prompts
from engine.agent.cards import Cards, Read
from engine.agent.jobs import Jobs
from engine.agent.loop import News, OverBudget, converse
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.domain.model import Message, Overflow
from engine.domain.work import Mandate
from engine.services import Services
from engine.store import agents, debts, results, tickets, triggers
from engine.store.agents import Item, Usage
from engine.tickets import history
from engine.worker import branch, endings, news
from engine.worker.attachments import Attachments
from engine.worker.branch import Position
from engine.worker.brief import write_brief
from engine.worker.concluding import Concluder
from engine.worker.endings import Ending, Statement
from engine.worker.files import EditFile, Files, ReadFile, WriteFile
from engine.worker.submitting import Behind, GiveUp, Ready, Submit, Submitter
from engine.worker.talk import Answer, Follow, Halt, HandBack, Talk
from engine.workspace.workspaces import Checkout, EnvironmentFailed

_POLL_SECONDS = 5
_WARN_AT_STEPS_LEFT = 8
_FORGOTTEN = "Your earlier steps outgrew your context and are gone. `git status` shows what you have changed."
_NOT_ENDED = "Nobody sees plain text, and nothing has been submitted. Go on with a tool, or end with submit or report."


class Bash(BaseModel):
    """Run a command in /workspace, in a new shell with no input. If it takes over 5 seconds it goes on as a
    job, and its result comes later."""

    command: str = Field(max_length=30_000, pattern=r"^[^\x00]*$")


class StopJob(BaseModel):
    """Kill a job with its children, and get its output."""

    job: str


class UpdateBase(BaseModel):
    """Merge the base branch's newest commit into your files, if someone asks for that or a conflict needs it. Your
    jobs end."""


class Worker:
    def __init__(
        self,
        services: Services,
        transcript: Transcript,
        position: Position,
        mandate: Mandate,
        checkout: Checkout,
        sandbox: Sandbox,
        notices: list[str],
    ) -> None:
        self._services = services
        self._transcript = transcript
        self._run = transcript.run
        self._position = position
        self._ticket = position.ticket
        self._mandate = mandate
        self._checkout = checkout
        self._sandbox = sandbox
        self._notices = notices
        self._cards = Cards(services, self._ticket.audience)
        # Numbered from the step count, so that a job's name is not one from before a restart.
        self._jobs = Jobs(sandbox, services.limits.command_seconds, self._run.woken, transcript.usage.steps + 1)
        self._shown: set[int] = set()
        self._unheard_text: str | None = None
        self._is_waiting = self._is_done = False
        self._is_behind = position.is_behind
        self.system_prompt = prompts.render(__file__, "worker.md")
        self._files = files = Files(sandbox)
        self._attachments = Attachments(services, self._run, files)
        talking, submitter = (
            Talk(services, self._run, self._attachments),
            Submitter(services, checkout, sandbox, position),
        )
        self._concluder = Concluder(
            services, self._run, checkout, position.subject, submitter, talking, self._attachments
        )
        self.tools: list[Tool[Any]] = [
            Tool("bash", Bash, lambda arguments: self._jobs.start(arguments.command)),
            Tool("stop_job", StopJob, lambda arguments: self._jobs.stop(arguments.job)),
            Tool("read_file", ReadFile, files.read),
            Tool("write_file", WriteFile, files.write),
            Tool("edit_file", EditFile, files.edit),
            Tool("read", Read, self._read),
            Tool("answer", Answer, talking.answer),
            Tool("hand_back", HandBack, talking.hand_back, goes_first=True),
            Tool("follow", Follow, talking.follow, goes_first=True),
            Tool("halt", Halt, talking.halt, goes_first=True),
            Tool("update_base", UpdateBase, self._update_base),
            Tool("submit", Submit, self._submit),
            Tool("report", Statement, self._report),
        ]

    @property
    def ceiling(self) -> Usage:
        return Usage(self._mandate.max_steps, self._mandate.max_tokens)

    async def work(self) -> bool:
        """False if it has saved its files in order to go on with newer commits."""
        try:
            while not self._is_done:
                await self._converse()
        except EnvironmentFailed:
            await self._end(None, despite_news=True)
            raise
        finally:
            await self._jobs.close()
        return not self._is_behind

    async def _converse(self) -> None:
        try:
            await converse(self, self._services.minds.worker.model, self._transcript, self._cards)
        except (GiveUp, Refused) as error:
            if isinstance(error, Overflow) and self._transcript.messages:
                await self._start_afresh()
                return
            async with self._run.database.read() as reader:
                is_overtaken = (await tickets.mandate(reader, self._ticket.id)).id != self._mandate.id
            if is_overtaken:
                self._notices.append(f"Nothing was published. {error} But now someone has asked for this work.")
                return
            advice = " The work so far is kept; ask me to go on." if isinstance(error, OverBudget) else ""
            self._is_behind = False
            await self._end(f"{error}{advice}", despite_news=True)

    async def _start_afresh(self) -> None:
        async with self._run.write() as tx:
            await agents.put(tx, self._run.key, notice=_FORGOTTEN)
            first = (await tickets.all_mandates(tx, self._ticket.id))[-1]
            for trigger_id in {first.trigger_id, self._mandate.trigger_id, *await debts.open_for(tx, self._ticket.id)}:
                await agents.put(tx, self._run.key, trigger_id=trigger_id)
        await self._transcript.start_afresh()
        self._shown.clear()

    async def news(self) -> News | None:
        if self._is_done:
            return None
        while True:
            self._run.woken.clear()
            self._notices += [await self._cards.inline(result) for result in self._jobs.take_results()]
            async with self._run.database.read() as reader:
                inbox = await agents.items(reader, self._run.key)
                if inbox:
                    self._ticket = await tickets.get(reader, self._ticket.id)
                    self._mandate = await tickets.mandate(reader, self._ticket.id)
            if self._notices or not self._is_waiting or any(item.wakes for item in inbox):
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(self._run.woken.wait(), _POLL_SECONDS)
        if self._is_behind or (self._ticket.must_merge_base and not self._jobs.names):
            await self._save_and_leave()
            return None
        parts, self._notices, self._is_waiting = self._notices, [], False
        parts += await self._describe(inbox)
        if not self._transcript.messages:
            brief = await write_brief(self._ticket, self._mandate, self._checkout, self._position.subject)
            parts.insert(0, self._services.redact(brief))
        if self._mandate.max_steps - self._transcript.usage.steps == _WARN_AT_STEPS_LEFT:
            parts.append(f"You have {_WARN_AT_STEPS_LEFT} steps left. Submit or report before they run out.")
        images = tuple(self._files.images)
        self._files.images.clear()
        return News(
            "\n\n".join(parts) or "Here is what you looked at." * bool(images), [item.id for item in inbox], images
        )

    async def _save_and_leave(self) -> None:
        self._is_behind = True
        if not await self._end(None, despite_news=True):
            self._is_behind = False
            await self._end("I could not save my files in order to merge newer commits.", despite_news=True)

    async def _describe(self, inbox: list[Item]) -> list[str]:
        if not inbox:
            return []
        async with self._run.database.read() as reader:
            found = await triggers.by_ids(reader, [item.trigger_id for item in inbox if item.trigger_id])
        await history.complete(self._services, found.values())
        async with self._run.database.read() as reader:
            parts = await news.describe(
                self._services, reader, self._cards, self._ticket, self._mandate, found, inbox, self._shown
            )
        return parts + await self._follow_up_on_cards()

    async def _read(self, arguments: Read) -> str:
        return "\n\n".join([await self._cards.read(arguments), *await self._follow_up_on_cards()])

    async def _follow_up_on_cards(self) -> list[str]:
        """Before the model sees them: notes that it has read something closed, and fetches the files."""
        seen = self._cards.take_seen()
        # With an Approval due anyway, and none waiting that would leave this out, one more changes nothing.
        is_counted = self._ticket.closed_reads > self._ticket.cleared_reads and not self._ticket.submission_id
        if seen.is_closed and not is_counted:
            async with self._run.write() as tx:
                await tickets.count_closed_read(tx, self._ticket.id)
        return await self._attachments.bring(seen.with_files)

    async def _update_base(self, _: UpdateBase) -> str:
        async with self._run.write() as tx:
            await tickets.update(tx, self._ticket.id, must_merge_base=True)
        self._is_behind = True
        return "If the base has moved, you are told next."

    async def _submit(self, arguments: Submit) -> str:
        try:
            return await self._concluder.submit(arguments, self._mandate)
        except Behind:
            self._is_behind = True
            raise

    async def _report(self, arguments: Statement) -> str:
        if arguments.outcome == "nothing" and self._jobs.names:
            self._is_waiting = True
            return "You will hear of your jobs, or of the next message."
        return await self._concluder.report(arguments, self._mandate)

    async def settle(self, message: Message) -> None:
        ending = self._concluder.take()
        if message.calls:
            self._unheard_text = None
        elif self._jobs.names:
            self._is_waiting = True
        elif self._unheard_text is None:
            self._unheard_text = message.text
            self._notices.append(_NOT_ENDED)
        else:
            text = max(self._unheard_text, message.text, key=len).strip()
            ending = await self._concluder.from_plain_text(text, self._mandate)
        if ending:
            await self._end(ending)

    async def _end(self, ending: Ending | None, despite_news: bool = False) -> bool:
        """Save the files and store the ending, unless the files or the news have overtaken it. True if saved."""
        services, mirror, base = self._services, self._checkout.mirror, self._checkout.base
        try:
            tree = await services.workspaces.snapshot(self._sandbox, self._checkout, self._position.start)
        except Refused:
            tree = None
        if isinstance(ending, Ready) and tree != ending.tree:
            changed = [change.path for change in await mirror.changes(ending.tree, tree)] if tree else []
            self._notices.append(
                f"Files changed after submit ({', '.join(changed[:10])}), so it is void and nothing was published. "
                "Stop any job that writes to the workspace, and submit again as your last call."
            )
            return False
        save = None
        if isinstance(ending, Ready):
            save = await branch.as_save(mirror, ending.head, base)
        elif tree and tree != await mirror.tree(self._position.start):
            save = await branch.as_save(mirror, await branch.work_so_far(mirror, tree, base, self._ticket.tip), base)
        async with self._run.write() as tx:
            if not despite_news and any(item.wakes for item in await agents.items(tx, self._run.key)):
                self._notices.append("A message arrived before your turn ended. Read it, then submit or report again.")
                return False
            if save:
                await results.add_save(tx, self._ticket.id, save)
            if tree:
                await tickets.update(tx, self._ticket.id, workspace=None)
            if ending:
                await endings.store(services, tx, await tickets.get(tx, self._ticket.id), self._mandate, ending)
        self._is_done = True
        return tree is not None
