"""A repository's test commands, as a Worker is told them."""

import shlex

from engine.domain.policy import Part, Repo


def how_to_test(repo: Repo) -> str:
    lines = [_how_to_test(folder, part, bool(repo.paths)) for folder, part in repo.parts.items()]
    if repo.paths:
        lines.append(
            "In those commands, give tests by their path from that folder. In `submit`, give them by their path from "
            "/workspace; they may belong to several folders."
        )
    if any(part.start for part in repo.parts.values()):
        lines.append("Run a start command yourself, once in each new or restarted sandbox, before those tests.")
    return "\n".join(lines)


def _how_to_test(folder: str, part: Part, has_paths: bool) -> str:
    def there(command: str) -> str:
        return f"(cd {shlex.quote(folder)} || exit; {command})" if folder else command

    which = f"the tests in {folder}/" if folder else "the tests outside the folders below" if has_paths else "tests"
    command = part.test.replace("{targets}", "<tests>").replace("{report}", "/tmp/report.xml")
    lines = [f"Run {which} with: {there(command)}"]
    if part.start:
        lines.append(f"  Their start command: {there(part.start)}")
    if part.suite == "ci":
        lines.append("  Run only those that you need: the whole suite is left to CI.")
    return "\n".join(lines)
