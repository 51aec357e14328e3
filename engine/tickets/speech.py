"""Everything that Hushfix says in chat goes through here, into the outbox."""

import time
from collections.abc import Sequence

import structlog

from engine.domain.source import Mark
from engine.domain.wording import MAX_WORDS, count_words, one_line, shorten
from engine.domain.work import Report, ReportKind, StoredTrigger
from engine.services import Services
from engine.store import notices, tickets, triggers
from engine.store.database import Transaction
from engine.store.effects import Effect

log = structlog.get_logger()

POST, ATTACH, REVISE, MARK = "post", "attach", "revise", "mark"

_MARK_OF = {
    ReportKind.PROVEN_FIX: Mark.DONE,
    ReportKind.PULL_REQUEST: Mark.DONE,
    ReportKind.ANSWER: Mark.DONE,
    ReportKind.QUESTION: Mark.ASKED,
    ReportKind.FAILURE: Mark.FAILED,
}


def words_left_beside(fact: str) -> int:
    return MAX_WORDS - count_words(fact)


async def say(
    services: Services,
    tx: Transaction,
    thread_key: str,
    text: str,
    *,
    fact: str = "",
    details: str = "",
    pays: Sequence[int] = (),
    mark: Mark = Mark.DONE,
    once: str | None = None,
) -> None:
    """Post `text` and then `fact`, within the limit. What does not fit, or `details`, follows as a file."""
    text = services.redact(text).strip()
    short = shorten(text, words_left_beside(fact))
    payload = {"text": f"{short}\n\n{fact}".strip(), "pays": list(pays), "mark": mark}
    if mark is not Mark.ASKED:
        await triggers.update_debts(tx, pays, closing=True)
    is_new = await services.outbox.add(tx, thread_key, POST, payload, once=once)
    whole = [part for part in (text if short != text else "", services.redact(details).strip()) if part]
    if is_new and whole:
        attachment = {"filename": "details.md", "text": "\n\n".join(dict.fromkeys(whole))}
        await services.outbox.add(tx, thread_key, ATTACH, attachment)


async def show_mark(
    services: Services, tx: Transaction, trigger_key: str, mark: Mark, replacing: Sequence[Mark] = ()
) -> None:
    await services.outbox.add(tx, trigger_key, MARK, {"mark": mark, "replacing": list(replacing)})


async def tell_result(services: Services, tx: Transaction, report: Report, text: str) -> None:
    """A proven fix is news for everyone who raised the matter; anything else only for those who asked."""
    askers = list((await triggers.by_ids(tx, report.pays)).values())
    if report.kind is ReportKind.PROVEN_FIX:
        thread_keys = await tickets.owned_threads(tx, report.ticket_id)
    else:
        origin = await triggers.by_ids(tx, [(await tickets.mandate(tx, report.ticket_id)).trigger_id])
        thread_keys = [trigger.thread_key for trigger in askers or origin.values()]
    details = report.text if count_words(report.text) > MAX_WORDS else ""
    for key in dict.fromkeys(thread_keys):
        pays = [asker.id for asker in askers if asker.thread_key == key]
        await say(services, tx, key, text, fact=report.fact, details=details, pays=pays, mark=_MARK_OF[report.kind])


async def tell_admins(services: Services, tx: Transaction, once: str, text: str, details: str = "") -> None:
    """Admins may not be able to read every Audience, so `text` quotes nobody."""
    log.warning(f"{text}\n{details}".strip())
    if await notices.add(tx, once, services.redact(text)):
        for admin in services.policy.admins:
            await say(services, tx, services.direct_thread(admin), text, details=details)


async def tell_of_broken_environment(services: Services, tx: Transaction, summary: str, output: str) -> None:
    text = f"{summary} No fix there can be proven until its `setup` and `test` in hushfix.toml work."
    await tell_admins(services, tx, f"environment:{summary}:{today()}", text, output)


async def tell_of_outage(
    services: Services, tx: Transaction, error: Exception, failures: int, waiting: Sequence[StoredTrigger]
) -> None:
    """Says once to each person who waits, and once a day to the admins, why nothing is happening."""
    reason = one_line(str(error), 300)
    if failures < 2:
        log.warning("Trying again shortly", error=reason)
        return
    kind = reason.partition(":")[0]
    text = f"Work is on hold. {reason} Nothing is lost: I keep trying, and go on when it works again."
    await tell_admins(services, tx, f"outage:{kind}:{today()}", text)
    for trigger in waiting:
        text = f"{kind.rstrip('.')}. I have kept your request, and will take it up as soon as I can."
        await say(services, tx, trigger.thread_key, text, once=f"delayed:{trigger.thread_key}:{kind}:{today()}")


async def tell_of_trouble(services: Services, tx: Transaction, effect: Effect, reason: str) -> None:
    text = f"I could not carry out a `{effect.kind}`: {one_line(reason, 300)} `hushfix status` lists what is stuck."
    # Once a day for each kind and cause, which also ends the loop if this very notice cannot be sent.
    await tell_admins(services, tx, f"trouble:{effect.kind}:{one_line(reason, 60)}:{today()}", text)


def today() -> int:
    return int(time.time() // 86400)
