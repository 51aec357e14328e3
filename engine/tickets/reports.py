"""A Ticket's words on their way to people: through the Router in chat, and by code on the Forge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.domain.agents import router_of
from engine.domain.audience import PUBLIC
from engine.domain.source import Event, Mark
from engine.domain.wording import MAX_WORDS, count_words, line_note
from engine.domain.work import ApprovalKind, Report, ReportKind, StoredTrigger, Ticket
from engine.services import Services
from engine.store import agents, debts, results, subscriptions, tickets, triggers
from engine.store.database import Reader, Transaction
from engine.tickets import approvals, mandates, speech, withheld

PUBLISHED = (ReportKind.PROVEN_FIX, ReportKind.PULL_REQUEST)
_FORGE_FILE_BYTES = 60_000
_MARK_OF = {ReportKind.QUESTION: Mark.ASKED, ReportKind.FAILURE: Mark.FAILED}


async def pass_on(services: Services, tx: Transaction, report: Report, is_cleared: bool = False) -> None:
    """For a Worker's own words. Those that are cleared have been checked together with a Submission."""
    ticket = await tickets.get(tx, report.ticket_id)
    await debts.update(tx, report.pays, closing=report.kind is not ReportKind.QUESTION)
    found = await places(tx, report)
    if not report.pays and await is_unheard_of(tx, ticket):
        found = [place for place in found if ticket.owns_pull_of(place)]
    on_forge = [place for place in found if not services.is_chat(place.key)]
    await _post(services, tx, ticket, report, report.text, on_forge, is_cleared)
    if in_chat := [place.id for place in found if place not in on_forge]:
        pays = [debt for debt in report.pays if debt in in_chat]
        report = replace(report, pays=pays, to=in_chat)
        await agents.put(tx, router_of(ticket.audience), report=report)
        await services.runtime.wake(tx, router_of(ticket.audience))


async def is_unheard_of(reader: Reader, ticket: Ticket) -> bool:
    """Silent work that has not had a green CI speaks only on its own pull request."""
    return (await withheld.news(reader, ticket.id)).is_first and await mandates.began_unasked(reader, ticket)


async def tell_in_chat(services: Services, tx: Transaction, report: Report, text: str) -> None:
    """For the Router's version of a report."""
    found = [place for place in await places(tx, report) if services.is_chat(place.key)]
    await _post(services, tx, await tickets.get(tx, report.ticket_id), report, text, found, is_cleared=False)


async def tell_of_failure(services: Services, tx: Transaction, failure: Report) -> None:
    """For code's own words. Where the reason would need an Approval, it goes to the Ticket's home instead."""
    ticket = await tickets.get(tx, failure.ticket_id)
    found = await places(tx, failure)
    guarded = [place for place in found if not services.is_chat(place.key) and await _reasons_to_ask(tx, ticket, place)]
    await _post(services, tx, ticket, failure, "I have not been able to do this.", guarded, is_cleared=True)
    told = [place for place in found if place not in guarded]
    home, origin = await mandates.at_home(tx, ticket)
    if guarded and services.is_chat(origin.key) and not home.is_silent:
        told.append(origin)
    await _post(services, tx, ticket, failure, failure.text, told, is_cleared=True)


async def _reasons_to_ask(reader: Reader, ticket: Ticket, place: StoredTrigger) -> list[str]:
    return await mandates.reasons_to_ask(reader, ticket, ticket.closed_reads, is_public=place.audience == PUBLIC)


async def places(reader: Reader, report: Report) -> list[StoredTrigger]:
    """A proven fix is news for everyone who raised the matter; anything else only for those who asked."""
    ids = [*report.pays, *report.to]
    if report.kind is ReportKind.PROVEN_FIX:
        for thread_id in await subscriptions.threads_of(reader, report.ticket_id, only_owned=True):
            ids += filter(None, [await tickets.taken_up(reader, report.ticket_id, thread_id)])
    found = await triggers.by_ids(reader, ids or [(await tickets.mandate(reader, report.ticket_id)).trigger_id])
    # A failure on a base branch has no Thread that could be written to.
    return [place for place in found.values() if place.details.pull or place.event is not Event.CHECK_FAILED]


async def _post(
    services: Services,
    tx: Transaction,
    ticket: Ticket,
    report: Report,
    text: str,
    found: Sequence[StoredTrigger],
    is_cleared: bool,
) -> None:
    for key in dict.fromkeys(place.reply_key for place in found):
        here = [place for place in found if place.reply_key == key]
        pays = sorted({place.id for place in here if place.id in report.pays})
        place = next((place for place in here if place.id in pays), here[-1])
        mark = _MARK_OF.get(report.kind, Mark.DONE)
        words: dict[str, Any] = {"text": text, "fact": report.fact, "pays": pays, "mark": mark}
        words |= {"files": report.files, "notes": report.notes}
        # News of a commit that has landed, and code's own words, go out whatever has become of the Mandate.
        words["needs_standing"] = not is_cleared and report.kind not in PUBLISHED
        if not services.is_chat(key):
            await _post_on_forge(services, tx, ticket, place, words, is_cleared)
            continue
        is_unasked = report.kind is ReportKind.PROVEN_FIX and not pays
        details = report.text if count_words(report.text) > MAX_WORDS else ""
        to = key if is_unasked else place
        await speech.say(services, tx, to, audience=ticket.audience, details=details, ticket_id=ticket.id, **words)


async def _post_on_forge(
    services: Services, tx: Transaction, ticket: Ticket, place: StoredTrigger, words: dict[str, Any], is_cleared: bool
) -> None:
    files = {file_id: await results.file(tx, file_id) for file_id in words["files"]}
    texts = {
        i: file for i, file in files.items() if b"\0" not in file.content and len(file.content) < _FORGE_FILE_BYTES
    }
    if left_out := [file.filename for file_id, file in files.items() if file_id not in texts]:
        words["text"] += f"\n\nNot attached, because only short text files can be here: {', '.join(left_out)}."
    words["files"] = list(texts)
    if ticket.owns_pull_of(place) and ticket.pull_url:
        fact = words["fact"]
        words["fact"] = "" if fact == nothing_published(ticket) else fact.replace(ticket.pull_url, "").strip()
    notes = [line_note(**note) for note in words["notes"]]
    if place.details.pull and place.details.pull == ticket.subject_pull and not place.details.reply_key:
        words["commit"] = ticket.base
    else:
        words |= {"text": "\n\n".join([words["text"], *notes]), "notes": []}
        notes = []
    if is_cleared or not (reasons := await _reasons_to_ask(tx, ticket, place)):
        await post_cleared(services, tx, ticket, place, words)
        return
    await debts.update(tx, words["pays"], closing=words["mark"] is not Mark.ASKED)
    attached = [f"{file.filename}:\n{file.content.decode(errors='replace')}" for file in texts.values()]
    question = approvals.Question(
        ApprovalKind.POST,
        f"May I post the reply in the file above at {place.url}? I ask because {' and '.join(reasons)}.",
        "\n\n".join([words["text"], *notes, words["fact"], *attached]).strip(),
        action={"place": place.id, "words": words},
    )
    await approvals.ask_requester(services, tx, ticket, question)


async def post_cleared(
    services: Services, tx: Transaction, ticket: Ticket, place: StoredTrigger, words: dict[str, Any]
) -> None:
    """The words have crossed into the place's Audience, and are held back only if that changes."""
    words = words | {"mark": Mark(words["mark"])}
    await speech.say(services, tx, place, audience=place.audience, ticket_id=ticket.id, **words)


def nothing_published(ticket: Ticket) -> str:
    if ticket.awaits_ci:
        return f"({ticket.pull_url} is open, but its CI has not passed.)"
    return f"(No change to {ticket.pull_url})" if ticket.pull_url else "(No pull request.)"
