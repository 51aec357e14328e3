"""`hushfix demo --live`: the user is the teammate, and the model is theirs."""

import re
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from bot.demo import looks, story
from bot.demo.journal import Journal
from bot.demo.office import CHANNEL, CHANNEL_NAME, YOU, YOUR_LOGIN, Office, open_office
from bot.demo.projects import Project
from bot.demo.reviewing import NotDone, act_on_pull
from bot.demo.terminal import Keyboard, start_visibly
from bot.settings import BadSettings, load_environment, reveal
from engine.domain.errors import Refused
from integrations.standins.model.by_hand import ByHand
from integrations.standins.model.script import Script

_HELP = f"""\
You are in #{CHANNEL_NAME}, in auto mode. Type:
  any remark          chatter: Hushfix speaks only if it can prove a fix
  @hushfix ...        a request or a question
  /reply ...          say something in the latest thread
  /approve, /reject   press a button
  /quit               leave now; Ctrl-D waits for the work to finish
On GitHub, about the newest open pull request (put #N first for another):
  /review ...         request changes; begin with FILE:LINE to write on a line
  /comment ...        comment, likewise
  /merge              merge it, in the stand-in's copy"""
_SUGGESTIONS = f"""\
The repository is a small sample shop with two bugs. Try:
  {story.COMPLAINT}
  @hushfix {story.FIX_REQUEST}
  @hushfix {story.QUESTION}"""
_BY_HAND = """\
You are the model. Each request appears in {folder} as NNN-role.request.txt. Answer it in NNN-role.answer.json,
with a JSON string for plain text, or a list of calls such as [{{"bash": {{"command": "ls"}}}}]."""
_MENTION = re.compile(r"(?<![\w@])@hushfix(?![\w-])", re.IGNORECASE)


@dataclass(frozen=True)
class OwnModel:
    worker: str
    router: str
    api_key: str
    base_url: str | None


def own_model(name: str | None, router: str | None) -> OwnModel:
    """Of the user's settings only these two are taken, so their Slack, GitHub and database stay out of reach."""
    environment = load_environment()
    needs = {
        "--model NAME: a model that can call tools": name,
        "OPENAI_API_KEY, in the environment or in .env (with OPENAI_BASE_URL for any server but OpenAI's; "
        "any key will do for a local one that checks none)": environment.openai_api_key,
    }
    missing = [f"\n  {need}" for need, present in needs.items() if not present]
    if missing or not name:
        raise BadSettings(f"--live uses your own model, and needs:{''.join(missing)}")
    return OwnModel(name, router or name, reveal(environment.openai_api_key), environment.openai_base_url)


async def run_live(console: Console, sandbox: dict[str, Any], project: Project, model: OwnModel | Path) -> None:
    """`model` may be a folder in which a person answers each request."""
    _check_outside(project, Path(tempfile.gettempdir()), "The temporary folder (TMPDIR)")
    notes = ["Hushfix, live. Slack and GitHub are local stand-ins; nothing is published.", *project.notes]
    if isinstance(model, OwnModel):
        notes.append(f"What you type, and the code that Hushfix reads, go to your model, {model.worker}.")
    else:
        notes.append(_BY_HAND.format(folder=model))
    brain = Script() if isinstance(model, OwnModel) else _by_hand(project, model)
    console.print(looks.plain("\n".join(notes)), soft_wrap=True)

    async with open_office(project, brain, sandbox) as office:
        if isinstance(model, OwnModel):
            _use(office, model)
        await start_visibly(office, console)
        for paragraph in [_HELP] if isinstance(project.source, Path) else [_HELP, _SUGGESTIONS]:
            console.print(looks.plain(f"\n{paragraph}"), soft_wrap=True)
        console.print()
        await _Session(office, project, console).run()


def _use(office: Office, model: OwnModel) -> None:
    world = office.world
    world.config["models"] = {"router": model.router, "worker": model.worker}
    world.environment["OPENAI_API_KEY"] = model.api_key
    del world.environment["OPENAI_BASE_URL"]
    if model.base_url:
        world.environment["OPENAI_BASE_URL"] = model.base_url


def _by_hand(project: Project, folder: Path) -> ByHand:
    _check_outside(project, folder, "The --by-hand folder")
    try:
        return ByHand(folder)
    except OSError as error:
        raise BadSettings(f"--by-hand needs a folder that can be written to: {error}") from error


def _check_outside(project: Project, folder: Path, name: str) -> None:
    if isinstance(project.source, Path) and folder.resolve().is_relative_to(project.source.resolve()):
        raise BadSettings(f"{name} lies inside your repository, which is to stay untouched. Choose another.")


class _Session:
    def __init__(self, office: Office, project: Project, console: Console) -> None:
        self._office = office
        self._project = project
        self._console = console
        self._keyboard = Keyboard(console)
        self._journal = Journal(office, self._keyboard.print)
        self._patches_folder: Path | None = None
        self._patches_seen = 0
        self._saved: dict[int, Path] = {}
        self._log_seen = len(office.world.log)

    async def run(self) -> None:
        self._office.on_look += [self._show_log, self._journal.update, self._save_patches]
        try:
            with self._keyboard.listening():
                await self._converse()
        finally:
            self._tell_of_patches()

    async def _converse(self) -> None:
        office, keyboard = self._office, self._keyboard
        while True:
            await office.until(lambda: not keyboard.lines.empty())
            if (line := keyboard.lines.get_nowait()) is None:
                break
            command, _, rest = line.strip().partition(" ")
            if command.startswith("/") and not keyboard.is_person:
                await office.until_idle()  # A pipe cannot watch for what its command answers.
            if command == "/quit":
                return
            await self._act(command, rest)
        self._note("End of input. Waiting for any work to finish.")
        await office.until_idle()
        if office.records.is_stuck:
            raise Refused("The work cannot finish, for the reason above.")

    async def _act(self, command: str, rest: str) -> None:
        office = self._office
        match command:
            case "/approve" | "/reject":
                if question := next((message for message in reversed(office.messages) if message.buttons), None):
                    await office.world.slack.click(YOU, question, command[1:].title())
                    office.records.expect_work()
                else:
                    self._note("Nothing waits for an approval.")
            case "/reply":
                latest = next((message for message in reversed(office.messages) if message.channel == CHANNEL), None)
                if latest and rest.strip():
                    await office.say(YOU, self._as_typed(rest), thread=latest)
                else:
                    self._note("Type your words after /reply." if latest else "There is no thread yet.")
            case "/review" | "/comment" | "/merge":
                try:
                    await act_on_pull(office.repo, YOUR_LOGIN, command, rest)
                except NotDone as reason:
                    self._note(str(reason))
                office.records.expect_work()
            case _ if command.startswith("/"):
                self._note(f"{_HELP}\nTo start a remark with a slash, put a word before it.")
            case _ if command:
                await office.say(YOU, self._as_typed(f"{command} {rest}"))

    def _as_typed(self, text: str) -> str:
        """Slack's own escaping, so that `<b>` stays what it is, and a real mention for `@hushfix`."""
        escaped = text.strip().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return _MENTION.sub(self._office.mention, escaped)

    def _note(self, text: str) -> None:
        self._journal.aside("", looks.plain(text, "yellow"))

    def _show_log(self) -> None:
        """Trouble, and `setup`, which may take minutes: neither may look like silence."""
        log = self._office.world.log
        for level, words in map(looks.log_event, log[self._log_seen :]):
            if level != "info" or (self._project.commands.setup and words.startswith("Running setup")):
                self._journal.aside("log", looks.plain(words[:300], "dim" if level == "info" else "red"))
        self._log_seen = len(log)

    def _save_patches(self) -> None:
        for patch in self._office.patches[self._patches_seen :]:
            self._patches_folder = self._patches_folder or Path(tempfile.mkdtemp(prefix="hushfix-patches-"))
            file = self._saved[patch.pull.number] = self._patches_folder / f"pull-{patch.pull.number}.patch"
            file.write_bytes(patch.diff)
            self._journal.aside("saved", looks.plain(str(file)))
        self._patches_seen = len(self._office.patches)

    def _tell_of_patches(self) -> None:
        source = self._project.source
        for number, file in self._saved.items():
            apply = shlex.join(["git", "-C", str(source), "apply", str(file)]) if isinstance(source, Path) else file
            self._console.print(looks.plain(f"\nTo keep pull request #{number}:\n  {apply}"), soft_wrap=True)
