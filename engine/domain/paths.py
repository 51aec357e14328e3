"""What kind of file a path in a repository is."""

import posixpath
import re
from fnmatch import translate
from functools import cache

from engine.domain.machine import WORKSPACE
from engine.domain.policy import Repo

# A pattern matches a path's end, from any folder; `*` also crosses folders.
_TEST_FOLDERS = ("test/*", "tests/*", "__tests__/*", "spec/*", "testdata/*", "__snapshots__/*")
_TEST_NAMES = ("test_*", "tests.py", "conftest.py", "*_test.*", "*_spec.*", "*.test.*", "*.spec.*")
_CI = (
    ".github/workflows/*", ".github/actions/*", "action.yml", "action.yaml", ".gitlab-ci.yml", ".circleci/*",
    ".buildkite/*", ".ci/*", "ci/*", ".travis.yml", ".drone.yml", ".woodpecker*", "jenkinsfile*",
    "azure-pipelines*", "bitbucket-pipelines.yml", "cloudbuild.y*ml", "appveyor.yml", ".pre-commit-config.yaml",
)  # fmt: skip
_DEPENDENCIES = (
    "pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements*.in", "constraints*.txt",
    "pipfile", "environment.y*ml", "*.lock", "package.json", "package-lock.json", "npm-shrinkwrap.json",
    "pnpm-*.yaml", ".npmrc", "go.mod", "go.sum", "cargo.toml", "gemfile", "*.gemspec", "pom.xml",
    "*.gradle", "*.gradle.kts", "composer.json", "*.csproj", "mix.exs", ".gitmodules",
)  # fmt: skip
_TEST_RUNNER = (
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "noxfile.py",
    "sitecustomize.py", "usercustomize.py", "*.pth", "makefile", "justfile", "jest.config.*", "jest.setup.*",
    "vitest.config.*", "vite.config.*", ".mocharc*", "karma.conf.*", "playwright.config.*", "phpunit.xml*",
    ".rspec", ".venv/*", "venv/*", "node_modules/*",
)  # fmt: skip
_HOUSE_RULES = (".github/*", ".gitattributes", ".gitignore", "codeowners", "agents.md", "claude.md")
_HOUSE_RULES_OF_AGENTS = (".agents/*", ".claude/*")
_SKILL = re.compile(r"\.(agents|claude|github)/skills/[^/]+/SKILL\.md", re.IGNORECASE)


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and _compiled(patterns).match("/" + path.lower()) is not None


@cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate("*/" + pattern.lower()) for pattern in patterns))


def is_test(path: str, repo: Repo) -> bool:
    if repo.test_files:
        return _matches(path, repo.test_files)
    return _matches(path, _TEST_FOLDERS) or _matches(path.rpartition("/")[2], _TEST_NAMES)


def is_ci(path: str) -> bool:
    return _matches(path, _CI)


def is_input_of_setup(path: str, repo: Repo) -> bool:
    return _matches(path, _DEPENDENCIES + repo.setup_inputs) or is_named_in(path, repo.setup)


def is_skill(path: str) -> bool:
    return path[0] == "." and _SKILL.fullmatch(path) is not None


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def is_named_in(path: str, command: str, folder: str = "") -> bool:
    """`folder` is where the command runs."""
    return path in _named(command, folder)


@cache
def _named(command: str, folder: str) -> frozenset[str]:
    words = re.findall(r"""[^\s='";&|<>()`]+""", command)
    return frozenset(posixpath.relpath(posixpath.join(WORKSPACE, folder, word), WORKSPACE) for word in words)


def is_protected(path: str, repo: Repo) -> bool:
    """Whether silent work must leave it alone."""
    built_in = (*_CI, *_DEPENDENCIES, *_TEST_RUNNER, *_HOUSE_RULES, *_HOUSE_RULES_OF_AGENTS)
    return (
        _matches(path, (*built_in, *repo.setup_inputs, *repo.protected))
        or is_named_in(path, repo.setup)
        or any(is_named_in(path, f"{part.test} {part.start}", folder) for folder, part in repo.parts.items())
    )
