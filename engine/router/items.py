"""The open items of one Router batch, and how the model sees them."""

from dataclasses import dataclass

from engine.agent.cards import Cards, quoted
from engine.domain.policy import Strength
from engine.domain.wording import one_line
from engine.domain.work import Report, ReportKind, StoredTrigger
from engine.services import Services
from engine.store import tickets, triggers
from engine.store.agents import Item
from engine.store.database import Reader
from engine.tickets import amendments

_CHARACTERS = 3000
_REPORTS = {
    ReportKind.PROVEN_FIX: "it has opened a pull request",
    ReportKind.PULL_REQUEST: "it has opened or updated its pull request",
    ReportKind.ANSWER: "an answer; it published nothing new",
    ReportKind.QUESTION: "a question that it needs answered to go on",
    ReportKind.FAILURE: "it could not do the work, and published nothing",
}


@dataclass(frozen=True)
class OpenItem:
    inbox: Item
    trigger: StoredTrigger
    """For a report, the Trigger that it answers."""
    report: Report | None

    @property
    def name(self) -> str:
        return f"r{self.inbox.id}" if self.report else f"m{self.trigger.id}"

    @property
    def size(self) -> int:
        """Of its words as the model is shown them, in bytes."""
        words = self.report.text if self.report else self.trigger.text + self.trigger.evidence
        return len(words[:_CHARACTERS].encode())

    @property
    def is_request(self) -> bool:
        return not self.report and self.trigger.strength is Strength.EXPLICIT

    @property
    def is_chatter(self) -> bool:
        return not self.report and not self.is_request


async def load(reader: Reader, inbox: list[Item]) -> list[OpenItem]:
    origins = {}
    for item in inbox:
        report = item.as_report()
        origins[item.id] = (
            next(iter(report.pays + report.to), 0) or (await tickets.mandate(reader, report.ticket_id)).trigger_id
            if report
            else item.trigger_id or 0
        )
    found = await triggers.by_ids(reader, set(origins.values()))
    return [OpenItem(item, found[origins[item.id]], item.as_report()) for item in inbox]


async def describe(reader: Reader, cards: Cards, items: list[OpenItem]) -> list[str]:
    parts = []
    shown = {item.trigger.id for item in items if not item.report}
    for item in items:
        if item.report:
            cards.note(f"m{item.trigger.id}", item.trigger.audience)
            cards.note(f"w{item.report.ticket_id}", item.trigger.audience)
            asked = "remarked, without asking you" if item.trigger.rule and not item.trigger.is_request else "wrote"
            parts.append(
                f"REPORT [{item.name}] from t{item.report.ticket_id}: {_REPORTS[item.report.kind]}.\n"
                f"{quoted(item.report.text[:_CHARACTERS])}\n"
                f"  Your reply goes to the thread where someone {asked} (m{item.trigger.id}):\n"
                + "\n".join(f"    {line}" for line in quoted(item.trigger.text[:300]).splitlines())
            )
        else:
            card = await cards.message(reader, item.trigger, _CHARACTERS, shown)
            remarks = "".join(f"\n  {remark}" for remark in _remarks(cards.services, item) if remark)
            parts.append(f"{'REQUEST' if item.is_request else 'CHATTER'} {card}{remarks}")
    return parts


def _remarks(services: Services, item: OpenItem) -> list[str]:
    trigger, remarks = item.trigger, [item.inbox.notice]
    if (repos := services.policy.channel(trigger.channel).repos) is not None and services.is_chat(trigger.key):
        remarks.append(f"Work from this channel can go only to: {', '.join(repos) or 'no repository'}.")
    if amendments.may_ask(services, trigger):
        named = "".join(f"; {one_line(name, 40)} is {found}" for name, found in trigger.details.mentions)
        remarks.append(f"From an admin ({trigger.sender_id}). This channel is {trigger.channel}{named}.")
    return remarks
