"""Proof: these tests failed, then passed, on this commit. The engine runs them; no model is asked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.network import Network
from engine.proof import parts
from engine.proof.junit import Verdict
from engine.proof.named import NamedTests
from engine.proof.runs import Runner
from engine.proof.suite import Suite
from engine.services import Services
from engine.workspace.checkouts import Checkout
from engine.workspace.mirror import Change


@dataclass(frozen=True)
class Proof:
    base: str
    head: str
    failures: dict[str, str]
    """Each proven test, with how it failed on the base."""
    flaky: list[str]
    suites: dict[str, tuple[int, int]]
    """By folder, how many tests passed on the base, and how many were red there."""
    left_to_ci: list[str]
    unaffected: list[str]
    has_paths: bool


@dataclass(frozen=True)
class Prover:
    """Runs never overlap: tests may share a named service, and load makes them flaky."""

    services: Services
    checkout: Checkout
    network: Network

    async def prove(self, head: str, changes: Sequence[Change], targets: parts.Targets) -> Proof:
        """Raises `Refused` with what the Worker has to mend."""
        checkout, repo = self.checkout, self.checkout.repo
        test_changes = [change for change in changes if paths.is_test(change.path, repo)]
        code_changes = [change for change in changes if change not in test_changes]
        if not code_changes:
            raise Refused("only test files changed, so there is no fix to prove.")
        suites = self._suites(changes, targets)

        named = {folder: NamedTests(suites[folder], targets[folder], head) for folder in targets}
        without_fix = await checkout.mirror.apply(test_changes, checkout.base)
        for tests in named.values():
            await tests.fail_and_pass(without_fix, [change.path for change in test_changes])

        own = {folder: suite for folder, suite in suites.items() if suite.runner.part.suite != "ci"}
        with_old_tests = await checkout.mirror.apply(code_changes, checkout.base) if own and test_changes else None
        for folder, suite in own.items():
            await suite.read_base()
            if with_old_tests:
                await suite.check(with_old_tests, "With your fix and the base's own test files")
            runs = await suite.check(head, "With your whole change")
            if folder in named:
                await named[folder].learn_from_suite(runs)
        for tests in named.values():
            await tests.pass_again()

        return Proof(
            base=checkout.base,
            head=head,
            failures={
                parts.full_name(f, name): how for f, tests in named.items() for name, how in tests.failures.items()
            },
            flaky=[parts.full_name(folder, name) for folder, suite in suites.items() for name in sorted(suite.flaky)],
            suites={folder: _counts(suite) for folder, suite in own.items()},
            left_to_ci=[folder for folder in suites if folder not in own],
            unaffected=[folder for folder in repo.parts if folder not in suites],
            has_paths=bool(repo.paths),
        )

    def _suites(self, changes: Sequence[Change], targets: parts.Targets) -> dict[str, Suite]:
        """Of the parts that the change could break."""
        repo, changed = self.checkout.repo, [change.path for change in changes]
        runners = [Runner(self.services, self.checkout, self.network, folder) for folder in repo.parts]
        for runner in runners:
            if not runner.is_on_base and not any(paths.is_within(path, runner.folder) for path in changed):
                raise runner.broken_environment("which `paths` names, no file exists", "")
        wanted = parts.affected(repo, changed, self.checkout.files) | targets.keys()
        return {runner.folder: Suite(runner) for runner in runners if runner.folder in wanted}


def _counts(suite: Suite) -> tuple[int, int]:
    counts = Counter(suite.before.values())
    return counts[Verdict.PASSED], counts[Verdict.FAILED] + counts[Verdict.ERROR]
