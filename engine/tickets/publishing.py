"""From a Submission to a pull request: the last checks, the push from the host, and the report."""

import time
from dataclasses import dataclass

from engine.domain.audience import PUBLIC
from engine.domain.errors import Refused, Unavailable
from engine.domain.forge import PullRequest
from engine.domain.policy import Mode
from engine.domain.source import SenderKind
from engine.domain.wording import counted, one_line
from engine.domain.work import ApprovalState, Mandate, Report, ReportKind, Save, Stage, Submission, Ticket
from engine.outbox import Conclusion
from engine.services import Services
from engine.store import results, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.store.effects import Effect
from engine.tickets import approvals, life, mandates, pauses, speech, stages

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
    except Refused as refusal:
        return publication.refusal(str(refusal))
    except Unavailable as error:
        if effect.created_at < time.time() - _PATIENCE_SECONDS:
            return publication.refusal(str(error))
        async with services.database.write() as tx:
            waiting = await triggers.by_ids(tx, await triggers.open_debts(tx, ticket.id))
            await speech.tell_of_outage(services, tx, error, effect.attempts - 1, list(waiting.values()))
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
        if ticket.submission_id != self.submission.id:
            return None
        if pull and pull.state != "open":
            raise Refused(f"{pull.url} is {pull.state} already. Ask for this change as a new request.")
        await mandates.check_standing(services, mandate, ticket.audience)
        if mandate.is_silent:
            await pauses.check(services, ticket.repo)
        async with services.database.read() as reader:
            approval = await results.approval_of(reader, self.submission.id)
        if not (approval and approval.state is ApprovalState.APPROVED) and (reasons := await self._needs_approval()):
            return self._question(reasons)
        return await self._push_and_open(pull)

    async def _needs_approval(self) -> list[str]:
        mandate, audience = self.mandate, self.ticket.audience
        is_public = not (await self.services.forge.repository(mandate.repo)).private
        is_shadow = self.services.policy.mode_in(mandate.channel) is Mode.SHADOW
        conditions = {
            "this channel is in shadow mode": mandate.is_silent and is_shadow,
            "it comes from a private conversation": mandate.is_silent and audience.is_private,
            "the repository is public and the conversation is not": is_public and audience != PUBLIC,
            "it changes CI files": self.submission.changes_ci,
        }
        return [reason for reason, holds in conditions.items() if holds]

    async def _push_and_open(self, pull: PullRequest | None) -> Conclusion | None:
        services, ticket, submission = self.services, self.ticket, self.submission
        assert ticket.base_branch is not None
        mirror = services.workspaces.mirror(ticket.repo)
        if not await mirror.has(submission.head):
            await mirror.fetch(ticket.base_branch)
            await mirror.take(self.save.pack)
        if not await self._is_still_wanted():
            return None
        try:
            await mirror.push(submission.head, self.mandate.branch)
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
        except Refused as refusal:
            async with services.database.write() as tx:
                text = f"I could not publish to {ticket.repo}: {refusal}"
                await speech.tell_admins(services, tx, f"publish:{ticket.repo}:{speech.today()}", text)
            raise
        return self._announcement(opened)

    async def _is_still_wanted(self) -> bool:
        async with self.services.database.read() as reader:
            return await self._waits(reader)

    async def _waits(self, reader: Reader) -> bool:
        return (await tickets.get(reader, self.ticket.id)).submission_id == self.submission.id

    def _announcement(self, pull: PullRequest) -> Conclusion:
        """Also for a Ticket that was stopped meanwhile: what has landed is reported."""
        proven = len(self.submission.proven_tests)
        evidence = f"{counted(proven, 'test')} failed before and now pass{'es' * (proven == 1)}"
        fact = f"{pull.url} ({evidence if proven else 'a draft: no test proves it'})"

        async def announce(tx: Transaction) -> None:
            await tickets.update(tx, self.ticket.id, pull_number=pull.number, pull_url=pull.url)
            if await self._waits(tx):
                await stages.move(tx, self.ticket.id, Stage.NEEDS_REVIEW, status=self.submission.summary)
            # A request that came after the Submission is not answered by it.
            pays = [debt for debt in await triggers.open_debts(tx, self.ticket.id) if debt in self.submission.answers]
            kind = ReportKind.PROVEN_FIX if proven and not self.ticket.pull_number else ReportKind.PULL_REQUEST
            await life.report(self.services, tx, Report(self.ticket.id, kind, self.submission.summary, fact, pays))

        return announce

    def _question(self, reasons: list[str]) -> Conclusion:
        services, ticket, mandate, submission = self.services, self.ticket, self.mandate, self.submission
        admins = services.policy.admins

        async def ask(tx: Transaction) -> None:
            if not await self._waits(tx):
                return
            (origin,) = (await triggers.by_ids(tx, [mandate.trigger_id])).values()
            source = f" Nobody asked for it; it fixes this remark: {origin.url}" if mandate.is_silent else ""
            is_person = origin.sender_kind is SenderKind.MEMBER
            if not mandate.is_silent or (ticket.audience.is_private and not is_person):
                approvers, thread_keys = [mandate.requester, *admins], [origin.thread_key]
            else:
                # Out of the channel's sight, and only to people who may read where it came from.
                approvers = [mandate.requester] if ticket.audience.is_private or not admins else list(admins)
                thread_keys = [services.direct_thread(person) for person in approvers]
            question = (
                f"May I publish “{one_line(submission.title, 100)}” as a "
                f"{'proven' if submission.proven_tests else 'draft'} pull request in {ticket.repo}? "
                f"I ask because {' and '.join(reasons)}. The file above holds the exact text and diff.{source}"
            )
            content = f"{submission.title}\n\n{submission.body}\n\n{self.save.diff}"
            await approvals.ask(services, tx, ticket, question, content, approvers, thread_keys)
            await tickets.update(tx, ticket.id, status=f"Waits for an approval, because {' and '.join(reasons)}.")

        return ask

    def refusal(self, reason: str) -> Conclusion:
        async def fail(tx: Transaction) -> None:
            if await self._waits(tx):
                await life.fail(self.services, tx, self.ticket.id, f"The change is kept, but not published. {reason}")

        return fail
