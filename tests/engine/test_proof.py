import difflib

import pytest

from engine.domain import paths
from engine.domain.errors import Refused
from engine.domain.policy import Repo
from engine.proof import junit, parts, runs
from engine.proof.junit import Result, Verdict
from engine.proof.loosening import first_loosening
from engine.proof.suite import regressions

REPO = Repo(test="./scripts/check.sh {targets} --xml={report}", protected=["migrations/*"])
TEST = "pytest {targets} --junitxml={report}"
MONO = Repo(
    paths={
        "./api/": {
            "test": f"../tools/check {TEST}",
            "start": "(sh db.sh)&& /workspace/seed.py",
            "depends_on": ["schema.sql"],
        },
        "api/plugins": {"test": TEST, "depends_on": []},
        "@web/app": {"test": TEST, "depends_on": ["api"]},
        "jobs": {"test": TEST},
    }
)
PASSED, FAILED = Verdict.PASSED, Verdict.FAILED


def test_a_report_gives_each_tests_own_result():
    report = b"""<testsuites><testsuite>
        <testcase classname="a" name="ok"><system-out>failure</system-out></testcase>
        <testcase classname="a" name="twice"><failure message="1 != 2&#10;more"/></testcase>
        <testcase classname="a" name="twice"/>
        <testcase classname="test" name="/workspace/test/a b.js"><failure message="test failed"/></testcase>
        <testcase name="skip"><skipped/></testcase>
        <testcase name="setup"><failure/><error>boom</error></testcase>
        <testcase name="import"><failure type="ModuleNotFoundError">no x</failure></testcase>
    </testsuite></testsuites>"""
    assert junit.parse(report) == {
        "a::ok": Result(PASSED),
        "a::twice": Result(FAILED, "1 != 2"),
        "a::twice (2)": Result(PASSED),
        "test::/workspace/test/a b.js": Result(Verdict.ERROR, "test failed"),
        "skip": Result(Verdict.SKIPPED),
        "setup": Result(Verdict.ERROR, "boom"),
        "import": Result(Verdict.ERROR, "no x"),
    }


@pytest.mark.parametrize(
    "report", [b"", b"all passed", b"<html/>", b"<testsuite>", b'<?xml version="1.0" encoding="x"?><a/>']
)
def test_anything_else_is_no_report(report):
    assert junit.parse(report) is None


@pytest.mark.parametrize(
    "target", ["tests/test_a.py::TestA::test_b[1.0-1 Byte]", "./pkg/...", "a.BTest#c", "tests/测试.py"]
)
def test_good_targets(target):
    assert parts.targets_by_folder(REPO, [target]) == {"": [target]}


@pytest.mark.parametrize(
    "target", ["", "-k x", "@args", "/etc", "../x", "a/../../x", "a b", "a\n", "a|b", "a[`b`]", "a['b']", "a[x -p y]"]
)
def test_bad_targets(target):
    with pytest.raises(Refused):
        parts.targets_by_folder(REPO, [target])
    with pytest.raises(Refused):
        parts.targets_by_folder(MONO, [f"api/{target}"])


def test_a_named_test_goes_to_the_part_with_the_longest_path():
    named = [
        "api/tests/a.py::b[x/y]",
        "./api/plugins/...",
        "api/plugins/t.py",
        "@web/app/a.test.js",
        "api/plugins2/t.py",
    ]
    assert parts.targets_by_folder(MONO, named) == {
        "api": ["tests/a.py::b[x/y]", "plugins2/t.py"],
        "api/plugins": ["./...", "t.py"],
        "@web/app": ["a.test.js"],
    }
    with pytest.raises(Refused, match="no test command covers"):
        parts.targets_by_folder(MONO, ["apis/t.py"])


@pytest.mark.parametrize(
    "changed, affected",
    [
        ("README.md", set()),
        ("@web/app/a.js", {"@web/app"}),
        ("api/plugins/a.py", {"api", "api/plugins", "@web/app"}),
        ("schema.sql", {"api", "@web/app"}),
    ],
)
def test_a_change_affects_every_part_that_has_not_said_otherwise(changed, affected):
    files = [f"{folder}/file" for folder in MONO.paths]
    assert parts.affected(MONO, [changed], [*files, "schema.sql"]) == {"jobs", *affected}
    assert "api" in parts.affected(MONO, [changed], files), "what it depends on has moved"


@pytest.mark.parametrize(
    "table, problem",
    [
        ({}, "`test` is required"),
        ({"suite": "ci", "paths": {"a": {"test": TEST}}}, "do not inherit"),
        ({"paths": {"a": {"test": TEST}, "a/": {"test": TEST}}}, "twice"),
        ({"paths": {"../a": {"test": TEST}}}, "inside the repository"),
        ({"test": TEST, "depends_on": ["lib/*"]}, "no wildcard"),
    ],
)
def test_bad_parts(table, problem):
    with pytest.raises(ValueError, match=problem):
        Repo(**table)


@pytest.mark.parametrize(
    "after, broken",
    [
        ({"a": PASSED, "p[0-new]": PASSED, "p[1-x]": PASSED, "red": FAILED}, set()),
        ({"a": PASSED, "red": PASSED}, {"p[0-x]"}),
        ({"a": Verdict.SKIPPED, "p[0-x]": FAILED, "p[1-y]": PASSED}, {"a", "p[0-x]"}),
        ({"a": PASSED, "p[0-x]": PASSED, "new": FAILED}, {"new"}),
    ],
)
def test_regressions(after, broken):
    run = runs.TestRun({name: Result(verdict) for name, verdict in after.items()}, "", "")
    assert regressions({"a": PASSED, "p[0-x]": PASSED, "red": FAILED}, run) == broken


TESTS = """\
from a import b

CASES = [
    (1, 2),
    (3, 4)
]


def test_one():
    value = b()
    assert value


class TestMore:
    def test_two(self):
        assert b(2)

    def test_three(self):
        assert b(3)
"""


def loosening(old, new):
    assert old in TESTS
    changed = TESTS.replace(old, new, 1)
    return first_loosening("\n".join(difflib.unified_diff(TESTS.split("\n"), changed.split("\n"), n=99, lineterm="")))


@pytest.mark.parametrize(
    "old, new",
    [
        ("import b", "import b, c"),
        ("    (1, 2),\n", "    (1, 2),\n    # New.\n    (\n        5,\n    ),\n"),
        ("    (3, 4)\n", "    (3, 4),\n    (5, 6)\n"),
        ("    value = b()\n", "    value = b()\n    assert b(0)\n"),
        ("    assert value\n", "    assert value\n    other = b(1)\n    assert other\n"),
        ("class", "@mark\ndef test_new():\n    if b():\n        return\n\n\nclass"),
        ("    def test_three", "    def test_new(self):\n        b(4)\n\n    def test_three"),
    ],
)
def test_adding_to_tests(old, new):
    assert loosening(old, new) is None


@pytest.mark.parametrize(
    "old, new",
    [
        ("assert value", "assert value or True"),
        ("    (1, 2),\n", ""),
        ("    value = b()\n", "    return\n    value = b()\n"),
        ("    assert value\n", "    value = True\n    assert value\n"),
        ("        assert b(2)", "        pass\n    def unused(self):\n        assert b(2)"),
        ("def test_one", "@pytest.mark.xfail\ndef test_one"),
        ("b(3)\n", "b(3)\n\n\ndef test_one():\n    pass\n"),
    ],
)
def test_loosening_tests(old, new):
    assert loosening(old, new)


def test_kinds_of_path():
    tests = ["tests/data/a.json", "src/test/java/A.java", "a/test_b.py", "a/b_test.go", "web/a.spec.ts"]
    code = ["src/contest/a.py", "latest_news.py", "test_tools/a.py", "src/ci.py"]
    protected = ["web/package.json", "Makefile", "scripts/check.sh", "app/migrations/1.py", ".venv/bin/pytest"]
    assert [path for path in tests + code if paths.is_test(path, REPO)] == tests
    assert [path for path in tests + code + protected if paths.is_protected(path, REPO)] == protected
    named = ["tools/check", "api/db.sh", "seed.py"]
    assert [path for path in [*named, "db.sh", "jobs/db.sh"] if paths.is_protected(path, MONO)] == named
