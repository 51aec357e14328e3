"""The Worker's role in the loop: its tools, its news, and when its turn is over."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from engine.agent import prompts
from engine.agent.cards import Cards
from engine.agent.loop import OverBudget, converse
from engine.agent.reading import Read, Reading
from engine.agent.role import News
from engine.agent.searching import Search, search
from engine.agent.tools import Tool
from engine.agent.transcript import Transcript
from engine.domain.errors import Refused
from engine.domain.model import Message
from engine.domain.work import Mandate
from engine.memory import erasure
from engine.proof.commands import how_to_test
from engine.services import Services
from engine.store import agents, results, tickets, triggers
from engine.store.agents import Item, Usage
from engine.tickets import computers, history
from engine.worker import branch, endings, news
from engine.worker.attachments import Attachments
from engine.worker.branch import Position
from engine.worker.brief import house_rules, write_brief
from engine.worker.concluding import Concluder
from engine.worker.endings import Ending, Statement
from engine.worker.hands import Hands
from engine.worker.helpers import Crew, Delegate
from engine.worker.moving import ListMachines, Move, Mover, RunOutside
from engine.worker.placing import Place
from engine.worker.reach import Reach, RequestHost
from engine.worker.saving import Saver
from engine.worker.submitting import Behind, GiveUp, Ready, Submit, Submitter
from engine.worker.talk import Answer, Follow, Halt, HandBack, Remember, Talk
from engine.workspace.checkouts import Checkout, EnvironmentFailed
from engine.workspace.opening import Opening

_POLL_SECONDS = 5
_WARN_AT_STEPS_LEFT = 8
_NOT_ENDED = "Nobody sees plain text, and nothing has been submitted. Go on with a tool, or end with submit or report."


class UpdateBase(BaseModel):
    """Merge the base branch's newest commit into your files, if someone asks for that or a conflict needs it. Your
    jobs end."""


class Worker:
    steps_kept = 8
    takes_notes = True

    def __init__(
        self,
        services: Services,
        transcript: Transcript,
        place: Place,
        position: Position,
        mandate: Mandate,
        checkout: Checkout,
        sandbox: Opening,
        reach: Reach,
    ) -> None:
        self._services = services
        self._transcript = transcript
        self._run = run = transcript.run
        self._position = position
        self._ticket = position.ticket
        self._mandate = mandate
        self._checkout = checkout
        self._sandbox = sandbox
        self._reach = reach
        self._place = place
        self._computer = place.computer
        self._notices = [place.notice(checkout.base), *place.whereabouts()] if transcript.messages else []
        self._cards = Cards(services, self._ticket.audience, self._ticket.id)
        self._saver = Saver(run, checkout, sandbox, position)
        self._hands = self._new_hands(run.woken)
        self._jobs = self._hands.jobs
        self._mover = Mover(services, run, position, checkout, sandbox, self._saver, self._jobs)
        self._shown: set[int] = set()
        self._unheard_text: str | None = None
        self._is_waiting = self._is_done = self._was_warned = False
        self._is_behind = position.is_behind
        self._prompt = prompts.render(__file__, "worker.md")
        self._attachments = Attachments(services, run, self._hands.files)
        self._talk = Talk(services, run, self._attachments)
        submitter = Submitter(services, checkout, sandbox, position, reach.for_proof)
        self._concluder = Concluder(services, run, checkout, position.subject, submitter, self._talk, self._attachments)
        self.tools: list[Tool[Any]] = []

    def _new_hands(self, woken: asyncio.Event) -> Hands:
        # Numbered from the step count, so that a job's name is not one from before a restart.
        seconds, first_job = self._services.limits.command_seconds, self._transcript.usage.steps + 1
        return Hands(self._sandbox, seconds, woken, first_job, self._saver.note_change)

    async def _take_up_tools(self) -> None:
        services, talking = self._services, self._talk
        remote, missing = await self._reach.tools()
        self._notices += missing + (await self._reach.writes_so_far() if self._transcript.messages else [])
        crew = Crew(
            services,
            self._ticket,
            self._transcript,
            self._jobs,
            lambda: self.ceiling,
            self._new_hands,
            remote,
            self._brief_for_helper,
        )
        self.tools = [
            *self._hands.tools,
            Tool("read", Read, self._read),
            Tool("search", Search, self._search),
            Tool("remember", Remember, talking.remember),
            Tool("answer", Answer, talking.answer),
            Tool("hand_back", HandBack, talking.hand_back, rank=-1),
            Tool("follow", Follow, talking.follow, rank=-1),
            Tool("halt", Halt, talking.halt, rank=-1),
            Tool("update_base", UpdateBase, self._update_base),
            Tool("delegate", Delegate, crew.delegate),
            Tool("request_host", RequestHost, self._reach.request_host),
            Tool("submit", Submit, self._submit),
            Tool("report", Statement, self._report),
            *remote,
        ]
        if services.workspaces.fleet.settings.url:
            self.tools += [Tool("machines", ListMachines, self._mover.list), Tool("move", Move, self._move, rank=1)]
        if self._computer:
            self.tools.append(Tool("run_outside", RunOutside, self._run_outside))

    async def _brief_for_helper(self) -> list[str]:
        return [how_to_test(self._checkout.repo), *self._surroundings(), *await house_rules(self._checkout)]

    def _surroundings(self) -> list[str]:
        return [*self._reach.describe(), *self._place.whereabouts()]

    @property
    def system_prompt(self) -> str:
        return prompts.with_instructions(self._prompt, self._services.policy.instructions.worker)

    @property
    def ceiling(self) -> Usage:
        return Usage(self._mandate.max_steps, self._mandate.max_tokens)

    async def work(self) -> bool:
        """False if it has saved its files in order to go on with newer commits."""
        await self._take_up_tools()
        if self._ticket.owner:
            async with self._run.database.read() as reader:
                self._cards.heard = await computers.heard_by(self._services, reader, self._ticket)
        try:
            while not self._is_done:
                await self._converse()
        except EnvironmentFailed:
            await self._end(None, despite_news=True)
            raise
        finally:
            await asyncio.gather(self._jobs.close(), self._saver.stop())
        return not self._is_behind

    async def _converse(self) -> None:
        try:
            await converse(self, self._services.minds.worker, self._transcript, self._cards, self._sandbox.ready)
        except (GiveUp, Refused) as error:
            await self._sandbox.ready()  # If that is what failed, it is a matter for the admins.
            async with self._run.database.read() as reader:
                is_overtaken = (await tickets.mandate(reader, self._ticket.id)).id != self._mandate.id
            if is_overtaken:
                self._notices.append(f"Nothing was published. {error} But now someone has asked for this work.")
                return
            advice = " The work so far is kept; ask me to go on." if isinstance(error, OverBudget) else ""
            self._is_behind = False
            await self._end(f"{error}{advice}", despite_news=True)

    async def essentials(self, room: int) -> list[str]:
        self._shown.clear()
        running = [f"Still running: {', '.join(self._jobs.names)}."] if self._jobs.names else []
        earlier = f'Your earlier steps have left your context; read(id="w{self._ticket.id}") lists them.'
        return [*await self._cards.fit(await self._recap(with_brief=True), room), *running, earlier]

    async def _recap(self, with_brief: bool) -> list[str]:
        async with self._run.database.read() as reader:
            ticket, parts = await tickets.get(reader, self._ticket.id), []
            if with_brief:
                parts += await write_brief(
                    reader, self._cards, ticket, self._surroundings(), self._checkout, self._position.subject
                )
            parts += (
                await news.recap(reader, self._cards, ticket, self._mandate) if self._transcript.usage.steps else []
            )
        # Its files were brought when it first read those messages.
        return parts + await self._follow_up_on_cards(with_files=False)

    async def news(self) -> News | None:
        if self._is_done:
            return None
        while True:
            self._run.woken.clear()
            self._notices += await self._hands.take_results(self._cards)
            async with self._run.database.read() as reader:
                inbox = await agents.items(reader, self._run.key)
                if inbox:
                    self._ticket = await tickets.get(reader, self._ticket.id)
                    self._mandate = await tickets.mandate(reader, self._ticket.id)
            if self._notices or not self._is_waiting or any(item.wakes for item in inbox):
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._run.woken.wait()
        if any(item.wakes for item in inbox) and self._transcript.messages:
            await self._reach.follow(self._mandate)
        if (
            self._is_behind
            or await self._has_lost_leave(inbox)
            or (self._ticket.must_merge_base and not self._jobs.names)
        ):
            await self._save_and_leave()
            return None
        parts, self._notices, self._is_waiting = self._notices, [], False
        parts += [*self._reach.take_refusals(), *await self._describe(inbox)]
        if not self._transcript.messages or any(item.notice == erasure.REWOUND for item in inbox):
            parts[:0] = await self._recap(with_brief=not self._transcript.messages)
        left = self._mandate.max_steps - self._transcript.usage.steps
        if left <= _WARN_AT_STEPS_LEFT < self._services.limits.steps and not self._was_warned:
            self._was_warned = True
            parts.append(f"You have {left} steps left. Submit or report before they run out.")
        return self._hands.news(parts, [item.id for item in inbox])

    async def _has_lost_leave(self, inbox: list[Item]) -> bool:
        """To be on a person's computer, because of what has just come."""
        if not (inbox and self._computer and self._ticket.owner):
            return False
        async with self._run.database.read() as reader:
            return bool(await computers.why_barred(self._services, reader, self._ticket, self._ticket.owner))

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
        return "\n\n".join([await Reading(self._cards).read(arguments), *await self._follow_up_on_cards()])

    async def _search(self, arguments: Search) -> str:
        found = await search(self._cards, arguments, without=[self._mandate.trigger_id])
        return "\n\n".join([found, *await self._follow_up_on_cards()])

    async def _follow_up_on_cards(self, with_files: bool = True) -> list[str]:
        """Before the model sees them: notes that it has read something closed, and fetches the files."""
        seen = self._cards.take_seen()
        # With an Approval due anyway, and none waiting that would leave this out, one more changes nothing.
        is_counted = self._ticket.closed_reads > self._ticket.cleared_reads and not self._ticket.submission_id
        if seen.is_closed and not is_counted:
            async with self._run.write() as tx:
                await tickets.count_closed_read(tx, self._ticket.id)
        if not (with_files and seen.with_files):
            return []
        await self._sandbox.ready()
        return await self._attachments.bring(seen.with_files)

    async def _update_base(self, _: UpdateBase) -> str:
        async with self._run.write() as tx:
            await tickets.update(tx, self._ticket.id, must_merge_base=True)
        self._is_behind = True
        return "If the base has moved, you are told next."

    async def _move(self, arguments: Move) -> str:
        if self._concluder.has_ending or self._is_done:
            raise Refused("not moved, because another call beside it has ended your turn here.")
        moved = await self._mover.move(arguments)
        self._is_done = self._is_behind = True
        return moved

    async def _run_outside(self, arguments: RunOutside) -> str:
        assert self._computer and self._position.ticket.folder
        outside = self._computer.outside(self._position.ticket.folder, arguments.reason)
        return await self._jobs.start(arguments.command, outside)

    async def _submit(self, arguments: Submit) -> str:
        if self._computer:
            raise Refused("nothing is submitted from a person's computer. `move` to the team's machines, with `carry`.")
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
        tree = await self._saver.last_tree()
        if isinstance(ending, Ready) and tree != ending.tree:
            changed = [change.path for change in await mirror.changes(ending.tree, tree)] if tree else []
            self._notices.append(
                f"Files changed after submit ({', '.join(changed[:10])}), so it is void and nothing was published. "
                "Stop any job that writes to the workspace, and submit again as your last call."
            )
            self._saver.note_change()
            return False
        save = None
        if isinstance(ending, Ready):
            save = await branch.as_save(mirror, ending.head, base)
        elif tree:
            save = await self._saver.save_of(tree)
        async with self._run.write() as tx:
            if not despite_news and any(item.wakes for item in await agents.items(tx, self._run.key)):
                self._notices.append("A message arrived before your turn ended. Read it, then submit or report again.")
                self._saver.note_change()
                return False
            if tree:
                await results.replace_interim_save(tx, self._ticket.id, save)
                await tickets.update(tx, self._ticket.id, workspace=None)
            if ending:
                await endings.store(services, tx, await tickets.get(tx, self._ticket.id), self._mandate, ending)
        self._is_done = True
        return tree is not None
