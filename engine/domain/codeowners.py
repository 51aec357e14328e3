"""Who owns which files, by a CODEOWNERS file."""

import re
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")

_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?")


def owners(text: str, paths: Iterable[str]) -> list[str]:
    """Each path's owners, by the last line that matches it. Those named by mail address are left out."""
    rules = []
    for line in text.splitlines():
        pattern, *names = re.split(r"(?<!\\)\s+", re.sub(r"(^|\s)#.*", "", line).strip())
        if pattern and not pattern.startswith("!"):
            with suppress(ValueError):  # GitHub too skips a line that it cannot read.
                rules.append((pattern, GitIgnoreSpec.from_lines([pattern]), [*filter(_OWNER.fullmatch, names)]))
    found: list[str] = []
    for path in paths:
        found += next((names for pattern, spec, names in reversed(rules) if _matches(pattern, spec, path)), [])
    return [name.lower() for name in found]


def _matches(pattern: str, spec: GitIgnoreSpec, path: str) -> bool:
    # Unlike in .gitignore, `docs/*` stops at the files directly in docs.
    is_too_deep = pattern.endswith("/*") and "**" not in pattern and path.count("/") > pattern.lstrip("/").count("/")
    return not is_too_deep and spec.match_file(path)
