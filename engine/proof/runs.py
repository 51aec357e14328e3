"""Runs of one part's own `start` and `test` commands, each on one commit, in a clean sandbox."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.machine import Sandbox
from engine.domain.network import Network
from engine.domain.policy import Part
from engine.proof import junit, parts
from engine.proof.junit import Result, Verdict
from engine.services import Services
from engine.workspace.checkouts import Checkout, EnvironmentFailed
from engine.workspace.commands import Finished, Output, run, script

_REPORT = "/tmp/report.xml"
_MAX_REPORT_BYTES = 2**25
_TAIL = 2500
_IN_FOLDER = 'cd "./$1" && shift && exec "$@"'


@dataclass(frozen=True)
class TestRun:
    results: dict[str, Result]
    trouble: str
    """Why there are no results, if there are none."""
    tail: str

    def having(self, *verdicts: Verdict) -> set[str]:
        return {name for name, result in self.results.items() if result.verdict in verdicts}

    @property
    def passed(self) -> set[str]:
        return self.having(Verdict.PASSED)

    @property
    def red(self) -> set[str]:
        return self.having(Verdict.FAILED, Verdict.ERROR)


@dataclass(frozen=True)
class Runner:
    services: Services
    checkout: Checkout
    network: Network
    folder: str

    @property
    def part(self) -> Part:
        return self.checkout.repo.parts[self.folder]

    @property
    def is_on_base(self) -> bool:
        """False if the change brings the whole folder."""
        return not self.folder or any(paths.is_within(path, self.folder) for path in self.checkout.files)

    async def run(self, commit: str, targets: Sequence[str] = ()) -> TestRun:
        """Raises `EnvironmentFailed` if `start` does not work on the base either."""
        checkout = self.checkout
        async with self.services.workspaces.scratch(checkout, commit, self.network) as sandbox:
            if not (failure := await self._start(sandbox)):
                return await self._test(sandbox, targets)
        on_base = failure if commit == checkout.base else await self._start_on_base()
        if on_base:
            raise self.broken_environment(f"`start` {on_base.ending}", on_base.tail(_TAIL))
        return TestRun({}, f"`start` {failure.ending}, which it does not without your change", failure.tail(_TAIL))

    async def _start_on_base(self) -> Finished | None:
        if not self.is_on_base:
            return None
        async with self.services.workspaces.scratch(self.checkout, self.checkout.base, self.network) as sandbox:
            return await self._start(sandbox)

    async def _start(self, sandbox: Sandbox) -> Finished | None:
        """None if all is ready."""
        if not self.part.start:
            return None
        limits = self.services.limits
        finished = await run(sandbox, self._script(self.part.start), min(limits.start_seconds, limits.command_seconds))
        return None if finished.status == 0 else finished

    async def _test(self, sandbox: Sandbox, targets: Sequence[str]) -> TestRun:
        command = re.sub(r"""(["']?)\{targets\}\1""", '"$@"', self.part.test).replace("{report}", _REPORT)
        seconds = self.services.limits.command_seconds
        finished = await run(sandbox, self._script(command, *targets), seconds)
        tail = finished.tail(_TAIL)
        if finished.status is None:
            return TestRun({}, f"the test command {finished.ending}", tail)
        report = await run(sandbox, ["cat", _REPORT], seconds, output=Output(kept=_MAX_REPORT_BYTES))
        if report.status != 0 or (results := junit.parse(report.output.data)) is None:
            return TestRun({}, f"the test command {finished.ending} and wrote no JUnit report", tail)
        return TestRun(results, "" if results else "no test ran", tail)

    def _script(self, command: str, *arguments: str) -> list[str]:
        inner = script(command, *arguments)
        return script(_IN_FOLDER, self.folder, *inner) if self.folder else inner

    def broken_environment(self, trouble: str, output: str) -> EnvironmentFailed:
        return EnvironmentFailed(f"On the base of {self.checkout.mirror.repo}, {self._where}{trouble}.", output)

    def no_proof(self, summary: str, run: TestRun, names: Collection[str]) -> Refused:
        lines = [f"no proof, so nothing was published. {summary}"]
        if run.trouble:
            lines.append(f"The run: {self._where}{run.trouble}.")
        for name in sorted(names)[:10]:
            result = run.results.get(name)
            outcome = f"{result.verdict} {result.message}".strip() if result else "did not run"
            lines.append(f"- {parts.full_name(self.folder, name)}: {outcome}")
        if len(names) > 10:
            lines.append(f"- and {len(names) - 10} more")
        if run.tail:
            lines += ["The output ended with:", run.tail]
        return Refused("\n".join(lines))

    @property
    def _where(self) -> str:
        return f"in {self.folder}, " if self.folder else ""
