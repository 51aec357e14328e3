"""One run of the repository's own `test` command, on one commit, in a clean sandbox."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from engine.domain.errors import Refused
from engine.domain.network import Network
from engine.domain.wording import one_line
from engine.proof import junit
from engine.proof.junit import Result, Verdict
from engine.services import Services
from engine.workspace.commands import Output, run, script
from engine.workspace.workspaces import Checkout

_REPORT = "/tmp/report.xml"
_MAX_REPORT_BYTES = 2**25
_MAX_TARGETS = 20
# Also safe where the operator's command passes its arguments through another shell, as `make` does.
_TARGET = re.compile(r"(?:\./)?\w[\w./:#-]*(?:\[[\w .,:=+/-]*\])?")


def check_targets(targets: Sequence[str]) -> None:
    if len(targets) > _MAX_TARGETS:
        raise Refused(f"name at most {_MAX_TARGETS} tests.")
    for target in targets:
        if len(target) > 300 or not _TARGET.fullmatch(target) or ".." in target.split("/") or " -" in target:
            raise Refused(
                f"{one_line(target, 80)!r} is no test name. Give a test file's relative path, or a pytest id such as "
                "tests/test_api.py::test_empty. It may hold no space, quote, option or shell syntax."
            )


@dataclass(frozen=True)
class TestRun:
    results: dict[str, Result]
    trouble: str
    """Why there are no results, if there are none."""
    tail: str

    def having(self, *verdicts: Verdict) -> set[str]:
        return {name for name, result in self.results.items() if result.verdict in verdicts}


async def run_tests(
    services: Services, checkout: Checkout, commit: str, targets: Sequence[str], network: Network
) -> TestRun:
    command = re.sub(r"""(["']?)\{targets\}\1""", '"$@"', checkout.repo.test).replace("{report}", _REPORT)
    seconds = services.limits.command_seconds
    async with services.workspaces.scratch(checkout, commit, network) as sandbox:
        finished = await run(sandbox, script(command, *targets), seconds)
        report = await run(sandbox, ["cat", _REPORT], seconds, output=Output(kept=_MAX_REPORT_BYTES))
    tail = finished.tail(2500)
    if finished.status is None:
        return TestRun({}, f"the test command {finished.ending}", tail)
    if report.status != 0 or (results := junit.parse(report.output.data)) is None:
        return TestRun({}, f"the test command {finished.ending} and wrote no JUnit report", tail)
    return TestRun(results, "" if results else "no test ran", tail)
