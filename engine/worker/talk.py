"""A Worker's dealings with the Threads that it hears: answering, handing back, halting, following, remembering."""

from typing import Literal

from pydantic import BaseModel, Field

from engine.agent.cards import parse_id
from engine.domain.errors import Refused
from engine.domain.wording import claims_pull_request, drop_unknown_pull_links, one_line, pull_links
from engine.domain.work import WITH_A_WORKER, Outcome, Report, ReportKind, StoredTrigger, Ticket
from engine.memory import facts
from engine.runtime import Run
from engine.services import Services
from engine.store import debts, results, subscriptions, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import control, inboxes, reports
from engine.worker.attachments import Attachments

_MAX_THREADS = 20


class Answer(BaseModel):
    """Answer one new message now, where it was written, and go on working. Not for your result, and not to say
    that you have begun."""

    message: str = Field(description="Such as m12")
    text: str = Field(min_length=1, max_length=20_000)
    files: list[str] = Field(default=[], max_length=5, description="Paths of files to attach")


class HandBack(BaseModel):
    """Give back a new message that is not about your ticket, or asks for something outside it. Someone else then
    deals with it."""

    message: str
    reason: str = Field(min_length=1, max_length=300)


class Follow(BaseModel):
    """Hear another thread from now on, for context only."""

    id: str = Field(description="The thread (th3), or a message in it (m12)")
    action: Literal["follow", "unfollow"] = "follow"


class Halt(BaseModel):
    """Do what a new message asks of you. The people concerned are told."""

    message: str
    action: Literal["stop", "hold", "quiet"] = Field(
        description="stop: end the ticket. hold: push nothing until released, as when a person takes the branch over. "
        "quiet: neither speak nor wake in that thread until the next mention"
    )


class Remember(BaseModel):
    """Keep what a person has told you about how work in this repository is always done, such as a reviewer's
    convention. Later Workers get it at their start. Not for what concerns only this ticket."""

    message: str
    words: str = Field(max_length=2000, description="Their own sentences, copied exactly")


async def cited(services: Services, reader: Reader, ticket: Ticket, name: str) -> StoredTrigger:
    """A listed person's message in a Thread that the Ticket owns. A Worker can act on no other."""
    kind, number = parse_id(name)
    message = await triggers.visible(reader, services.policy.viewer(ticket.audience), number) if kind == "m" else None
    subscribers = await subscriptions.of_thread(reader, message.thread_key) if message else []
    if not message or not any(found.owning and found.ticket.id == ticket.id for found in subscribers):
        raise Refused(f"{one_line(name, 20)} is no message in one of your own threads.")
    if not message.is_by_listed_person or message.outcome not in WITH_A_WORKER:
        raise Refused(f"m{message.id} was not given to you.")
    return message


def checked(services: Services, ticket: Ticket, text: str, words: str) -> str:
    """A Worker's text without secrets, and without a pull request that is not there."""
    if not ticket.pull_url and not ticket.subject_pull and claims_pull_request(text):
        raise Refused("there is no pull request: only a successful submit opens one. Submit, or say what is true.")
    return without_false_links(services, ticket, text, words)


def without_false_links(services: Services, ticket: Ticket, text: str, words: str) -> str:
    known = {ticket.pull_url or "", *pull_links(words)}
    known |= {link for link in pull_links(text) if link.endswith(f"/{ticket.repo}/pull/{ticket.subject_pull}")}
    return drop_unknown_pull_links(services.redact(text), known)


class Talk:
    def __init__(self, services: Services, run: Run, attachments: Attachments) -> None:
        self._services = services
        self._run = run
        self._attachments = attachments
        self._ticket_id = int(run.subject)
        self.answered: set[int] = set()

    async def answer(self, arguments: Answer) -> str:
        services, files = self._services, await self._attachments.take(arguments.files)
        async with self._run.write() as tx:
            ticket, mandate = await tickets.get(tx, self._ticket_id), await tickets.mandate(tx, self._ticket_id)
            message = await cited(services, tx, ticket, arguments.message)
            if mandate.is_silent and not ticket.pull_number:
                raise Refused("nobody asked for this work, so you may not speak.")
            if message.id == mandate.trigger_id and message.outcome is not Outcome.DELIVERED:
                raise Refused("that is your task itself. End it with submit or report.")
            debt = await debts.get(tx, message.id)
            if not debt and not ticket.owns_pull_of(message) and await reports.is_unheard_of(tx, ticket):
                raise Refused("nobody asked for this work and its CI has not passed, so you may not speak there.")
            if message.id in self.answered or (debt and debt.closing):
                raise Refused(f"m{message.id} has had its answer.")
            text = checked(services, ticket, arguments.text, f"{mandate.words} {message.text}")
            file_ids = [await results.add_file(tx, file) for file in files]
            pays = [message.id] if debt else []
            await debts.update(tx, pays, ticket_id=ticket.id)
            await reports.pass_on(
                services, tx, Report(ticket.id, ReportKind.ANSWER, text, "", pays, [message.id], file_ids)
            )
        self.answered.add(message.id)
        return "Sent. If nothing else is open, end with report nothing."

    async def hand_back(self, arguments: HandBack) -> str:
        services = self._services
        async with self._run.write() as tx:
            ticket = await tickets.get(tx, self._ticket_id)
            message = await cited(services, tx, ticket, arguments.message)
            debt = await debts.get(tx, message.id)
            if message.outcome is not Outcome.DELIVERED or (debt and not message.is_request):
                raise Refused(f"m{message.id} is meant for this ticket. If you cannot do it, say so in your answer.")
            if message.ticket_id != ticket.id or (debt and debt.closing):
                return "Left. It is another Worker's, or has been answered."
            # The Router that gets it may read less than this Worker has.
            reason = (
                one_line(services.redact(arguments.reason))
                if services.policy.reads(message.audience, ticket.audience)
                else ""
            )
            await inboxes.back_to_gate(services, tx, message, f"The Worker in its thread handed it back. {reason}")
        if message.is_request:
            return "Handed back."
        return "Handed back. It did not mention Hushfix, so it counts as chatter, which gets no reply."

    async def halt(self, arguments: Halt) -> str:
        services = self._services
        async with self._run.write() as tx:
            ticket = await tickets.get(tx, self._ticket_id)
            message = await cited(services, tx, ticket, arguments.message)
            if message.outcome is not Outcome.DELIVERED:
                raise Refused("name the new message that asks for it.")
            if arguments.action == "quiet":
                await control.mute(services, tx, message)
                return "You are quiet there now. A result that is owed goes by direct message."
            if not ticket.pull_number and (await tickets.mandate(tx, ticket.id)).is_silent:
                raise Refused("nobody knows of this work. Report gave_up instead.")
            await control.ACTIONS[arguments.action](services, tx, [ticket], message)
        return "Done."

    async def remember(self, arguments: Remember) -> str:
        async with self._run.write() as tx:
            ticket = await tickets.get(tx, self._ticket_id)
            message = await cited(self._services, tx, ticket, arguments.message)
            memory = await facts.keep(self._services, tx, message, arguments.words, ticket.repo)
        return f"Kept as f{memory.id}."

    async def follow(self, arguments: Follow) -> str:
        async with self._run.write() as tx:
            ticket = await tickets.get(tx, self._ticket_id)
            thread_id = await self._thread(tx, ticket, arguments.id)
            if thread_id in await subscriptions.threads_of(tx, ticket.id, only_owned=True):
                raise Refused("that is one of your own threads, which you always hear.")
            if arguments.action == "unfollow":
                await subscriptions.remove(tx, ticket.id, thread_id)
                return f"You no longer follow th{thread_id}."
            if len(await subscriptions.threads_of(tx, ticket.id)) >= _MAX_THREADS:
                raise Refused(f"you hear {_MAX_THREADS} threads already. Unfollow one.")
            await subscriptions.add(tx, ticket.id, thread_id, owning=False)
            return f"You will see what is said in th{thread_id} from now on. You cannot speak there."

    async def _thread(self, tx: Transaction, ticket: Ticket, name: str) -> int:
        kind, number = parse_id(name)
        viewer = self._services.policy.viewer(ticket.audience)
        if kind == "m" and (message := await triggers.visible(tx, viewer, number)):
            return message.thread_id
        if kind == "th" and await triggers.in_thread(tx, viewer, number, limit=1):
            return number
        raise Refused(f"there is no thread {one_line(name, 20)} that you may read.")
