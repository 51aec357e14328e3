"""The repository that a demo works on: the sample shop, or the user's own, which is only ever read."""

import os
import re
import shlex
import subprocess
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from bot.settings import BadSettings
from engine.domain.policy import Repo

# Its files end in .txt, so that no tool takes them for Hushfix's own code.
_SAMPLE = Path(__file__).with_name("sample")
_SAMPLE_TEST = "python3 run_tests.py {targets} --junit {report}"

_PYTHON_TEST = ".venv/bin/python -m pytest {targets} --junitxml={report}"
_PYTHON_FILE = re.compile(r"pyproject\.toml|setup\.py|requirements\.txt|tests?/(.*/)?test_\w*\.py|test_\w*\.py")
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_](dev|tests?))?\.txt")
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_EXAMPLE = "--setup 'npm ci' --test 'npx vitest run {targets} --reporter=junit --outputFile={report}'"


@dataclass(frozen=True)
class Project:
    name: str
    source: Mapping[str, str] | Path
    commands: Repo
    notes: tuple[str, ...] = ()
    """What the user should know about how it is used."""


def sample_project(setup: str | None = None, test: str | None = None) -> Project:
    files = {
        path.relative_to(_SAMPLE).as_posix().removesuffix(".txt"): path.read_text(encoding="utf-8")
        for path in _SAMPLE.rglob("*.txt")
    }
    return Project("acme/shop", files, _commands(setup or "", test or _SAMPLE_TEST))


def own_project(folder: Path, setup: str | None, test: str | None) -> Project:
    root = Path(_git(folder, "rev-parse", "--show-toplevel", trouble="is not a git repository").removesuffix("\n"))
    head = _git(root, "rev-parse", "--short", "--verify", "--quiet", "HEAD", trouble="has no commit yet").strip()
    notes = [f"Hushfix works on a copy of {root} at {head}. Your repository is left untouched."]
    if _git(root, "status", "--porcelain"):
        notes.append("It has uncommitted changes, which the copy lacks.")

    files = _git(root, "ls-tree", "-r", "-z", "--name-only", "HEAD").split("\0")
    is_python = any(map(_PYTHON_FILE.fullmatch, files))
    if test is None and not is_python:
        raise BadSettings(
            f"{root} does not look like a Python project, so name its commands. --test runs the tests in {{targets}} "
            f"(all, if there are none) and writes JUnit XML to {{report}}. For example:\n  {_EXAMPLE}"
        )
    if setup is None and is_python:
        setup = _python_setup(root, files)
        notes.append(f"The default --setup for Python: {setup}")
    if test is None:
        test = _PYTHON_TEST
        notes.append(f"The default --test for Python: {test}")
    name = re.sub(r"[^\w-]+", "-", root.name, flags=re.ASCII).strip("-") or "project"
    return Project(f"local/{name}", root, _commands(setup or "", test), tuple(notes))


def _commands(setup: str, test: str) -> Repo:
    try:
        return Repo(setup=setup, test=test)
    except ValidationError as error:
        raise BadSettings(f"--test {error.errors()[0]['msg'].removeprefix('Value error, ')}") from error


def _python_setup(root: Path, files: list[str]) -> str:
    try:
        declared = tomllib.loads(_git(root, "show", "HEAD:pyproject.toml")) if "pyproject.toml" in files else {}
    except tomllib.TOMLDecodeError as error:
        raise BadSettings(f"The pyproject.toml of {root} cannot be read ({error}). Mend it, or give --setup.") from None
    extras = declared.get("project", {}).get("optional-dependencies", {})
    groups = declared.get("dependency-groups", {})

    wanted = ["pytest"]
    if "setup.py" in files or "project" in declared or "build-system" in declared:
        wanted += ["-e", next((f".[{name}]" for name in _TEST_GROUPS if name in extras), ".")]
    # Spelled out, since the pip of most systems is too old for --group.
    group = next((groups[name] for name in _TEST_GROUPS if name in groups), ())
    wanted += [requirement for requirement in group if isinstance(requirement, str)]
    wanted += [word for file in files if _REQUIREMENTS.fullmatch(file) for word in ("-r", file)]
    return f"python3 -m venv .venv && .venv/bin/pip install {shlex.join(wanted)}"


def _git(folder: Path, *arguments: str, trouble: str = "cannot be read") -> str:
    # Without these options even `git status` writes to the repository.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder.expanduser()), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise BadSettings(f"--repo {folder} {trouble}.\n{done.stderr.decode(errors='replace')}".strip())
    return os.fsdecode(done.stdout)
