"""The ways in which a Worker's turn on a Ticket ends, and what each stores."""

from typing import Literal

from pydantic import BaseModel, Field

from engine.domain.wording import drop_unknown_pull_links, pull_links
from engine.domain.work import Mandate, Report, ReportKind, Stage, Ticket
from engine.services import Services
from engine.store import results, triggers
from engine.store.database import Transaction
from engine.tickets import life, publishing, stages
from engine.worker.submitting import Ready


class Statement(BaseModel):
    """End your turn without a pull request."""

    outcome: Literal["answer", "question", "gave_up"] = Field(
        description="answer: what was asked for. question: only a person can tell you. gave_up: you cannot do it"
    )
    text: str = Field(
        min_length=1,
        max_length=50_000,
        description="For the chat, the conclusion first. Beyond 90 words it is attached as a file",
    )


_OUTCOMES = {
    "answer": (Stage.COMPLETED, ReportKind.ANSWER),
    "question": (Stage.NEEDS_ANSWER, ReportKind.QUESTION),
    "gave_up": (Stage.BLOCKED, ReportKind.FAILURE),
}

Ending = Ready | Statement | str
"""A change to publish, the Worker's report, or code's own reason for ending the work."""


async def store(services: Services, tx: Transaction, ticket: Ticket, mandate: Mandate, ending: Ending) -> None:
    debts = await triggers.open_debts(tx, ticket.id)
    match ending:
        case Ready():
            submission_id = await results.add_submission(
                tx,
                ticket_id=ticket.id,
                head=ending.head,
                title=ending.title,
                body=ending.body,
                summary=ending.summary,
                proven_tests=ending.proven_tests,
                changes_ci=ending.changes_ci,
                answers=debts,
            )
            await stages.move(tx, ticket.id, Stage.WAITING, submission_id=submission_id, status="Being published.")
            await publishing.enqueue(services, tx, mandate, submission_id)
        case Statement():
            known = {ticket.pull_url or "", *pull_links(mandate.words)}
            text = drop_unknown_pull_links(services.redact(ending.text), known)
            if mandate.is_silent:
                await stages.move(tx, ticket.id, Stage.DROPPED, status=text)
                return
            stage, kind = _OUTCOMES[ending.outcome]
            in_review = ticket.pull_url and stage is Stage.COMPLETED
            await stages.move(tx, ticket.id, Stage.NEEDS_REVIEW if in_review else stage, status=text)
            fact = "" if kind is ReportKind.QUESTION else life.nothing_published(ticket)
            await life.report(services, tx, Report(ticket.id, kind, text, fact, debts))
        case str():
            await life.fail(services, tx, ticket.id, ending)
