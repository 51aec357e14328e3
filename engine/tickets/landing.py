"""What follows once a Submission is on the Forge, also for a Ticket that was stopped meanwhile."""

from engine.domain.forge import PullRequest
from engine.domain.source import Event, SenderKind, Thread
from engine.domain.wording import counted, one_line
from engine.domain.work import ENDED, Report, ReportKind, Stage, Submission, Ticket
from engine.services import Services
from engine.store import debts, subscriptions, threads, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import inboxes, life, owners, reports, stages


async def announce(services: Services, submission: Submission, pull: PullRequest, tx: Transaction) -> None:
    before = await tickets.get(tx, submission.ticket_id)
    await tickets.update(tx, before.id, pull_number=pull.number, pull_url=pull.url)
    if before.submission_id == submission.id:
        await tickets.update(tx, before.id, submission_id=None, tip=submission.head, status=submission.summary)
        if before.stage is Stage.WAITING:
            await stages.move(services, tx, before.id, Stage.NEEDS_REVIEW)
    thread = Thread(pull.thread_key, before.repo, f"{before.repo}#{pull.number}", before.audience)
    await subscriptions.add(tx, before.id, await threads.ensure(tx, thread, has_history=True))

    # A request that came after the Submission is not answered by it.
    owed = [debt for debt in await debts.open_for(tx, before.id) if debt in submission.answers]
    if before.stage not in ENDED:
        await _ask_for_review(services, tx, before, submission, owed)
        for trigger_id, text in submission.replies.items():
            replied = [int(trigger_id)]
            pays = [debt for debt in owed if debt in replied]
            reply = Report(before.id, ReportKind.PULL_REQUEST, text, f"(In {submission.head})", pays, replied)
            await reports.pass_on(services, tx, reply, is_cleared=True)
    await _report(
        services, tx, before, submission, pull, [debt for debt in owed if str(debt) not in submission.replies]
    )
    await _tell_neighbours(services, tx, before, submission, pull)


async def _report(
    services: Services, tx: Transaction, before: Ticket, submission: Submission, pull: PullRequest, pays: list[int]
) -> None:
    """A repair of CI or of a conflict is no news: the commit and the description say it all."""
    proven = len(submission.proven_tests)
    evidence = f"{counted(proven, 'test')} failed before and now pass{'es' * (proven == 1)}"
    fact = f"{pull.url} ({evidence if proven else 'a draft: no test proves it'})"
    kind = ReportKind.PROVEN_FIX if proven and not before.pull_number else ReportKind.PULL_REQUEST
    to = [
        heard.id
        for heard in (await triggers.by_ids(tx, life.heard(before))).values()
        if heard.sender_kind is SenderKind.MEMBER
        and str(heard.id) not in submission.replies
        # An open request gets an answer of its own.
        and (not (debt := await debts.get(tx, heard.id)) or debt.closing)
    ]
    if pays or to or not before.pull_number:
        await reports.pass_on(
            services, tx, Report(before.id, kind, submission.summary, fact, pays, to), is_cleared=True
        )


async def _ask_for_review(
    services: Services, tx: Transaction, before: Ticket, submission: Submission, owed: list[int]
) -> None:
    answered = await triggers.by_ids(tx, [*owed, *map(int, submission.replies)])
    again = sorted({trigger.sender_id for trigger in answered.values() if trigger.event is Event.REVIEW})
    if again or not before.pull_number:
        payload = {"ticket_id": before.id, "head": submission.head, "again": again if before.pull_number else []}
        await services.outbox.add(tx, f"review:t{before.id}", owners.ASK_FOR_REVIEW, payload, ticket_id=before.id)


async def _tell_neighbours(
    services: Services, tx: Transaction, ticket: Ticket, submission: Submission, pull: PullRequest
) -> None:
    notice = (
        f"The Worker of t{ticket.id}, who shares a thread with you, has pushed {submission.head[:10]} to {pull.url}: "
        f"{one_line(submission.title)}"
    )
    for other in await subscriptions.neighbours(tx, ticket.id):
        may_know = other.repo == ticket.repo or services.policy.reads(other.audience, ticket.audience)
        if may_know and other.stage not in ENDED:
            await inboxes.add_context(tx, other, notice=notice)
            if other.repo != ticket.repo:
                await tickets.count_closed_read(tx, other.id)
