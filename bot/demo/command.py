"""From the options of `hushfix demo` to one of its two forms."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.demo.live import OwnModel, own_model, run_live
from bot.demo.office import run_until_signalled
from bot.demo.projects import own_project, sample_project
from bot.demo.scripted import run_scripted
from bot.demo.terminal import open_console
from bot.sandbox_table import read_sandbox_table
from bot.settings import BadSettings
from engine.domain.errors import Refused
from integrations.machines.settings import MachineSettings


@dataclass(frozen=True)
class LiveOptions:
    repo: Path | None
    model: str | None
    router_model: str | None
    setup: str | None
    test: str | None
    by_hand: Path | None


def run_demo(is_live: bool, options: LiveOptions, sandbox_kind: str | None, config: Path | None) -> int:
    """Returns the exit status."""
    if not shutil.which("git"):
        raise Refused("git is not installed.")
    sandbox = (_sandbox_table(config) if config else {}) | ({"kind": sandbox_kind} if sandbox_kind else {})
    if not is_live:
        if given := [f"--{name.replace('_', '-')}" for name, value in vars(options).items() if value is not None]:
            raise BadSettings(f"{', '.join(given)} can be used only with --live.")
        return run_until_signalled(run_scripted(open_console(), sandbox))

    if options.by_hand and (options.model or options.router_model):
        raise BadSettings("With --by-hand you are the model, so leave out --model and --router-model.")
    model: OwnModel | Path = options.by_hand or own_model(options.model, options.router_model)
    commands = options.setup, options.test
    project = own_project(options.repo, *commands) if options.repo else sample_project(*commands)
    return run_until_signalled(run_live(open_console(), sandbox, project, model))


def _sandbox_table(path: Path) -> dict[str, Any]:
    try:
        settings = read_sandbox_table(path) or MachineSettings()
    except Refused as refusal:
        raise BadSettings(str(refusal)) from refusal
    table = settings.model_dump(mode="json", exclude_defaults=True)
    # The service runs in another folder.
    return table | ({"certificates": str(settings.certificates.absolute())} if settings.certificates else {})
