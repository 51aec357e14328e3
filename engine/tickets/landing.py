"""What follows once a Submission is on the Forge, also for a Ticket that was stopped meanwhile."""

from engine.domain.forge import PullRequest
from engine.domain.source import Event, SenderKind, Thread
from engine.domain.wording import counted, one_line
from engine.domain.work import ENDED, Report, ReportKind, Stage, Submission, Ticket
from engine.services import Services
from engine.store import debts, results, subscriptions, threads, tickets, triggers
from engine.store.database import Transaction
from engine.tickets import inboxes, life, owners, reports, stages, withheld
from engine.tickets.withheld import News

_AWAITS_CI = (
    "Your commit is in {url}. Whoever asked for it is told once CI is green, and not by you. "
    "You will hear if a check fails."
)


async def announce(services: Services, submission: Submission, pull: PullRequest, tx: Transaction) -> None:
    before = await tickets.get(tx, submission.ticket_id)
    awaits_ci = submission.needs_ci and before.stage not in ENDED
    values = {"pull_number": pull.number, "pull_url": pull.url, "awaits_ci": submission.id if awaits_ci else None}
    await tickets.update(tx, before.id, **values)
    if before.submission_id == submission.id:
        status = f"Waits for CI. {submission.summary}" if awaits_ci else submission.summary
        await tickets.update(tx, before.id, submission_id=None, tip=submission.head, status=status)
        if before.stage is Stage.WAITING and not awaits_ci:
            await stages.move(services, tx, before.id, Stage.NEEDS_REVIEW)
    thread = Thread(pull.thread_key, before.repo, f"{before.repo}#{pull.number}", before.audience)
    await subscriptions.add(tx, before.id, await threads.ensure(tx, thread, has_history=True))

    # A request that came after the Submission is not answered by it.
    owed = [debt for debt in await debts.open_for(tx, before.id) if debt in submission.answers]
    news, ticket = await _news(tx, before, submission, owed), await tickets.get(tx, before.id)
    if before.stage not in ENDED:
        for trigger_id, text in submission.replies.items():
            replied = [int(trigger_id)]
            pays = [debt for debt in owed if debt in replied]
            reply = Report(before.id, ReportKind.PULL_REQUEST, text, f"(In {submission.head})", pays, replied)
            await reports.pass_on(services, tx, reply, is_cleared=True)
    pays = [debt for debt in owed if str(debt) not in submission.replies]
    if awaits_ci:
        await withheld.keep(tx, ticket.id, news)
        await withheld.watch_ci(services, tx, ticket)
        await inboxes.add_context(tx, ticket, notice=_AWAITS_CI.format(url=pull.url))
    elif not submission.needs_ci:
        await tell(services, tx, ticket, submission, news, pays)
    elif (await tickets.mandate(tx, ticket.id)).is_silent:
        await withheld.keep(tx, ticket.id, news)
    else:
        await tell(services, tx, ticket, submission, news, pays, "I have not waited for CI")
    await _tell_neighbours(services, tx, before, submission, pull)


async def _news(tx: Transaction, before: Ticket, submission: Submission, owed: list[int]) -> News:
    """Together with what is still withheld of earlier commits."""
    earlier = await withheld.news(tx, before.id)
    to = [
        heard.id
        for heard in (await triggers.by_ids(tx, life.heard(before))).values()
        if heard.sender_kind is SenderKind.MEMBER
        and str(heard.id) not in submission.replies
        # An open request gets an answer of its own.
        and (not (debt := await debts.get(tx, heard.id)) or debt.closing)
    ]
    answered = await triggers.by_ids(tx, [*owed, *map(int, submission.replies)])
    reviewers = {trigger.sender_id for trigger in answered.values() if trigger.event is Event.REVIEW}
    is_a_repair = before.awaits_ci and not to and owed == await withheld.debts_of(tx, before)
    return News(
        is_first=earlier.is_first or not before.pull_number,
        summary_of=earlier.summary_of if is_a_repair else submission.id,
        to=sorted({*earlier.to, *to}),
        reviewers=sorted({*earlier.reviewers, *reviewers}),
    )


async def tell(
    services: Services,
    tx: Transaction,
    ticket: Ticket,
    submission: Submission,
    news: News,
    pays: list[int],
    about_ci: str = "",
) -> None:
    """A repair of CI or of a conflict is no news: the commit and the description say it all."""
    await withheld.keep(tx, ticket.id, News())
    if ticket.stage not in ENDED and (news.is_first or news.reviewers):
        payload = {"ticket_id": ticket.id, "head": submission.head, "again": [] if news.is_first else news.reviewers}
        await services.outbox.add(tx, f"review:t{ticket.id}", owners.ASK_FOR_REVIEW, payload, ticket_id=ticket.id)
    if not (pays or news.to or news.is_first):
        return
    proven = len(submission.proven_tests)
    evidence = f"{counted(proven, 'test')} failed before and now pass{'es' * (proven == 1)}"
    evidence += f"; {about_ci}" if about_ci else ""
    fact = f"{ticket.pull_url} ({evidence if proven else 'a draft: no test proves it'})"
    kind = ReportKind.PROVEN_FIX if proven and news.is_first else ReportKind.PULL_REQUEST
    summary = (await results.submission(tx, news.summary_of)).summary
    await reports.pass_on(services, tx, Report(ticket.id, kind, summary, fact, pays, news.to), is_cleared=True)


async def _tell_neighbours(
    services: Services, tx: Transaction, ticket: Ticket, submission: Submission, pull: PullRequest
) -> None:
    notice = (
        f"The Worker of t{ticket.id}, who shares a thread with you, has pushed {submission.head[:10]} to {pull.url}: "
        f"{one_line(submission.title)}"
    )
    for other in await subscriptions.neighbours(tx, ticket.id):
        may_know = other.repo == ticket.repo or services.policy.reads(other.audience, ticket.audience)
        if may_know and other.stage not in ENDED and not other.owner:
            await inboxes.add_context(tx, other, notice=notice)
            if other.repo != ticket.repo:
                await tickets.count_closed_read(tx, other.id)
