"""Step 3 of a proof, for one part: what passed on the base still passes.

No test is excused for being flaky. It has to pass with the change at least once, or fail in the same way without it.
"""

import re
from collections import Counter

from engine.domain import paths
from engine.proof import parts, records
from engine.proof.junit import Verdict
from engine.proof.runs import Runner, TestRun

TRIES = 3
_LOOKS_AT_BASE = 4
_NUMBER = re.compile(r"\w*\d\w*")


class Suite:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.flaky: set[str] = set()
        """Those that failed and passed on one commit."""
        self.before: dict[str, Verdict] = {}

    async def read_base(self) -> None:
        """Raises `EnvironmentFailed` if the suite cannot be run there."""
        if not self.runner.is_on_base:
            return
        if (cached := await records.base_verdicts(self.runner)) is not None:
            self.before = cached
            return
        run = await self._run_on_base()
        self.before = {name: result.verdict for name, result in run.results.items()}
        if run.red:  # What fails here by chance would go unguarded.
            again = await self._run_on_base()
            self.before |= dict.fromkeys(again.passed, Verdict.PASSED)
            await self._set_aside((run.red & again.passed) | (run.passed & again.red))
            self.before |= dict.fromkeys(run.red & await records.flaky(self.runner), Verdict.PASSED)
        await records.keep_base_verdicts(self.runner, self.before)

    async def check(self, commit: str, setting: str) -> list[TestRun]:
        """Returns its runs on `commit`, or raises `Refused` if that breaks a test."""
        runs = [await self.runner.run(commit)]

        def blame(broken: set[str]) -> None:
            if broken:
                summary = f"{setting}, the whole suite has tests that newly fail or are gone, in {len(runs)} runs."
                raise self.runner.no_proof(summary, runs[-1], broken)

        if not (suspects := await self._retry(commit, runs, TRIES)):
            return runs
        blame(suspects - self.before.keys())
        # The cached run may have been lucky, or the test may have turned red since, as one with a date in it does.
        on_base = await self._run_on_base()
        blame((suspects & on_base.passed) - await records.flaky(self.runner))
        if not (suspects := await self._retry(commit, runs, 2 * TRIES)):
            return runs
        for look in range(_LOOKS_AT_BASE):
            on_base = await self._run_on_base() if look else on_base
            blame({name for name in suspects if _outcome(on_base, name) != _outcome(runs[-1], name)})
        self.before |= dict.fromkeys(suspects, Verdict.FAILED)
        await records.keep_base_verdicts(self.runner, self.before)
        return runs

    async def _retry(self, commit: str, runs: list[TestRun], most: int) -> set[str]:
        """Adds to `runs` while some test has been broken in all of them. Returns those that still are."""
        while (suspects := self._broken_in_all(runs)) and len(runs) < most:
            runs.append(await self.runner.run(commit))
            await self._set_aside(suspects & runs[-2].red & runs[-1].passed)
        return suspects

    def _broken_in_all(self, runs: list[TestRun]) -> set[str]:
        """A run without a report says nothing of new tests, and so clears none."""
        reported = [run.red for run in runs if run.results]
        new = set.intersection(*reported) - self.before.keys() if reported else set()
        return new | set.intersection(*(regressions(self.before, run) for run in runs))

    async def _run_on_base(self) -> TestRun:
        runner, checkout = self.runner, self.runner.checkout
        run = await runner.run(checkout.base)
        could_not_start = run.having(Verdict.ERROR) and not run.passed
        tests = (path for path in checkout.files if paths.is_test(path, checkout.repo))
        if could_not_start or (run.trouble and any(parts.folder_of(t, checkout.repo) == runner.folder for t in tests)):
            raise runner.broken_environment(run.trouble or "no test passed, and some could not run", run.tail)
        return run

    async def _set_aside(self, names: set[str]) -> None:
        self.flaky |= names
        await records.note_flaky(self.runner, names & self.before.keys())


def regressions(before: dict[str, Verdict], run: TestRun) -> set[str]:
    passed_before = {name for name, verdict in before.items() if verdict is Verdict.PASSED}
    passed = run.passed
    # A parameter inserted in a list renumbers the cases after it, so there only the count must hold.
    had, has = (Counter(name.partition("[")[0] for name in names) for names in (passed_before, passed))
    lost = {
        name
        for name in passed_before - passed
        if name in run.results or has[name.partition("[")[0]] < had[name.partition("[")[0]]
    }
    return lost | (run.red - before.keys())


def _outcome(run: TestRun, name: str) -> tuple[Verdict, str] | None:
    """Without the times, ports and addresses that differ between runs."""
    result = run.results.get(name)
    return (result.verdict, _NUMBER.sub("", result.message)) if result else None
