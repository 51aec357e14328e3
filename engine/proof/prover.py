"""Proof: these tests failed, then passed, on this commit. The engine runs them; no model is asked."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.network import Network
from engine.proof.junit import Verdict
from engine.proof.runs import TestRun, run_tests
from engine.services import Services
from engine.store import results
from engine.workspace.mirror import Change
from engine.workspace.workspaces import Checkout, EnvironmentFailed


@dataclass(frozen=True)
class Proof:
    base: str
    head: str
    failures: dict[str, str]
    """Each proven test, with how it failed on the base."""
    still_passing: int
    broken_on_base: int


@dataclass(frozen=True)
class Prover:
    services: Services
    checkout: Checkout
    network: Network

    async def prove(self, head: str, changes: Sequence[Change], targets: Sequence[str]) -> Proof:
        """Raises `Refused` with what the Worker has to mend."""
        checkout = self.checkout
        test_changes = [change for change in changes if paths.is_test(change.path, checkout.repo)]
        code_changes = [change for change in changes if change not in test_changes]
        if not code_changes:
            raise Refused("only test files changed, so there is no fix to prove.")

        failures = await self._fail_on_base(test_changes, targets)
        for attempt in ("first", "second"):
            await self._pass_on_head(head, targets, failures, attempt)

        before = await self._base_verdicts()
        if test_changes:
            with_old_tests = await checkout.mirror.apply(code_changes, checkout.base)
            await self._nothing_broke(with_old_tests, before, "With your fix and the base's own test files")
        await self._nothing_broke(head, before, "With your whole change")
        counts = Counter(before.values())
        return Proof(
            checkout.base,
            head,
            failures,
            counts[Verdict.PASSED],
            counts[Verdict.FAILED] + counts[Verdict.ERROR],
        )

    async def _run(self, commit: str, targets: Sequence[str] = ()) -> TestRun:
        return await run_tests(self.services, self.checkout, commit, targets, self.network)

    async def _fail_on_base(self, test_changes: list[Change], targets: Sequence[str]) -> dict[str, str]:
        run = await self._run(await self.checkout.mirror.apply(test_changes, self.checkout.base), targets)
        if failed := run.having(Verdict.FAILED):
            return {name: run.results[name].message for name in sorted(failed)}
        if not run.results:
            await self._base_verdicts()  # Raises if the fault lies with the test command, not the Worker.
        advice = (
            "A test must fail there by showing the wrong behaviour, using only names that the base has."
            if run.results
            else "Check the names, and that your tests are in files that count as tests."
        )
        applied = ", ".join(change.path for change in test_changes[:10]) or "none"
        summary = f"On the base, with only your test files ({applied}) applied, no named test ran and failed."
        raise _no_proof(f"{summary} {advice}", run, run.results)

    async def _pass_on_head(self, head: str, targets: Sequence[str], failures: Collection[str], attempt: str) -> None:
        run = await self._run(head, targets)
        if wrong := (set(failures) - run.having(Verdict.PASSED)) | run.having(Verdict.FAILED, Verdict.ERROR):
            raise _no_proof(f"With your change, the named tests did not all pass on their {attempt} run.", run, wrong)

    async def _base_verdicts(self) -> dict[str, Verdict]:
        checkout, database = self.checkout, self.services.database
        inputs = (checkout.setup, checkout.base, checkout.repo.test, *self.network.hosts)
        key = hashlib.sha256("\0".join(inputs).encode()).hexdigest()
        async with database.read() as reader:
            cached = await results.cached_base_results(reader, key)
        if cached is None:
            run = await self._run(checkout.base)
            could_not_start = run.having(Verdict.ERROR) and not run.having(Verdict.PASSED)
            has_tests = any(paths.is_test(path, checkout.repo) for path in checkout.files)
            if could_not_start or (run.trouble and has_tests):
                trouble = run.trouble or "no test passed, and some could not run"
                raise EnvironmentFailed(f"On the base of {checkout.mirror.repo}, {trouble}.", run.tail)
            cached = {name: str(result.verdict) for name, result in run.results.items()}
            async with database.write() as tx:
                await results.cache_base_results(tx, key, cached)
        return {name: Verdict(verdict) for name, verdict in cached.items()}

    async def _nothing_broke(self, commit: str, before: dict[str, Verdict], setting: str) -> None:
        run = await self._run(commit)
        if broken := regressions(before, run):
            run = await self._run(commit)  # Once more, since a flaky test is no fault of the change.
            if broken := broken & regressions(before, run):
                raise _no_proof(f"{setting}, the whole suite has tests that newly fail or are gone.", run, broken)


def regressions(before: dict[str, Verdict], run: TestRun) -> set[str]:
    passed_before = {name for name, verdict in before.items() if verdict is Verdict.PASSED}
    passed = run.having(Verdict.PASSED)
    # A parameter inserted in a list renumbers the cases after it, so there only the count must hold.
    had, has = (Counter(name.partition("[")[0] for name in names) for names in (passed_before, passed))
    lost = {
        name
        for name in passed_before - passed
        if name in run.results or has[name.partition("[")[0]] < had[name.partition("[")[0]]
    }
    return lost | (run.having(Verdict.FAILED, Verdict.ERROR) - before.keys())


def _no_proof(summary: str, run: TestRun, names: Collection[str]) -> Refused:
    lines = [f"no proof, so nothing was published. {summary}"]
    if run.trouble:
        lines.append(f"The run: {run.trouble}.")
    for name in sorted(names)[:10]:
        result = run.results.get(name)
        lines.append(f"- {name}: {f'{result.verdict} {result.message}'.strip() if result else 'did not run'}")
    if len(names) > 10:
        lines.append(f"- and {len(names) - 10} more")
    if run.tail:
        lines += ["The output ended with:", run.tail]
    return Refused("\n".join(lines))
