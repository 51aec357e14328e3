"""Each test's result, from a JUnit report."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from engine.domain.wording import one_line
from engine.workspace.commands import without_colours

# A test that fails because something is not there yet shows that code was added, not that a bug was fixed.
_MISSING_CODE = re.compile(
    r"\s*(ImportError|ModuleNotFoundError|AttributeError: module \S+ has no attribute|(Error: )?Cannot find module)\b"
)
# JavaScript's runners report a file that cannot be loaded as a failed test of that name.
_WHOLE_FILE = re.compile(r"(/workspace/.*|\S+)\.[cm]?[jt]sx?")


class Verdict(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    ERROR = "could not run"


@dataclass(frozen=True, slots=True)
class Result:
    verdict: Verdict
    message: str = ""


def parse(report: bytes) -> dict[str, Result] | None:
    """None if this is no report. Tests that share a name are numbered, so that none hides another."""
    try:
        root = ElementTree.fromstring(report)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    if root.tag not in ("testsuites", "testsuite"):
        return None
    results: dict[str, Result] = {}
    seen = Counter[str]()
    for case in root.iter("testcase"):
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        seen[name] += 1
        results[name if seen[name] == 1 else f"{name} ({seen[name]})"] = _result(case)
    return results


def _result(case: ElementTree.Element) -> Result:
    for tag, verdict in (("error", Verdict.ERROR), ("failure", Verdict.FAILED), ("skipped", Verdict.SKIPPED)):
        if (found := case.find(tag)) is not None:
            message = without_colours(found.get("message") or found.text or "")
            is_missing = any(map(_MISSING_CODE.match, (message, found.get("type", ""))))
            if verdict is Verdict.FAILED and (is_missing or _WHOLE_FILE.fullmatch(case.get("name", ""))):
                verdict = Verdict.ERROR
            return Result(verdict, one_line(message.strip().partition("\n")[0], 300))
    return Result(Verdict.PASSED)
