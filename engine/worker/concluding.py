"""The `submit` and `report` tools: whether a Worker may end its turn in the way that it proposes."""

from contextlib import suppress

from engine.domain.errors import Refused
from engine.domain.wording import line_note
from engine.domain.work import Mandate, Ticket
from engine.runtime import Run
from engine.services import Services
from engine.store import debts, tickets
from engine.tickets import leaves, speech
from engine.worker import endings, reviewing, talk
from engine.worker.attachments import Attachments
from engine.worker.branch import Subject
from engine.worker.endings import Ending, Statement, Told
from engine.worker.submitting import Ready, Submit, Submitter
from engine.worker.talk import Talk
from engine.workspace.checkouts import Checkout, EnvironmentFailed


class Concluder:
    def __init__(
        self,
        services: Services,
        run: Run,
        checkout: Checkout,
        subject: Subject | None,
        submitter: Submitter,
        talking: Talk,
        attachments: Attachments,
    ) -> None:
        self._services = services
        self._run = run
        self._checkout = checkout
        self._subject = subject
        self._submitter = submitter
        self._talk = talking
        self._attachments = attachments
        self._ending: Ending | None = None
        self._has_tried_to_submit = False
        # A model is reminded once. If it insists, it has its way, since silence would be worse.
        self._was_reminded = False

    @property
    def has_ending(self) -> bool:
        return self._ending is not None

    def take(self) -> Ending | None:
        """What the calls of one message have come to."""
        ending, self._ending, self._has_tried_to_submit = self._ending, None, False
        return ending

    async def submit(self, arguments: Submit, mandate: Mandate) -> str:
        self._ending, self._has_tried_to_submit = None, True
        ticket = await self._ticket()
        given = {reply.message.strip("[] ") for reply in arguments.replies}
        await self._check_replies(ticket, given, "an entry in `replies`")
        try:
            self._ending = ready = await self._submitter.prepare(arguments, ticket, mandate)
        except EnvironmentFailed as failure:
            if mandate.is_silent:
                raise
            async with self._run.write() as tx:
                await speech.tell_of_broken_environment(self._services, tx, str(failure), failure.output)
            raise Refused(
                f"no proof is possible. {failure} Submit a draft with no tests.\n{failure.output}"
            ) from failure
        then = ", and announced once CI is green" * ready.needs_ci
        return f"Accepted, {'with proof' if ready.proven_tests else 'as a draft'}. It will be published for you{then}."

    async def report(self, statement: Statement, mandate: Mandate) -> str:
        if isinstance(self._ending, Ready):
            return "Not needed: the summary of your submission is your report."
        if self._has_tried_to_submit:
            raise Refused("not reported, because the submit beside it failed. Read why first.")
        self._ending = await self._checked(statement, mandate)
        return "Reported."

    async def from_plain_text(self, text: str, mandate: Mandate) -> Ending:
        """It disturbs nobody who is not waiting for a result."""
        self._was_reminded = True
        ticket = await self._ticket()
        async with self._run.database.read() as reader:
            is_waiting = (
                ticket.awaits_ci
                or await endings.awaits_something(reader, ticket)
                or await leaves.awaited(reader, ticket.id)
            )
            is_owed = await debts.open_for(reader, ticket.id) and not is_waiting
        choices = [Statement(outcome="nothing"), Statement(outcome="answer", text=text[:50_000])]
        for statement in reversed(choices) if is_owed else choices:
            with suppress(Refused):
                return await self._checked(statement, mandate)
        return "I stopped without a result."

    async def _ticket(self) -> Ticket:
        async with self._run.database.read() as reader:
            return await tickets.get(reader, int(self._run.subject))

    async def _checked(self, statement: Statement, mandate: Mandate) -> Told:
        services, ticket = self._services, await self._ticket()
        if statement.outcome == "nothing":
            async with self._run.database.read() as reader:
                await endings.resting_stage(reader, ticket)
            return Told(statement)
        if not statement.text.strip():
            raise Refused("the text is empty.")
        if statement.outcome in ("question", "plan") and mandate.is_silent:
            raise Refused("nobody asked for this work, so there is nobody to ask. Decide yourself, or give up.")
        if statement.outcome == "answer":
            await self._check_replies(ticket, set(), "its own `answer`", may_lack=1)
            await self._check_not_repeating(ticket)
            await self._check_not_waiting(ticket)
        for comment in await reviewing.misplaced(self._checkout, self._subject, statement.comments):
            statement.comments.remove(comment)
            statement.text += f"\n\n{line_note(comment.path, comment.line, comment.text)}"
        statement.text = talk.checked(services, ticket, statement.text, mandate.words)
        for comment in statement.comments:
            comment.text = talk.without_false_links(services, ticket, comment.text, mandate.words)
        return Told(statement, await self._attachments.take(statement.files))

    async def _check_replies(self, ticket: Ticket, given: set[str], remedy: str, may_lack: int = 0) -> None:
        async with self._run.database.read() as reader:
            owed = await endings.unanswered_line_comments(reader, ticket)
        if len(lacking := [f"m{number}" for number in owed if f"m{number}" not in given]) > may_lack:
            self._remind(f"not done: each review comment needs {remedy}. These have none: {', '.join(lacking)}.")

    async def _check_not_repeating(self, ticket: Ticket) -> None:
        async with self._run.database.read() as reader:
            if ticket.last_heard in self._talk.answered and not await debts.open_for(reader, ticket.id):
                self._remind(
                    f"m{ticket.last_heard} has had your answer. Report nothing, or again if you know more now."
                )

    async def _check_not_waiting(self, ticket: Ticket) -> None:
        async with self._run.database.read() as reader:
            if await leaves.awaited(reader, ticket.id):
                self._remind(
                    "not reported: that would end your task, and withdraw what you have asked leave for. If you mean "
                    "that, report again. To go on waiting, use the `answer` tool for any message, and report nothing."
                )

    def _remind(self, reminder: str) -> None:
        if not self._was_reminded:
            self._was_reminded = True
            raise Refused(reminder)
