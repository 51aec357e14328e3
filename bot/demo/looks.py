"""How messages, Decisions, Tickets and pull requests look in a terminal."""

import re

from rich.console import Group, RenderableType
from rich.markdown import Markdown
from rich.panel import Panel
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from bot.demo.office import Office
from bot.demo.reviews import HUSHFIX, Deed, Patch
from engine.domain.policy import Strength
from engine.domain.source import SenderKind
from engine.domain.work import Outcome, Stage, StoredTrigger, Ticket
from integrations.standins.slack.workspace import Message

_EMOJI = {
    "eyes": "👀",
    "hammer_and_wrench": "🔨",
    "white_check_mark": "✅",
    "question": "❓",
    "x": "❌",
    "double_vertical_bar": "⏸",
}
_PEOPLE = {"support": "bold cyan", "backend": "bold yellow", "reviewer": "bold green", "you": "bold cyan"}
_STAGES = {
    **dict.fromkeys((Stage.NEEDS_REVIEW, Stage.COMPLETED), "green"),
    **dict.fromkeys((Stage.DROPPED, Stage.HELD, Stage.STOPPED, Stage.CLOSED, Stage.EXPIRED), "blue"),
    Stage.MERGED: "magenta",
    Stage.BLOCKED: "red",
}
_PROOF_ROW = re.compile(r"^\| ((?:Base|Head) .*) \| (.*) \|$", re.MULTILINE)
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
    return person(office.name_of(message.sender))


def person(name: str) -> Text:
    return plain(name, _PEOPLE.get(name, "bold magenta"))


def words(message: Message | Deed) -> Text:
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
        case Outcome.DELIVERED if trigger.sender_kind is SenderKind.SYSTEM:
            return plain(f"t{trigger.ticket_id}: {trigger.reason}")
        case Outcome.DELIVERED:
            return plain(f"delivered by code {trigger.reason}, with no Router call")
        case Outcome.ANSWERED if is_chatter:
            return plain(f"a command, which needs no model: {trigger.reason}")
        case Outcome.CONTEXT:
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
    name = f"{'Draft pull' if pull.draft else 'Pull'} request #{pull.number}{', updated' * patch.is_update}"
    title = plain(f"{name}, as GitHub's stand-in holds it")
    return Panel(parts, title=title, title_align="left", border_style="green")


def on_pull(seen: Patch | Deed, margin: int, where: str = "") -> Table:
    """One entry in a pull request's conversation. A commit comes with the proof in the description."""
    if isinstance(seen, Deed):
        author, lines = seen.author, [plain(seen.act + where, "dim"), words(seen)]
    else:
        author, lines = HUSHFIX, [plain(f"pushed {seen.pull.head_sha[:10]}{where}", "dim"), plain(seen.commit_subject)]
        runs = _PROOF_ROW.findall(seen.pull.body)
        lines += [plain(f"{run}: {result.replace('**', '')}", "green") for run, result in runs]
    return hanging(person(author), Text("\n").join(filter(None, lines)), margin)


def log_event(line: str) -> tuple[str, str]:
    """The level and the words of a line of the service's log."""
    found = _LOG_LINE.fullmatch(line)
    return (found[1], found[2]) if found else ("", line)
