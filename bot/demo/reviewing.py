"""The commands of the live demo with which the user acts on a pull request."""

import re

from integrations.standins.github.git import GitError
from integrations.standins.github.repo import Pull, Repo

_ARGUMENTS = re.compile(r"(?:#([0-9]{1,9})(?:\s+|$))?(?:(\S+):([1-9][0-9]{0,8})(?:\s+|$))?(.*)", re.DOTALL)


class NotDone(Exception):
    """What the user should type instead."""


async def act_on_pull(repo: Repo, login: str, command: str, arguments: str) -> None:
    """`command` is /review, /comment or /merge."""
    found = _ARGUMENTS.fullmatch(arguments.strip())
    assert found
    number, path, line, words = found.groups("")
    pull = _chosen(repo, number)
    if command == "/merge":
        if path or words:
            raise NotDone("/merge takes only a number, such as #1.")
        await _merge(repo, pull)
    elif not words:
        raise NotDone(f"Type your words after {command}.")
    elif path:
        await repo.index_pulls()
        if path not in (changed := [file.path for file in pull.files]):
            raise NotDone(f"Pull request #{pull.number} does not change {path}, but {', '.join(changed)}.")
        state = "CHANGES_REQUESTED" if command == "/review" else "COMMENTED"
        await repo.review(pull, login, state, comments=[(path, int(line), words)])
    elif command == "/review":
        await repo.review(pull, login, "CHANGES_REQUESTED", words)
    else:
        await repo.comment(pull, login, words)


def _chosen(repo: Repo, number: str) -> Pull:
    meant = [pull for pull in repo.pulls if pull.state == "open" and (not number or pull.number == int(number))]
    if not meant:
        raise NotDone(f"There is no open pull request #{number}." if number else "There is no open pull request.")
    return meant[-1]


async def _merge(repo: Repo, pull: Pull) -> None:
    try:
        await repo.merge(pull)
    except GitError:
        raise NotDone(f"Pull request #{pull.number} does not merge cleanly into {pull.base}.") from None
