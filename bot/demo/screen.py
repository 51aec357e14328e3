"""The whole terminal: the channel or a pull request as its people see it, and what goes on behind the scenes."""

from dataclasses import dataclass
from enum import Enum, auto

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.layout import Layout
from rich.panel import Panel
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from bot.demo import looks
from bot.demo.office import CHANNEL_NAME, Office
from bot.demo.reviews import HUSHFIX, Deed, Patch
from engine.domain.work import RUNNABLE, Stage, Ticket
from integrations.standins.slack.workspace import Message

_SIDE_BY_SIDE_COLUMNS = 110
_ROOMY_LINES = 32
_BACKSTAGE = "Behind the scenes · from the service's store"
_NAME_COLUMNS, _LOGIN_COLUMNS = 7, 8
_STILL_SECONDS, _SCROLL_SECONDS = 1.2, 3
PULL_SECONDS = 2 * _STILL_SECONDS + _SCROLL_SECONDS


class View(Enum):
    CHANNEL = auto()
    PULL = auto()
    REVIEW = auto()
    """The conversation on the newest pull request."""


@dataclass(frozen=True)
class _Window:
    """The lines that fit."""

    content: RenderableType
    scrolled: float = 1
    """From 0, the top, to 1, the end."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.content, options.reset_height())
        height = options.height or len(lines)
        first = round(max(0, len(lines) - height) * min(max(self.scrolled, 0), 1))
        for line in lines[first : first + height]:
            yield from (*line, Segment.line())


class Screen:
    def __init__(self, office: Office, console: Console, banner: str) -> None:
        self._office = office
        self._console = console
        self._banner = banner
        self._spinner = Spinner("dots", style="yellow")
        self._caption = ""
        self._pull_shown_at: float | None = None
        self._shows_review = False

    def tell(self, caption: str, view: View) -> None:
        self._caption = caption
        self._shows_review = view is View.REVIEW
        self._pull_shown_at = self._console.get_time() if view is View.PULL else None

    def __rich__(self) -> Layout:
        width, height = self._console.size
        channel, backstage = Layout(self.channel(), ratio=5), Layout(self.backstage(), ratio=4)
        if self._shows_review:
            channel.update(self.review())
            backstage.update(self._behind_the_review())
            backstage.ratio = 2
        if self._pull_shown_at is not None:
            pull = looks.pull_request(self._office.patches[-1])
            seconds = self._console.get_time() - self._pull_shown_at
            pull.renderable = _Window(pull.renderable, (seconds - _STILL_SECONDS) / _SCROLL_SECONDS)
            backstage.update(pull)
        middle = Layout()
        if width >= _SIDE_BY_SIDE_COLUMNS:
            backstage.ratio = channel.ratio
            middle.split_row(channel, backstage)
        elif self._pull_shown_at is not None:
            middle = backstage
        else:
            middle.split_column(channel, backstage)
        whole = Layout()
        whole.split_column(
            Layout(looks.plain(self._banner, "dim"), size=1),
            middle,
            Layout(looks.plain(self._caption, "bold"), size=2 if height >= _ROOMY_LINES else 1),
        )
        return whole

    def channel(self) -> Panel:
        office, rows = self._office, list[RenderableType]()
        for message in office.messages:
            if not message.thread_ts:
                rows += [Text()] if rows and self._console.height >= _ROOMY_LINES else []
                thread = [looks.hanging(Text("╰", "dim"), self._post(reply)) for reply in office.replies(message)]
                rows.append(self._post(message, *thread))
        return _pane(f"Slack · #{CHANNEL_NAME}", rows, "magenta")

    def backstage(self) -> Panel:
        office, rows = self._office, list[RenderableType]()
        for message in office.messages:
            if not (trigger := office.decision(message)):
                continue
            rows += [Text()] if rows and self._console.height >= _ROOMY_LINES else []
            if not (ticket := office.ticket(message)):
                rows.append(looks.hanging(Text("··", "dim"), looks.decision(trigger)))
                continue
            rows.append(self._ticket(ticket, looks.decision(trigger).plain))
        return _pane(_BACKSTAGE, rows, "blue")

    def review(self) -> Panel:
        number = self._office.repo.pulls[-1].number
        rows: list[RenderableType] = [looks.on_pull(seen, _LOGIN_COLUMNS) for seen in self._on_newest_pull()]
        return _pane(f"GitHub · pull request #{number}", rows, "green")

    def _on_newest_pull(self) -> list[Patch | Deed]:
        number = self._office.repo.pulls[-1].number
        return [seen for seen in self._office.on_github if seen.pull_number == number]

    def _behind_the_review(self) -> Panel:
        records, number = self._office.records, self._office.repo.pulls[-1].number
        keys = [seen.key for seen in self._on_newest_pull() if isinstance(seen, Deed) and seen.author != HUSHFIX]
        decided = dict.fromkeys(
            looks.decision(records.decisions[key]).plain for key in keys if key in records.decisions
        )
        rows: list[RenderableType] = [looks.hanging(Text("··", "dim"), looks.plain(line)) for line in decided]
        rows += [self._ticket(ticket) for ticket in records.tickets if ticket.pull_number == number]
        return _pane(_BACKSTAGE, rows, "blue")

    def _ticket(self, ticket: Ticket, *origin: str) -> RenderableType:
        lines: list[RenderableType] = [Text.assemble(looks.stage(ticket), "  ", looks.plain(ticket.title))]
        is_roomy = self._console.width >= _SIDE_BY_SIDE_COLUMNS
        steps = [step.text for step in self._office.records.steps if step.ticket_id == ticket.id]
        if is_roomy:
            lines += [_faint(line) for line in (*origin, *steps)]
        if ticket.stage in RUNNABLE:
            doing = "" if is_roomy or not steps else steps[-1]
            lines.append(looks.hanging(Text.assemble(self._spin()), _faint(doing)))
        elif ticket.stage is not Stage.MERGED:
            lines.append(looks.plain(ticket.status))
        return looks.hanging(Text(f"t{ticket.id}", "bold"), Group(*lines))

    def _spin(self) -> Text:
        frame = self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text)
        return frame

    def _post(self, message: Message, *thread: RenderableType) -> RenderableType:
        said = Text(" ").join(filter(None, (looks.words(message), looks.reactions(message))))
        return looks.hanging(looks.sender(self._office, message), Group(said, *thread), _NAME_COLUMNS)


def _faint(line: str) -> Text:
    return Text(looks.printable(line), "dim", no_wrap=True, overflow="ellipsis")


def _pane(title: str, rows: list[RenderableType], colour: str) -> Panel:
    return Panel(_Window(Group(*rows)), title=Text(title, "bold"), title_align="left", border_style=colour)
