"""From a Submission to a pull request: the last checks, and the push from the host."""

import time
from dataclasses import dataclass
from functools import partial

from engine.domain.agents import worker_of
from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import PullRequest
from engine.domain.policy import Mode
from engine.domain.wording import one_line
from engine.domain.work import ApprovalKind, ApprovalState, Mandate, Priority, Save, Stage, Submission, Ticket
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import agents, debts, results, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.store.effects import Effect
from engine.tickets import approvals, care, claims, inboxes, landing, life, mandates, pauses, speech
from engine.workspace.mirror import BranchMoved

PUBLISH = "publish"
_PATIENCE_SECONDS = 6 * 3600


async def enqueue(services: Services, tx: Transaction, mandate: Mandate, submission_id: int) -> None:
    # Silent fixes of a repository share a lane, so that two cannot both pass the limit on unreviewed ones.
    lane = f"{PUBLISH}:{mandate.repo if mandate.is_silent else f't{mandate.ticket_id}'}"
    await services.outbox.add(tx, lane, PUBLISH, {"submission_id": submission_id})


async def publish(services: Services, effect: Effect) -> Conclusion | None:
    async with services.database.read() as reader:
        submission = await results.submission(reader, effect.payload["submission_id"])
        ticket = await tickets.get(reader, submission.ticket_id)
        save = await results.save(reader, ticket.id, submission.head)
        assert save is not None
        publication = _Publication(services, ticket, await tickets.mandate(reader, ticket.id), submission, save)
    try:
        return await publication.attempt(may_have_landed=effect.attempts > 0)
    except BranchMoved:
        return publication.back_to_worker
    except Refused as refusal:
        return publication.refusal(str(refusal))
    except Unavailable as error:
        if effect.created_at < time.time() - _PATIENCE_SECONDS:
            return publication.refusal(str(error))
        async with services.database.write() as tx:
            waiting = await debts.requests_of(tx, ticket.id)
            await speech.tell_of_outage(services, tx, error, effect.attempts - 1, waiting)
        raise


@dataclass(frozen=True)
class _Publication:
    services: Services
    ticket: Ticket
    mandate: Mandate
    submission: Submission
    save: Save

    async def attempt(self, may_have_landed: bool) -> Conclusion | None:
        services, ticket, mandate = self.services, self.ticket, self.mandate
        pull = None
        if ticket.repo in services.repos and (may_have_landed or ticket.pull_number):
            pull = await services.forge.find_pull(ticket.repo, mandate.branch)
        if pull and not ticket.pull_number:
            return self._announcement(pull)
        if not await self._is_still_wanted():
            return None
        if pull and pull.state != "open":
            return partial(self._pull_ended, Stage(pull.state))
        await mandates.check_standing(services, mandate, ticket.audience)
        await self._fetch_commit()
        if mandate.is_silent and not pull:
            await pauses.check(services, ticket.repo)
            await claims.check_threads(services, ticket, mandate)
            await claims.check_pulls(services, ticket, mandate, self.submission.head)
        async with services.database.read() as reader:
            approval = await results.approval_of(reader, self.submission.id)
        if approval and approval.state is not ApprovalState.APPROVED:
            return None
        if not approval and (reasons := await self._needs_approval()):
            message = await services.workspaces.mirror(ticket.repo).message(self.submission.head)
            return partial(self._ask, reasons, message)
        return await self._push_and_open(pull)

    async def _fetch_commit(self) -> None:
        ticket, mirror = self.ticket, self.services.workspaces.mirror(self.ticket.repo)
        assert ticket.base_branch is not None
        if not await mirror.has(self.submission.head):
            await mirror.fetch(ticket.base_branch)
            await mirror.take(self.save.pack)

    async def _needs_approval(self) -> list[str]:
        services, mandate = self.services, self.mandate
        is_public = not (await services.forge.repository(mandate.repo)).private
        async with services.database.read() as reader:
            reasons = await mandates.reasons_to_ask(reader, self.ticket, self.submission.closed_reads, is_public)
            origin = await triggers.get(reader, mandate.trigger_id)
        if mandate.is_silent and services.policy.mode_in(origin.site) is Mode.SHADOW:
            reasons.insert(0, "this channel is in shadow mode")
        return reasons + ["it changes CI files"] * self.submission.changes_ci

    async def _push_and_open(self, pull: PullRequest | None) -> Conclusion | None:
        services, ticket, submission = self.services, self.ticket, self.submission
        assert ticket.base_branch is not None
        if not await self._is_still_wanted():
            return None
        try:
            await services.workspaces.mirror(ticket.repo).push(submission.head, self.mandate.branch)
            if not await self._is_still_wanted():
                return None
            if pull:
                # The REST API cannot turn a pull request back into a draft, so its title says it.
                title = submission.title if submission.proven_tests or pull.draft else f"Draft: {submission.title}"
                await services.forge.update_pull(ticket.repo, pull.number, title=title, body=submission.body)
                return self._announcement(pull)
            opened = await services.forge.open_pull(
                ticket.repo,
                branch=self.mandate.branch,
                base=ticket.base_branch,
                title=submission.title,
                body=submission.body,
                draft=not submission.proven_tests,
            )
        except BranchMoved:
            raise
        except Refused as refusal:
            async with services.database.write() as tx:
                text = f"I could not publish to {ticket.repo}: {refusal}"
                await speech.tell_admins(services, tx, f"publish:{ticket.repo}:{speech.today()}", text)
            if services.policy.admins:
                raise Refused(
                    f"{ticket.repo} refused it. The admins have the details; ask me to try again."
                ) from refusal
            raise
        return self._announcement(opened)

    async def _is_still_wanted(self) -> bool:
        async with self.services.database.read() as reader:
            return await self._waits(reader)

    async def _waits(self, reader: Reader) -> bool:
        ticket = await tickets.get(reader, self.ticket.id)
        return ticket.stage is Stage.WAITING and ticket.submission_id == self.submission.id

    def _announcement(self, pull: PullRequest) -> Conclusion:
        return partial(landing.announce, self.services, self.submission, pull)

    async def _pull_ended(self, stage: Stage, tx: Transaction) -> None:
        await care.pull_ended(self.services, tx, await tickets.get(tx, self.ticket.id), stage)

    async def _ask(self, reasons: list[str], message: str, tx: Transaction) -> None:
        ticket, submission = self.ticket, self.submission
        if not await self._waits(tx) or await results.approval_of(tx, submission.id):
            return
        home, origin = await mandates.at_home(tx, ticket)
        source = f" Nobody asked for it; it fixes this remark: {origin.url}" if home.is_silent else ""
        name = "this" if await mandates.is_overheard_in_private(tx, ticket) else f"“{one_line(submission.title, 100)}”"
        form = f"a {'proven' if submission.proven_tests else 'draft'} pull request in {ticket.repo}"
        text = (
            f"May I publish {name} {f'to {ticket.pull_url}' if ticket.pull_url else f'as {form}'}? "
            f"I ask because {' and '.join(reasons)}. The file above holds the exact text and diff.{source}"
        )
        comments = "\n\n".join([submission.summary, *submission.replies.values()])
        parts = [
            submission.title,
            submission.body,
            f"Commit message: {message}",
            f"For comments:\n{comments}",
            self.save.diff,
        ]
        question = approvals.Question(ApprovalKind.PUBLISH, text, "\n\n".join(parts), submission_id=submission.id)
        await approvals.ask_requester(self.services, tx, ticket, question)
        await tickets.update(tx, ticket.id, status=f"Waits for an approval, because {' and '.join(reasons)}.")

    async def back_to_worker(self, tx: Transaction) -> None:
        if await self._waits(tx):
            await tickets.update(tx, self.ticket.id, submission_id=None)
            notice = "Your submission was not published, because someone pushed to your branch first. Submit again."
            await agents.put(tx, worker_of(self.ticket.id), notice=notice)
            await inboxes.wake(self.services, tx, self.ticket.id, Priority.FOLLOW_UP)

    def refusal(self, reason: str) -> Conclusion:
        text = reason if self.mandate.is_silent else f"The change is kept, but not published. {reason}"

        async def fail(tx: Transaction) -> None:
            if await self._waits(tx):
                await life.fail(self.services, tx, self.ticket.id, text)

        return fail
