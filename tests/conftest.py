import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.podman", "tests.postgres", "tests.packages", "tests.scenarios.fixtures"]

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Finds a folder of other people's material, which stays out of the project."""

    def folder(name):
        root = os.environ.get("HUSHFIX_REFERENCE")
        if not root or not (Path(root) / name).is_dir():
            pytest.skip(f"no {name}/ folder under HUSHFIX_REFERENCE")
        return Path(root) / name

    return folder


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nIn CI no test may be skipped.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_finish():
    # What has been imported lives for ever, and searching it for garbage takes a seventh of pytest's own time.
    gc.freeze()
