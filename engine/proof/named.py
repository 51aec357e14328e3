"""Steps 1 and 2 of a proof, for one part: the named tests fail on the base and pass with the change.

The runs take turns, so that a test which fails by chance, only at first or only for a while, proves nothing.
"""

from collections.abc import Sequence

from engine.domain.errors import Refused
from engine.proof import records
from engine.proof.junit import Verdict
from engine.proof.runs import TestRun
from engine.proof.suite import TRIES, Suite

_BY_CHANCE = (
    "A flaky test proves nothing, and each named test that failed on the base has also been seen to pass without "
    "your fix, or to fail by chance. Write one that fails every time, under a name of its own."
)


class NamedTests:
    def __init__(self, suite: Suite, targets: Sequence[str], head: str) -> None:
        self._suite = suite
        self.failures: dict[str, str] = {}
        """Those that serve as proof so far, with how they failed on the base."""
        self._runner = suite.runner
        self._targets = targets
        self._head = head
        self._passes = 0
        self._changes_tests = True

    async def fail_and_pass(self, without_fix: str, test_files: Sequence[str]) -> None:
        """`without_fix` is the base with only `test_files` applied."""
        runner, self._changes_tests = self._runner, bool(test_files)
        first = await runner.run(without_fix, self._targets)
        if not (failed := first.having(Verdict.FAILED)):
            raise await self._nothing_failed(first, test_files)
        on_head = await runner.run(self._head, self._targets)
        if not failed & on_head.passed:
            self._require_passes(on_head, failed | on_head.red)
        again = await runner.run(without_fix, self._targets)

        tree = await runner.checkout.mirror.tree(without_fix)
        await records.note_flaky(runner, (failed & again.passed) | (first.passed & again.red), tree)
        known = await records.flaky(runner) | await records.flaky(runner, tree)
        self._suite.flaky |= known & (first.red | again.red)
        self.failures = {name: first.results[name].message for name in sorted(failed)}
        self._keep((failed & again.having(Verdict.FAILED)) - known, again)
        await self._take(on_head)

    async def learn_from_suite(self, runs_on_head: Sequence[TestRun]) -> None:
        """Those runs may have shown one to be flaky. If not, they save the second run of the named tests."""
        steady = self.failures.keys() - await records.flaky(self._runner)
        if not self._changes_tests:
            steady = {name for name in steady if self._suite.before.get(name) is not Verdict.PASSED}
        self._keep(steady, runs_on_head[-1])
        for run in runs_on_head:
            # A name that several tests share may be another's here.
            present = {name for name in self.failures if name in run.results and f"{name} (2)" not in run.results}
            self._require_passes(run, present & run.red)
            self._passes += self.failures.keys() <= present & run.passed

    def _keep(self, steady: set[str], run: TestRun) -> None:
        if not steady:
            raise self._runner.no_proof(_BY_CHANCE, run, self.failures)
        self.failures = {name: message for name, message in self.failures.items() if name in steady}

    async def pass_again(self) -> None:
        if self._passes < 2:
            await self._take(await self._runner.run(self._head, self._targets))

    async def _take(self, run: TestRun) -> None:
        """A test that only shares a file with the proof may be flaky, and has to pass once."""
        self._require_passes(run, set(self.failures))
        others = unpassed = run.red
        for _ in range(TRIES - 1):
            if unpassed:
                run = await self._runner.run(self._head, self._targets)
                self._require_passes(run, set(self.failures))
                unpassed = unpassed - run.passed
        self._require_passes(run, unpassed)
        self._suite.flaky |= others
        self._passes += 1

    def _require_passes(self, run: TestRun, names: set[str]) -> None:
        if wrong := names - run.passed:
            when = "when they were run again" if self._passes else "on their first run"
            raise self._runner.no_proof(f"With your change, the named tests did not all pass {when}.", run, wrong)

    async def _nothing_failed(self, run: TestRun, test_files: Sequence[str]) -> Refused:
        if not run.results and self._runner.part.suite != "ci":
            await self._suite.read_base()  # Raises if the fault lies with the test command, not the Worker.
        advice = (
            "A test must fail there by showing the wrong behaviour, using only names that the base has."
            if run.results
            else "Check the names, and that your tests are in files that count as tests."
        )
        applied = ", ".join(test_files[:10]) or "none"
        summary = f"On the base, with only your test files ({applied}) applied, no named test ran and failed."
        return self._runner.no_proof(f"{summary} {advice}", run, run.results)
