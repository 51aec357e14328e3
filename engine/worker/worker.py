"""The Worker's role in the loop: its tools, its news, and when its turn is over."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from engine.agent import prompts
from engine.agent.cards import PAGE, Cards
from engine.agent.jobs import Jobs
from engine.agent.loop import News, OverBudget, converse
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.domain.model import Message, Overflow
from engine.domain.wording import claims_pull_request
from engine.domain.work import Mandate, Save, Ticket
from engine.services import Services
from engine.store import agents, results, tickets, triggers
from engine.store.agents import Item, Usage
from engine.store.database import Reader
from engine.tickets import speech
from engine.worker import endings
from engine.worker.brief import write_brief
from engine.worker.endings import Ending, Statement
from engine.worker.files import EditFile, Files, ReadFile, WriteFile
from engine.worker.submitting import GiveUp, Ready, Submit, Submitter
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


class Worker:
    def __init__(
        self,
        services: Services,
        transcript: Transcript,
        ticket: Ticket,
        mandate: Mandate,
        checkout: Checkout,
        sandbox: Sandbox,
        notices: list[str],
    ) -> None:
        self._services = services
        self._transcript = transcript
        self._run = transcript.run
        self._ticket = ticket
        self._mandate = mandate
        self._checkout = checkout
        self._sandbox = sandbox
        self._notices = notices
        self._cards = Cards(services, ticket.audience)
        self._submitter = Submitter(services, checkout, sandbox)
        # Numbered from the step count, so that a job's name is not one from before a restart.
        self._jobs = Jobs(sandbox, services.limits.command_seconds, self._run.woken, transcript.usage.steps + 1)
        self._shown: set[int] = set()
        self._ending: Ending | None = None
        self._unheard_text: str | None = None
        self._is_waiting = self._is_done = self._has_tried_to_submit = False
        self.system_prompt = prompts.render(__file__, "worker.md")
        files = Files(sandbox)
        self.tools: list[Tool[Any]] = [
            Tool("bash", Bash, lambda arguments: self._jobs.start(arguments.command)),
            Tool("stop_job", StopJob, lambda arguments: self._jobs.stop(arguments.job)),
            Tool("read_file", ReadFile, files.read),
            Tool("write_file", WriteFile, files.write),
            Tool("edit_file", EditFile, files.edit),
            self._cards.read_tool,
            Tool("submit", Submit, self._submit),
            Tool("report", Statement, self._report),
        ]

    @property
    def ceiling(self) -> Usage:
        return Usage(self._mandate.max_steps, self._mandate.max_tokens)

    async def work(self) -> None:
        try:
            while not self._is_done:
                await self._converse()
        except EnvironmentFailed:
            await self._end(None, despite_news=True)
            raise
        finally:
            await self._jobs.close()

    async def _converse(self) -> None:
        try:
            await converse(self, self._services.worker_model, self._transcript, self._cards)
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
            await self._end(f"{error}{advice}", despite_news=True)

    async def _start_afresh(self) -> None:
        async with self._run.write() as tx:
            await agents.put(tx, self._run.key, trigger_id=self._mandate.trigger_id, notice=_FORGOTTEN)
        await self._transcript.start_afresh()
        self._shown.clear()

    async def news(self) -> News | None:
        if self._is_done:
            return None
        while True:
            self._run.woken.clear()
            parts = [await self._cards.inline(result) for result in self._jobs.take_results()] + self._notices
            async with self._run.database.read() as reader:
                inbox = await agents.items(reader, self._run.key)
                parts += await self._describe(reader, inbox)
            if parts or not self._is_waiting:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(self._run.woken.wait(), _POLL_SECONDS)
        self._notices, self._is_waiting = [], False
        if not self._transcript.messages:
            parts.insert(0, self._services.redact(await write_brief(self._ticket, self._mandate, self._checkout)))
        if self._mandate.max_steps - self._transcript.usage.steps == _WARN_AT_STEPS_LEFT:
            parts.append(f"You have {_WARN_AT_STEPS_LEFT} steps left. Submit or report before they run out.")
        return News("\n\n".join(parts), [item.id for item in inbox])

    async def _describe(self, reader: Reader, inbox: list[Item]) -> list[str]:
        if not inbox:
            return []
        self._mandate = await tickets.mandate(reader, self._ticket.id)
        found = await triggers.by_ids(reader, [item.trigger_id for item in inbox if item.trigger_id])
        self._shown.update(found)
        parts = [item.notice for item in inbox if item.notice]
        for trigger in found.values():
            introduction = "A new message in the chat:"
            if trigger.id == self._mandate.trigger_id:
                introduction = prompts.render(
                    __file__,
                    "mandate.md",
                    silent=self._mandate.is_silent,
                    lines=self._services.limits.silent_lines,
                    pull_url=self._ticket.pull_url,
                )
            parts.append(f"{introduction}\n{await self._cards.message(reader, trigger, PAGE, self._shown)}")
        return parts

    async def _submit(self, arguments: Submit) -> str:
        self._ending, self._has_tried_to_submit = None, True
        try:
            self._ending = ready = await self._submitter.prepare(arguments, self._ticket, self._mandate)
        except EnvironmentFailed as failure:
            if self._mandate.is_silent:
                raise
            async with self._run.write() as tx:
                await speech.tell_of_broken_environment(self._services, tx, str(failure), failure.output)
            raise Refused(
                f"no proof is possible. {failure} Submit a draft with no tests.\n{failure.output}"
            ) from failure
        return f"Accepted, {'with proof' if ready.proven_tests else 'as a draft'}. It will be published for you."

    async def _report(self, arguments: Statement) -> str:
        if isinstance(self._ending, Ready):
            return "Not needed: the summary of your submission is your report."
        if self._has_tried_to_submit:
            raise Refused("not reported, because the submit beside it failed. Read why first.")
        if arguments.outcome == "question" and self._mandate.is_silent:
            raise Refused("nobody asked for this work, so there is nobody to ask. Decide yourself, or give up.")
        if self._is_false_claim(arguments.text):
            raise Refused(
                "there is no pull request: only a successful submit opens one. Submit, or report what is true."
            )
        self._ending = arguments
        return "Reported."

    def _is_false_claim(self, text: str) -> bool:
        return not self._ticket.pull_url and claims_pull_request(text)

    async def settle(self, message: Message) -> None:
        self._has_tried_to_submit = False
        if message.calls:
            self._unheard_text = None
        elif self._jobs.names:
            self._is_waiting = True
        elif self._unheard_text is None:
            self._unheard_text = message.text
            self._notices.append(_NOT_ENDED)
        else:
            text = max(self._unheard_text, message.text, key=len).strip()
            is_usable = text and not self._is_false_claim(text)
            self._ending = (
                Statement(outcome="answer", text=text[:50_000]) if is_usable else "I stopped without a result."
            )
        if self._ending:
            ending, self._ending = self._ending, None
            await self._end(ending)

    async def _end(self, ending: Ending | None, despite_news: bool = False) -> None:
        """Save the files and store the ending, unless the files or the news have overtaken it."""
        services, mirror, base = self._services, self._checkout.mirror, self._checkout.base
        try:
            tree = await services.workspaces.snapshot(self._sandbox, self._checkout)
        except Refused:
            tree = None
        if isinstance(ending, Ready) and tree != ending.tree:
            changed = [change.path for change in await mirror.changes(ending.tree, tree)] if tree else []
            self._notices.append(
                f"Files changed after submit ({', '.join(changed[:10])}), so it is void and nothing was published. "
                "Stop any job that writes to the workspace, and submit again as your last call."
            )
            return
        save = None
        if tree:
            head = ending.head if isinstance(ending, Ready) else await mirror.commit(tree, base, "Work so far\n")
            save = Save(head, await mirror.pack(head, base), await mirror.diff(base, head))
        async with self._run.write() as tx:
            if not despite_news and await agents.items(tx, self._run.key):
                self._notices.append("A message arrived before your turn ended. Read it, then submit or report again.")
                return
            if save:
                await results.add_save(tx, self._ticket.id, save)
                await tickets.update(tx, self._ticket.id, workspace=None)
            if ending:
                await endings.store(services, tx, await tickets.get(tx, self._ticket.id), self._mandate, ending)
        self._is_done = True
