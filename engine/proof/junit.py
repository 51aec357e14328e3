"""Each test's result, from a JUnit report."""

import re
from dataclasses import dataclass
from enum import StrEnum
from xml.etree import ElementTree

from engine.domain.wording import one_line
from engine.workspace.commands import without_colours

# A test that fails because something is not there yet shows that code was added, not that a bug was fixed.
_MISSING_CODE = re.compile(r"\s*(ImportError|ModuleNotFoundError|(Error: )?Cannot find module)\b")


class Verdict(StrEnum):
    """From best to worst."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    ERROR = "could not run"


@dataclass(frozen=True, slots=True)
class Result:
    verdict: Verdict
    message: str = ""


def parse(report: bytes) -> dict[str, Result] | None:
    """None if this is no report. Of several results under one name, the worst counts."""
    try:
        root = ElementTree.fromstring(report)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    if root.tag not in ("testsuites", "testsuite"):
        return None
    order = list(Verdict)
    results: dict[str, Result] = {}
    for case in root.iter("testcase"):
        name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
        result = _result(case)
        results[name] = max(results.get(name, result), result, key=lambda found: order.index(found.verdict))
    return results


def _result(case: ElementTree.Element) -> Result:
    for tag, verdict in (("error", Verdict.ERROR), ("failure", Verdict.FAILED), ("skipped", Verdict.SKIPPED)):
        if (found := case.find(tag)) is not None:
            message = without_colours(found.get("message") or found.text or "")
            if verdict is Verdict.FAILED and any(map(_MISSING_CODE.match, (message, found.get("type", "")))):
                verdict = Verdict.ERROR
            return Result(verdict, one_line(message.strip().partition("\n")[0], 300))
    return Result(Verdict.PASSED)
