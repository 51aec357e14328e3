"""The ways in which a Worker's turn on a Ticket ends, and what each stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from engine.domain.agents import worker_of
from engine.domain.errors import Refused
from engine.domain.source import Attachment, Mark
from engine.domain.wording import shorten
from engine.domain.work import ApprovalKind, Mandate, Report, ReportKind, Stage, Ticket
from engine.services import Services
from engine.store import agents, debts, results, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import approvals, inboxes, leaves, life, mandates, publishing, reports, speech, stages, withheld
from engine.worker.submitting import Ready

_PLAN_WORDS = 90


class LineComment(BaseModel):
    path: str = Field(max_length=500)
    line: int = Field(ge=1)
    text: str = Field(min_length=1, max_length=4000)


class Statement(BaseModel):
    """End your turn without a new commit."""

    outcome: Literal["answer", "question", "plan", "gave_up", "nothing"] = Field(
        description="answer: what was asked for. question: only a person can tell you. plan: a person approves your "
        "plan before you go on. gave_up: you cannot do it. nothing: the news needs nothing more from you"
    )
    text: str = Field(
        default="", max_length=50_000, description="The conclusion first. In chat, more than 90 words become a file"
    )
    files: list[str] = Field(default=[], max_length=5, description="Paths of files to attach, such as a screenshot")
    comments: list[LineComment] = Field(
        default=[], max_length=30, description="In a review: remarks on changed lines, posted on the pull request"
    )


@dataclass(frozen=True)
class Told:
    """A Statement that has been checked, with its files."""

    statement: Statement
    files: Sequence[Attachment] = ()


_OUTCOMES = {
    "answer": (Stage.COMPLETED, ReportKind.ANSWER),
    "question": (Stage.NEEDS_ANSWER, ReportKind.QUESTION),
    "gave_up": (Stage.BLOCKED, ReportKind.FAILURE),
}

Ending = Ready | Told | str
"""A change to publish, the Worker's report, or code's own reason for ending the work."""


async def _uncovered_debts(reader: Reader, ticket: Ticket) -> list[int]:
    """Those that no waiting Submission, withheld news or open question is about."""
    owed = await debts.open_for(reader, ticket.id, only_unpaid=ticket.has_asked)
    covered = (await results.submission(reader, ticket.submission_id)).answers if ticket.submission_id else []
    covered += await withheld.debts_of(reader, ticket)
    for approval in await results.open_approvals(reader, ticket.id):
        covered += approval.action.get("for", ())
    return [debt for debt in owed if debt not in covered]


async def resting_stage(reader: Reader, ticket: Ticket) -> Stage:
    """Where a Ticket goes back to if what woke it needs nothing. Raises `Refused` if it has work left."""
    if owed := await _uncovered_debts(reader, ticket):
        raise Refused(f"someone waits for your result: {', '.join(f'm{debt}' for debt in owed)}.")
    if ticket.submission_id or await leaves.awaited(reader, ticket.id):
        return Stage.WAITING
    if ticket.has_asked:
        return Stage.NEEDS_ANSWER
    if ticket.has_open_pull:
        return _with_open_pull(ticket)
    raise Refused("your task is not done. End it with submit, or report another outcome.")


def _with_open_pull(ticket: Ticket) -> Stage:
    return Stage.WAITING if ticket.awaits_ci else Stage.NEEDS_REVIEW


async def unanswered_line_comments(reader: Reader, ticket: Ticket) -> list[int]:
    """Of those that the Worker has read."""
    unread = {item.trigger_id for item in await agents.items(reader, worker_of(ticket.id))}
    owed = await triggers.by_ids(reader, set(await _uncovered_debts(reader, ticket)) - unread)
    return [trigger.id for trigger in owed.values() if trigger.details.pull and trigger.details.reply_key]


async def store(services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate, ending: Ending) -> None:
    match ending:
        case Ready():
            await _submit(services, tx, ticket, mandate, ending)
        case Told(Statement(outcome="nothing")):
            await _rest(services, tx, ticket, mandate)
        case Told(Statement(outcome="answer")) if await awaits_something(tx, ticket):
            # An answer on the side must not cost the change or the plan that is waiting.
            if ticket.pull_number or not mandate.is_silent:
                await _pass_on(services, tx, ticket, ending, ReportKind.ANSWER, "", await _uncovered_debts(tx, ticket))
            await _rest(services, tx, ticket, mandate)
        case Told():
            await approvals.withdraw(services, tx, ticket.id)
            await inboxes.hold_back(services, tx, ticket.id)
            await _tell(services, tx, ticket, mandate, ending)
        case str():
            await life.fail(services, tx, ticket.id, ending)
    await withheld.watch_ci(services, tx, ticket)


async def awaits_something(reader: Reader, ticket: Ticket) -> bool:
    awaited = await results.open_approvals(reader, ticket.id)
    return ticket.submission_id is not None or any(approval.kind is ApprovalKind.PLAN for approval in awaited)


async def _rest(services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate) -> None:
    await stages.move(services, tx, ticket.id, await resting_stage(tx, ticket))
    if ticket.submission_id:
        await publishing.enqueue(services, tx, mandate, ticket.submission_id)
    elif ticket.has_asked:
        await speech.mark_requests(services, tx, ticket.id, Mark.ASKED)


async def _submit(services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate, ready: Ready) -> None:
    await approvals.withdraw(services, tx, ticket.id)
    submission_id = await results.add_submission(
        tx,
        ticket_id=ticket.id,
        head=ready.head,
        title=ready.title,
        body=ready.body,
        summary=ready.summary,
        proven_tests=ready.proven_tests,
        changes_ci=ready.changes_ci,
        needs_ci=ready.needs_ci,
        answers=await debts.open_for(tx, ticket.id),
        replies=ready.replies,
        closed_reads=ticket.closed_reads,
    )
    values = {"submission_id": submission_id, "status": "Being published.", "has_asked": False}
    await stages.move(services, tx, ticket.id, Stage.WAITING, **values)
    await publishing.enqueue(services, tx, mandate, submission_id)


async def _tell(services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate, told: Told) -> None:
    outcome, text = told.statement.outcome, told.statement.text
    answered_later = await withheld.debts_of(tx, ticket)
    owed = [debt for debt in await debts.open_for(tx, ticket.id) if debt not in answered_later]
    if outcome == "plan":
        await _ask_about_plan(services, tx, ticket, mandate, text, owed)
        return
    stage, kind = _OUTCOMES[outcome]
    if ticket.has_open_pull and stage is not Stage.NEEDS_ANSWER:
        # Its status goes on saying what the pull request does.
        await stages.move(services, tx, ticket.id, _with_open_pull(ticket), has_asked=False)
    else:
        stage = Stage.DROPPED if mandate.is_silent else stage
        await stages.move(services, tx, ticket.id, stage, status=text, has_asked=stage is Stage.NEEDS_ANSWER)
    if mandate.is_silent and not (ticket.has_open_pull and outcome == "answer"):
        return
    is_aside = bool(ticket.subject_pull or ticket.awaits_ci) and kind is ReportKind.ANSWER
    fact = "" if kind is ReportKind.QUESTION or is_aside else reports.nothing_published(ticket)
    await _pass_on(services, tx, ticket, told, kind, fact, owed)


async def _ask_about_plan(
    services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate, plan: str, owed: list[int]
) -> None:
    status = "Waits for approval of its plan" + ("." if ticket.owner else f": {plan}")
    await stages.move(services, tx, ticket.id, Stage.NEEDS_ANSWER, status=status, has_asked=True)
    start = (
        "My plan is in the file above."
        if await mandates.is_overheard_in_private(tx, ticket)
        else shorten(plan, _PLAN_WORDS)
    )
    question = approvals.Question(
        ApprovalKind.PLAN,
        f"{start}\n\nMay I go on with this plan?",
        "" if start == plan else plan,
        {"mandate": mandate.id, "for": owed},
        pays=owed,
    )
    await approvals.ask_requester(services, tx, ticket, question)


async def _pass_on(
    services: Services, tx: Transaction, ticket: Ticket, told: Told, kind: ReportKind, fact: str, owed: list[int]
) -> None:
    files = [await results.add_file(tx, file) for file in told.files]
    notes = [comment.model_dump() for comment in told.statement.comments]
    to = [] if owed else life.heard(ticket)
    asked = (await triggers.by_ids(tx, owed + to)).values()
    if notes and ticket.subject_pull and all(services.is_chat(trigger.key) for trigger in asked):
        fact += await _comment_on_subject(services, tx, ticket, ticket.subject_pull, notes)
    await reports.pass_on(services, tx, Report(ticket.id, kind, told.statement.text, fact, owed, to, files, notes))


async def _comment_on_subject(
    services: Services, tx: Transaction, ticket: Ticket, number: int, notes: list[dict[str, Any]]
) -> str:
    """Only the comments on lines go there. The rest was written for whoever asked in chat."""
    if not (opening := await triggers.opening_of_pull(tx, ticket.repo, number)):
        return ""
    review = Report(ticket.id, ReportKind.ANSWER, "I was asked in chat to review this.", "", [], [opening], notes=notes)
    await reports.pass_on(services, tx, review)
    return f" The comments on lines are for {(await triggers.get(tx, opening)).url}"
