"""The office told line by line, each thing once, as it happens."""

from collections.abc import Callable, Hashable

from rich.console import RenderableType
from rich.text import Text

from bot.demo import looks
from bot.demo.office import CHANNEL, CHANNEL_NAME, Office
from bot.demo.reviews import HUSHFIX, Deed, Patch
from engine.domain.work import RUNNABLE, Outcome, Stage, StoredTrigger
from integrations.standins.slack.workspace import Message

_MARGIN = 10
_FILE_LINES = 200


class Journal:
    def __init__(self, office: Office, write: Callable[[RenderableType], object]) -> None:
        self._office = office
        self._write = write
        self._told: dict[Hashable, object] = {}

    def heading(self, text: str) -> None:
        self._write(looks.plain(f"\n{text}", "bold"))

    def aside(self, head: str, body: Text) -> None:
        self._write(looks.hanging(looks.plain(f"  {head}", "dim"), body, _MARGIN))

    def update(self) -> None:
        """Causes come before their effects."""
        office = self._office
        for message in filter(office.is_from_person, office.messages):
            self._message(message)
            self._decision(message)
        for place, seen in enumerate(office.on_github):
            if isinstance(seen, Deed) and seen.author != HUSHFIX:
                self._on_github(place, seen)
                if trigger := self._new_decision(office.records.decisions.get(seen.key)):
                    self.aside("decision", looks.decision(trigger))
        self._tickets()
        for place, seen in enumerate(office.on_github):
            self._on_github(place, seen)
        for message in office.messages:
            self._message(message)
        for message in office.messages:
            if (shown := looks.reactions(message)) and self._is_news(("reactions", message), shown):
                self.aside("reaction", Text.assemble(shown, self._about(" on", message)))

    def _is_news(self, subject: Hashable, state: object = True) -> bool:
        is_news = self._told.get(subject) != state
        self._told[subject] = state
        return is_news

    def _about(self, preposition: str, message: Message) -> Text:
        start = message.text if len(message.text) <= 40 else message.text[:39] + "…"
        return looks.plain(f"{preposition} “{start}”", "dim")

    def _message(self, message: Message) -> None:
        if not self._is_news(message, message.text):
            return
        office = self._office
        parent = next((other for other in office.messages if other.ts == message.thread_ts), None)
        place = f"in #{CHANNEL_NAME}" if message.channel == CHANNEL else "in a direct message to you"
        lines = [self._about("in the thread of", parent) if parent else looks.plain(place, "dim"), looks.words(message)]
        for name, content in message.files.items():
            shown = content.splitlines()
            cut = [f"({len(shown) - _FILE_LINES} more lines)"] if len(shown) > _FILE_LINES else []
            lines += [looks.plain(f"File {name}:", "bold"), looks.plain("\n".join(shown[:_FILE_LINES] + cut))]
        if message.buttons:
            lines.append(looks.plain("Type " + " or ".join(f"/{label.lower()}" for label in message.buttons), "bold"))
        self._write(looks.hanging(looks.sender(office, message), Text("\n").join(filter(None, lines)), _MARGIN))

    def _decision(self, message: Message) -> None:
        if trigger := self._new_decision(self._office.decision(message)):
            is_latest = message is self._office.messages[-1]
            self.aside("decision", looks.decision(trigger) + ("" if is_latest else self._about(" for", message)))

    def _new_decision(self, trigger: StoredTrigger | None) -> StoredTrigger | None:
        if not trigger or trigger.outcome in (Outcome.IN_TRIAGE, Outcome.IN_ROUTING):
            return None
        return trigger if self._is_news(("decision", trigger.id), trigger.outcome) else None

    def _on_github(self, place: int, seen: Patch | Deed) -> None:
        if not self._is_news(("github", place)):
            return
        if isinstance(seen, Deed):
            self._write(looks.on_pull(seen, _MARGIN, f" · GitHub, pull request #{seen.pull_number}"))
            return
        if seen.is_update:
            self._write(looks.on_pull(seen, _MARGIN, f" · GitHub, pull request #{seen.pull.number}"))
        self._write(looks.pull_request(seen))

    def _tickets(self) -> None:
        records = self._office.records
        for ticket in records.tickets:
            head = f"t{ticket.id}"
            is_news = self._is_news(head, (ticket.stage, ticket.status))
            line = Text.assemble(looks.stage(ticket), looks.plain(f": {ticket.title}"))
            if is_news and ticket.stage in RUNNABLE:
                self.aside(head, line)
            for place, step in enumerate(records.steps):
                if step.ticket_id == ticket.id and self._is_news(("step", place)):
                    self.aside(head, looks.plain(step.text, "dim"))
            if is_news and ticket.stage not in RUNNABLE:
                # A merge leaves the status as it was.
                status = "" if ticket.stage is Stage.MERGED else ticket.status
                self.aside(head, line + looks.plain(f"\n{status}".rstrip()))
