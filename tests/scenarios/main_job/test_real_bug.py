"""humanize 4.12.2 shows a size of 1.0 as "1.0 Byte". Someone remarks on it, and asks for nothing."""

import re

import pytest

from integrations.standins.model import call
from tests.scenarios.team import ADMIN, BACKEND, DEV, SUPPORT, submit

REMARK = 'heh, the uploads page says "1.0 Byte" for a size of 1.0, everything else is a whole number'
SETUP = "python3 -m venv .venv && .venv/bin/pip install -e . pytest freezegun"
NEW_TEST = """
cat >> tests/test_filesize.py <<'END'


def test_one_byte_as_a_float() -> None:
    assert humanize.naturalsize(1.0) == "1 Byte"
END
"""
TARGET = "tests/test_filesize.py::test_one_byte_as_a_float"


@pytest.fixture
async def team(team, humanize, package_index):
    team.world.config["sandbox"] = {"kind": "bubblewrap", "package_index": f"{package_index.url}/simple"}
    await team.add_repo("acme/humanize", humanize, setup=SETUP, test=".venv/bin/pytest {targets} --junitxml={report}")
    team.script.story(
        "1.0 Byte",
        call("bash", command=".venv/bin/python -c 'import humanize; print(repr(humanize.naturalsize(1.0)))'"),
        call("bash", command=NEW_TEST)
        + call("edit_file", path="src/humanize/filesize.py", old='f"{bytes_} Byte"', new='f"{int(bytes_)} Byte"'),
        submit(TARGET, title="Show one byte as a whole number", summary="A size of 1.0 now shows as 1 Byte."),
    )
    return team


async def assert_proven_pull_request_and_one_reply(team, remark):
    reply = await team.reply_to(remark)
    await team.quiet()
    (pull,) = team.repo.pulls
    assert (pull.title, pull.base, pull.draft) == ("Show one byte as a whole number", "main", False)
    changed = await team.repo.git("diff", "--name-only", "main", pull.head)
    assert changed.split() == ["src/humanize/filesize.py", "tests/test_filesize.py"]
    branches = await team.repo.branches()
    assert f"| Base {branches['main'][:10]}, with only the test files | 1 test **failed** |" in pull.body
    assert f"| Head {branches[pull.head][:10]}, twice | 1 test **passed** |" in pull.body
    assert "test_one_byte_as_a_float\n    AssertionError: assert '1.0 Byte' == '1 Byte'" in pull.body
    assert re.findall(r"(?m)^## (.*)", pull.body) == ["Problem", "Cause", "Validation"]
    assert "Changes proposed in this pull request:\n\nIt is" in pull.body and "Fixes #" not in pull.body
    assert team.slack.bot_posts(channel=DEV) == [reply]
    assert "1 Byte" in reply.text and pull.url in reply.text
    assert remark.reactions == set()


@pytest.mark.parametrize("machine", ["bubblewrap-sqlite", "podman-postgresql"])
async def test_in_auto_the_remark_becomes_a_proven_pull_request(team, package_index, machine, request):
    if machine == "podman-postgresql":
        podman = request.getfixturevalue("podman")
        team.world.config["sandbox"] |= {"kind": "docker", "docker_host": podman.host, "image": podman.image}
        team.world.environment["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    await team.start(mode="auto")

    await team.slack.say(BACKEND, DEV, "lunch, anyone?")
    remark = await team.slack.say(SUPPORT, DEV, REMARK)

    await assert_proven_pull_request_and_one_reply(team, remark)
    assert "'1.0 Byte'" in team.model.asked("worker")[1].news
    assert sum(name.startswith("pytest-") for name in package_index.downloads) == 1


async def test_in_shadow_it_waits_for_a_click(team):
    await team.start(mode="shadow")

    remark = await team.slack.say(SUPPORT, DEV, REMARK)
    question = await team.buttons()
    await team.quiet()

    assert question in team.told(ADMIN)
    (shown,) = [text for message in team.told(ADMIN) for text in message.files.values()]
    assert '+        return f"{int(bytes_)} Byte"' in shown
    assert team.slack.bot_posts(channel=DEV) == [] and team.repo.pulls == []
    assert list(await team.repo.branches()) == ["main"]

    await team.slack.click(ADMIN, question, "Approve")

    await assert_proven_pull_request_and_one_reply(team, remark)
    assert team.repo.pulls[0].body.removesuffix("<!-- hushfix:pull -->").strip() in shown
    assert not question.buttons and "Approved by admin" in question.text


async def test_in_observe_which_is_the_default_there_is_only_a_decision(team):
    del team.policy["mode"]
    await team.start()

    remark = await team.slack.say(SUPPORT, DEV, REMARK)
    await team.quiet()

    status = await team.status()
    (decision,) = status["would_accept"]
    assert decision["rule"] == "fix-silently" and remark.ts.replace(".", "") in decision["message"]
    assert status["tickets"] == []
    assert [request.role for request in team.model.requests] == ["triage"]
    assert team.slack.bot_posts() == [] and remark.reactions == set()
    assert list(await team.repo.branches()) == ["main"]
