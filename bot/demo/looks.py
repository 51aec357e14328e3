"""How messages, Decisions, Tickets and pull requests look in a terminal."""

import re

from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.panel import Panel
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from bot.demo.office import Office, Patch
from engine.domain.policy import Strength
from engine.domain.work import Outcome, Stage, StoredTrigger, Ticket
from integrations.standins.slack.workspace import Message

_EMOJI = {"eyes": "👀", "hammer_and_wrench": "🔨", "white_check_mark": "✅", "question": "❓", "x": "❌"}
_PEOPLE = {"support": "bold cyan", "backend": "bold yellow", "you": "bold cyan"}
_STAGES = {Stage.NEEDS_REVIEW: "green", Stage.COMPLETED: "green", Stage.BLOCKED: "red", Stage.DROPPED: "blue"}
_LOG_LINE = re.compile(r"\S+ \[(\w+) *\] (.*)")


def printable(text: str) -> str:
    """Without the control characters through which a text could command the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else " " * c.isspace() for c in text)


def plain(text: str, style: str = "") -> Text:
    """A `Text` is never read as markup."""
    return Text(printable(text), style)


def hanging(head: Text, body: RenderableType, width: int | None = None) -> Table:
    row = Table.grid(padding=(0, 1, 0, 0), pad_edge=False)
    row.add_column(no_wrap=True, width=width)
    row.add_column(overflow="fold")
    row.add_row(head, body)
    return row


def sender(office: Office, message: Message) -> Text:
    name = office.name_of(message.sender)
    return plain(name, _PEOPLE.get(name, "bold magenta"))


def words(message: Message) -> Text:
    text = plain(re.sub(r"\n+", "\n", message.text.strip()))
    text.highlight_regex(r"@\w+", "magenta")
    text.highlight_regex(r"https?://\S+", "underline blue")
    return text


def reactions(message: Message) -> Text:
    return plain(" ".join(_EMOJI.get(name, f":{name}:") for name in sorted(message.reactions)))


def decision(trigger: StoredTrigger) -> Text:
    """Why a message got what it got, silence included."""
    is_chatter = trigger.strength is Strength.INFERRED
    origin = f"triage: matches {trigger.rule}" if trigger.rule else "triage" if is_chatter else "a mention"
    match trigger.outcome:
        case Outcome.IN_TRIAGE:
            return plain("triage is reading it")
        case Outcome.IN_ROUTING:
            return plain(f"{origin}; with the Router")
        case Outcome.ACCEPTED | Outcome.ATTACHED:
            how = "in silence" if is_chatter else "on request"
            return plain(f"{origin}; {trigger.outcome} {how}, t{trigger.ticket_id}")
        case Outcome.IGNORED if is_chatter and not trigger.rule:
            return plain(f"triage: {trigger.reason}, so Hushfix says nothing")
        case Outcome.DELIVERED | Outcome.CONTEXT:
            return plain(f"{trigger.outcome}: {trigger.reason}")
        case outcome:
            return plain(f"{origin}; {outcome.replace('_', ' ')}: {trigger.reason}".removesuffix(": "))


def stage(ticket: Ticket) -> Text:
    return plain(ticket.stage.replace("_", " "), f"bold {_STAGES.get(ticket.stage, 'yellow')}")


def pull_request(patch: Patch) -> Panel:
    pull = patch.pull
    diff = printable(patch.diff.decode(errors="replace")).rstrip()
    parts = Group(
        plain(pull.title, "bold"),
        plain(f"{pull.head} → {pull.base}\n", "dim"),
        Markdown(printable(pull.body), hyperlinks=False, code_theme="ansi_dark", inline_code_theme="ansi_dark"),
        Text(),
        Syntax(diff, "diff", theme="ansi_dark", word_wrap=True),
    )
    title = plain(f"{'Draft pull' if pull.draft else 'Pull'} request #{pull.number}, as GitHub's stand-in holds it")
    return Panel(parts, title=title, title_align="left", border_style="green")


def log_event(line: str) -> tuple[str, str]:
    """The level and the words of a line of the service's log."""
    found = _LOG_LINE.fullmatch(line)
    return (found[1], found[2]) if found else ("", line)
