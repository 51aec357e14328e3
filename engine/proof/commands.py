"""A repository's test commands, as a Worker is told them."""

from engine.domain.policy import Repo


def how_to_test(repo: Repo) -> str:
    return f"Run tests with: {repo.test.replace('{targets}', '<tests>').replace('{report}', '/tmp/report.xml')}"
