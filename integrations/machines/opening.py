"""Chooses a kind of sandbox, and proves that it works before anything relies on it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import structlog

from integrations.machines.bubblewrap import Bubblewrap
from integrations.machines.egress import Egress
from integrations.machines.folders import run_folder
from integrations.machines.launcher import Launcher
from integrations.machines.machine import LocalMachine, failing_as_unavailable
from integrations.machines.settings import MachineSettings

log = structlog.get_logger()


@asynccontextmanager
async def open_machine(
    settings: MachineSettings, state_dir: Path, egress: Egress | None = None
) -> AsyncIterator[LocalMachine]:
    """Keeps its files in `state_dir`/machine. Raises `Unavailable`, with advice, if no sandbox works."""
    state_dir = state_dir.resolve()
    own = state_dir / "machine"
    async with AsyncExitStack() as stack:
        with failing_as_unavailable("No sandbox could be prepared"):
            for folder in (state_dir, own):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            run = await stack.enter_async_context(run_folder(own / "runs"))
            launcher = await choose_launcher(settings, state_dir, run, stack)
            machine = LocalMachine(launcher, settings, own, run, egress or Egress(settings))
            stack.push_async_callback(machine.close)
            await machine.try_out()
        log.info("sandboxes ready", kind=machine.kind, toolchain=await machine.toolchain(), overlay=machine.overlays)
        yield machine


async def choose_launcher(settings: MachineSettings, state_dir: Path, run: Path, stack: AsyncExitStack) -> Launcher:
    if settings.kind != "bubblewrap":
        from integrations.machines.containers import NoEngine, open_containers

        try:
            return await stack.enter_async_context(open_containers(settings, run))
        except NoEngine as error:
            if settings.kind == "docker":
                raise
            log.info("using bubblewrap", reason=str(error))
    return Bubblewrap(settings, state_dir, run)
