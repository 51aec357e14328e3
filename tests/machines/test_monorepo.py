"""From a complaint to a proven pull request, in a repository with a database, two languages and a flaky test."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from integrations.standins.model import call
from tests.machines.dice import Dice
from tests.machines.joined import join_command
from tests.machines.scenes import code_for_pool, let_machines_join
from tests.postgres import INITDB
from tests.scenarios.team import DEV, SUPPORT, submit

PROGRAMS = Path(INITDB or "").parent
MONOREPO = {
    "api/schema.sql": "create table orders (cents int, refunded bool);\n",
    "api/start-db.sh": f"""\
set -e
cp -r ~/database /tmp/database
{PROGRAMS}/pg_ctl --pgdata=/tmp/database --log=/tmp/database.log --options='-F -k /tmp' --wait start
{PROGRAMS}/psql --host=localhost postgres --file=schema.sql
""",
    "api/orders.py": f"""\
import subprocess


def sql(statement):
    psql = ["{PROGRAMS}/psql", "--host=localhost", "-qAtc", statement, "postgres"]
    return subprocess.check_output(psql, text=True).strip()


def revenue():
    return int(sql("select sum(cents) from orders"))
""",
    "api/tests/test_orders.py": """\
from urllib.request import urlopen

from orders import revenue, sql


def test_revenue():
    sql("truncate orders; insert into orders values (100, false), (50, false)")
    assert revenue() == 150


def test_rates():
    assert urlopen("http://dice.service/rates").read() == b"P"
""",
    "web/price.js": "exports.price = (cents) => `$${cents / 100}`;\n",
    "web/test/price.test.js": """\
const { test } = require("node:test");
const assert = require("node:assert");
const { price } = require("../price.js");

test("cents", () => assert.strictEqual(price(125), "$1.25"));
""",
}
PARTS = {
    "api": {"test": "pytest {targets} --junitxml={report}", "start": "sh start-db.sh", "depends_on": []},
    "web": {"test": "node --test --test-reporter=junit --test-reporter-destination={report} {targets}"},
}
REFUNDS = """\
from orders import revenue, sql


def test_refunds():
    sql("truncate orders; insert into orders values (100, false), (50, true)")
    assert revenue() == 100
"""
ZEROS = MONOREPO["web/test/price.test.js"] + 'test("zeros", () => assert.strictEqual(price(150), "$1.50"));\n'


@pytest.mark.parametrize("on_the_pool", [False, True], ids=["local", "joined"])
async def test_each_language_gets_its_proven_pull_request(team, tmp_path, on_the_pool):
    if not PROGRAMS.is_relative_to("/usr") or not shutil.which("node", path="/usr/bin:/usr/local/bin"):
        pytest.skip("PostgreSQL and Node are not both under /usr")
    fix_api = call("write_file", path="api/tests/test_refunds.py", text=REFUNDS) + call(
        "edit_file", path="api/orders.py", old="from orders", new="from orders where not refunded"
    )
    fix_web = call("write_file", path="web/test/price.test.js", text=ZEROS) + call(
        "edit_file", path="web/price.js", old="cents / 100", new="(cents / 100).toFixed(2)"
    )
    team.script.story("refunds", fix_api, submit("api/tests/test_refunds.py::test_refunds"))
    team.script.story("prices", fix_web, submit("web/test/price.test.js"))
    let_machines_join(team, local=not on_the_pool)
    async with Dice() as dice, AsyncExitStack() as stack:
        dice.lend_to(team)
        dice.load(rates="PF")
        setup = f"{PROGRAMS}/initdb --no-sync --locale=C ~/database"
        await team.add_repo("acme/mono", MONOREPO, setup=setup, paths=PARTS, services=["dice"])
        del team.world.config["repos"]["acme/mono"]["test"]
        await team.start(mode="auto")
        if on_the_pool:
            member = await stack.enter_async_context(join_command(team.world.address, tmp_path / "member"))
            await member.connect(
                "--code", await code_for_pool(team, "big"), "--config", team.world.folder / "hushfix.toml"
            )

        replies = []
        for complaint in ("refunds still count as revenue", "prices show as $1.5"):
            remark = await team.slack.say(SUPPORT, DEV, complaint)
            await team.quiet()
            replies += team.replies(remark)

    api, web = team.repo.pulls
    assert [api.url in replies[0].text, web.url in replies[1].text] == [True, True]
    assert team.slack.bot_posts(channel=DEV) == replies
    assert "api: tests.test_refunds::test_refunds\n    assert 150 == 100" in api.body
    assert "Suite of `api` on the head, also with the base's own test files | 2 tests passed before" in api.body
    assert "Suite of `web` on the head" in api.body
    assert "api: tests.test_orders::test_rates" in api.body.partition("Set aside as flaky")[2]
    assert "web: test::zeros" in web.body and "flaky" not in web.body
    assert "Suite of `api` | Not run" in web.body
    brief = team.model.asked("worker")[0].text
    assert "(cd api || exit; sh start-db.sh)" in brief and "(cd web || exit; node --test" in brief
