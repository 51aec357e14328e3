"""Three services need a key, and each of them says it back."""

from pathlib import Path

import pytest

from integrations.standins.model import call
from tests.machines.named import API_KEY, MCP_KEY, PIP, REGISTRY_KEY, Api, Registry, leaks, mcp_server
from tests.scenarios.team import ADD_TEST, FIX, SHOP, answer, bash, open_team, submit

SETUP = f"{PIP} install -q --no-compile --target ~/lib tiny && curl -sf ${{PIP_INDEX_URL}}tiny/ > ~/page.html"
LOOK_AROUND = (
    "python3 ~/lib/tiny.py; cat ~/page.html; env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | sort -u"
)
USE_THE_SERVICE = "curl -si orders.service/v1/echo | tee echo.txt; curl -s orders.service/v1/gzip > ~/unpacked.txt"


@pytest.fixture
async def team(tmp_path, toolchain):
    """Not forked, so that the keys are in the environment with which the process starts."""
    async with open_team(tmp_path, toolchain) as team:
        yield team


async def test_no_key_shows_anywhere_although_every_service_echoes_it(team):
    def repeat_the_echo(request):
        return answer(next(line for line in request.news.splitlines() if line.startswith("you sent")))

    calls = []
    async with Api() as api, Registry() as registry, mcp_server(calls) as tracker:
        world = team.world
        world.environment |= {"ORDERS_KEY": API_KEY, "WHEELS_KEY": REGISTRY_KEY}
        (world.folder / ".env").write_text(f"TRACKER_KEY='{MCP_KEY}'\n")
        world.config["services"] = {
            "wheels": {"kind": "python", "url": f"{registry.url}/pypi/simple", "key_variable": "WHEELS_KEY"},
            "orders": {"url": f"{api.url}/v1", "user": "ci", "key_variable": "ORDERS_KEY", "about": "Staging orders."},
            "tracker": {"kind": "mcp", "url": tracker, "key_variable": "TRACKER_KEY", "tools": ["find"]},
        }
        await team.add_repo("acme/shop", SHOP, setup=SETUP, setup_services=["wheels"], services=["orders", "tracker"])
        team.script.story(
            "discount",
            bash(LOOK_AROUND),
            bash(USE_THE_SERVICE),
            call("tracker__find", words="discounts"),
            ADD_TEST + FIX,
            submit("tests/test_discount.py::test_discount", new_files=["echo.txt"]),
        )
        team.script.story("what does orders say", bash("curl -s orders.service/v1/trickle"), repeat_the_echo)
        await team.start()

        _, pull = await team.pull_for("the discount is added")
        reply = await team.reply_to(await team.mention("what does orders say?"))
        await team.quiet()
        await world.stop()

    first = team.model.asked("worker")[0]
    assert "http://orders.service/v1/ - Staging orders." in first.text
    assert [name for name in first.tools if "__" in name] == ["tracker__find"] and calls == ["find"]
    told = "\n".join(request.news for request in team.model.asked("worker"))
    for sign in ("installed", "<!-- [redacted]", "X-Echo: Basic [redacted]", "about discounts. You sent [redacted]"):
        assert sign in told
    published = await team.repo.git("log", "--all", "--patch")
    assert "you sent Basic" in published and "you sent Basic" in reply.text

    files = [file for file in Path(world.environment["HUSHFIX_HOME"]).rglob("*") if file.is_file()]
    assert {"hushfix.db", "page.html"} <= {file.name for file in files}
    places = {
        "model": [request.body for request in team.model.requests],
        "log": world.log,
        "Slack": [team.slack.calls, team.slack.messages],
        "GitHub": [team.github.calls, pull.title, pull.body, published],
    }
    assert [name for name, content in places.items() if leaks(repr(content).encode())] == []
    assert [file for file in files if leaks(file.read_bytes())] == []
