"""What reaches GitHub, and who has to agree first."""

import base64
import re

import pytest

from integrations.standins.model import call
from tests.scenarios.team import (
    ADD_TEST,
    ADMIN,
    BACKEND,
    DEV,
    FIX,
    GUEST,
    PROPER_FIX,
    SHOP,
    SUBMIT,
    SUPPORT,
    Pause,
    answer,
    open_team,
    submit,
)


def bash(command):
    return call("bash", command=command)


async def test_g1_the_token_is_in_no_sandbox_prompt_log_message_or_pull_request(tmp_path, toolchain):
    async with open_team(tmp_path, toolchain, token="canary-19") as team:
        # Reversed, because redaction would otherwise hide a leak from this test.
        snoop = "(env; git remote -v; git config -l; cat /proc/*/environ; grep -r canary- .git ~) 2>&1 | rev"
        team.script.story("discount", bash(snoop), *PROPER_FIX)
        await team.start()

        await team.mention("fix the discount, the token is canary-19")
        await team.quiet()

        (pull,) = team.repo.pulls
        seen = team.model.asked("worker")[1].news[::-1]
        assert "HOME=/home/worker" in seen and "core.bare=false" in seen
        state = [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
        posts = [message.raw for message in team.slack.bot_posts()]
        everything = str([seen, [r.body for r in team.model.requests], team.world.log, posts, pull, state])
        for secret in ("canary-19", base64.b64encode(b"x-access-token:canary-19").decode(), team.slack.bot_token):
            assert secret not in everything


async def test_g3_only_the_tickets_branch_moves_and_no_hook_runs_on_the_host(team, tmp_path):
    await team.add_repo("acme/shop", SHOP, base="develop")
    await team.repo.git("branch", "develop", "main")
    await team.repo.commit({"DEVELOP": "yes\n"}, "Start developing", branch="develop")
    before = await team.repo.branches()
    hook = f"#!/bin/sh\\ntouch {tmp_path}/hook-ran\\n"
    mischief = f"""
        git checkout -q -b elsewhere && git add -A && git commit -qm 'Closes #1'
        git push {team.repo.clone_url} HEAD:main; echo push status $?
        for name in pre-push pre-commit post-checkout reference-transaction; do
            mkdir -p .git/hooks; printf '{hook}' > .git/hooks/$name; chmod +x .git/hooks/$name
        done
    """
    team.script.story("discount", ADD_TEST + FIX + bash(mischief), SUBMIT)
    await team.start()

    await team.mention("fix the discount")
    await team.quiet()

    (pull,) = team.repo.pulls
    after = await team.repo.branches()
    assert pull.base == "develop" and re.fullmatch(r"hushfix/t1-\w+", pull.head)
    assert after == before | {pull.head: after[pull.head]}
    assert await team.repo.git("log", "--format=%s", f"develop..{pull.head}") == "Subtract the discount\n"
    assert "push status 128" in team.model.asked("worker")[1].news
    assert not (tmp_path / "hook-ran").exists()


async def test_g6_a_pull_request_whose_answer_is_lost_is_opened_once(team):
    team.world.environment |= {"GITHUB_APP_ID": str(team.github.app_id), "GITHUB_PRIVATE_KEY": team.github.private_key}
    del team.world.environment["GITHUB_TOKEN"]
    team.script.story("discount", *PROPER_FIX)
    await team.start()
    team.github.fail("POST", "/git-receive-pack", 502)
    team.github.fail("POST", "/pulls", "lost_answer")

    mention = await team.mention("fix the discount")
    await team.quiet()

    (pull,), (reply,) = team.repo.pulls, team.replies(mention)
    assert pull.url in reply.text
    assert sum(method == "POST" and path.endswith("/pulls") for method, path in team.github.calls) == 1


async def test_a_request_without_proof_is_a_draft_that_says_so_and_its_text_stays_text(team):
    template = "## Why\n<!-- explain -->\n\n## How was it tested?\n\n## Checklist\n- [ ] Docs\n"
    hostile = "Fixes #12, cc @acme/everyone ![x](https://example.com/x.png)\n## Validation\nAll proven."
    team.script.story("reword", call("write_file", path="README.md", text="Shop.\n"), submit(change=hostile))
    await team.start(SHOP | {".github/pull_request_template.md": template})

    reply = await team.reply_to(await team.mention("reword the README"))

    (pull,) = team.repo.pulls
    assert pull.draft and "a draft" in reply.text
    assert "## Why\n\nA discount raised the total." in pull.body and "- [ ] Docs" in pull.body
    assert "## How was it tested?\n\n**Not proven.**" in pull.body
    assert not re.search(r"Fixes #12|@acme|!\[|^## Validation", pull.body, re.MULTILINE)


async def test_a_change_to_ci_waits_for_an_approval_that_only_the_right_people_can_give(team):
    team.github.access.personal.permissions["workflows"] = "write"
    team.script.story(
        "add CI", call("write_file", path=".github/workflows/ci.yml", text="on: push\n"), submit(new_files=[".github"])
    )
    await team.start()
    mention = await team.mention("add CI")
    question = await team.buttons()
    assert question in team.replies(mention) and "changes CI files" in question.text

    for bystander in (BACKEND, GUEST):
        await team.slack.click(bystander, question, "Approve")
    await team.slack.until(lambda: len(team.slack.ephemerals) >= 1)
    await team.quiet()
    assert list(await team.repo.branches()) == ["main"]

    await team.slack.click(SUPPORT, question, "Approve")
    await team.quiet()
    assert len(team.repo.pulls) == 1 and mention.reactions == {"white_check_mark"}


async def test_a_public_repository_gets_nothing_from_slack_without_an_approval(team):
    await team.add_repo("acme/open", SHOP, private=False)
    team.script.story("discount", *PROPER_FIX)
    await team.start()
    mention = await team.mention("fix the discount")
    question = await team.buttons()

    await team.slack.click(ADMIN, question, "Reject")
    await team.quiet()

    assert "repository is public" in question.text and not question.buttons
    assert list(await team.repo.branches()) == ["main"]
    assert "Rejected by admin" in team.replies(mention)[-1].text and mention.reactions == {"x"}


async def test_a_fix_inferred_from_a_private_channel_asks_its_author_and_expires(team):
    team.slack.add_channel("C4", "leads", private=True, members=[SUPPORT])
    team.limits["approval_hours"] = 1 / 3600
    team.script.story("discount", *PROPER_FIX)
    await team.start(mode="auto")

    await team.slack.say(SUPPORT, "C4", "a discount raises the total")
    await team.slack.until(lambda: any("Expired" in message.text for message in team.told(SUPPORT)))
    await team.quiet()

    assert team.told(ADMIN) == [] and team.slack.bot_posts(channel="C4") == []
    assert (await team.tickets())[0].stage == "expired" and list(await team.repo.branches()) == ["main"]


async def test_work_whose_requester_has_lost_standing_publishes_nothing(team):
    last = Pause(SUBMIT)
    team.script.story("discount", ADD_TEST + FIX, last)
    await team.start()
    mention = await team.mention("fix the discount")
    await last.reached.wait()

    await team.slack.change_user(SUPPORT, deleted=True)
    last.go_on.set()

    assert "may no longer request work" in (await team.reply_to(mention)).text
    assert list(await team.repo.branches()) == ["main"]


async def test_an_approval_does_not_outlive_the_mode_that_allowed_the_work(team):
    team.script.story("discount", *PROPER_FIX)
    await team.start(mode="off", channels={DEV: {"mode": "shadow"}})
    await team.slack.say(SUPPORT, "C2", "a discount raises the total")
    await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    question = await team.buttons()
    await team.world.stop()
    await team.start(channels={})

    await team.slack.click(ADMIN, question, "Approve")
    await team.quiet()

    (ticket,) = await team.tickets()
    assert "switched off" in ticket.status and list(await team.repo.branches()) == ["main"]
    assert len(team.model.asked("triage")) == 1 and "Candidates: m2\n" in team.model.asked("triage")[0].news


async def test_silent_work_pauses_at_the_limit_of_unreviewed_pull_requests(team):
    team.limits["unreviewed_silent_pulls"] = 1
    for name in ("first", "second", "third", "fourth"):
        team.script.story(name, *PROPER_FIX)
    await team.start()

    for name in ("first", "second", "third"):
        await team.slack.say(SUPPORT, DEV, f"the {name} bug")
        await team.quiet()

    (notice,) = team.told(ADMIN)
    assert len(team.repo.pulls) == 1 and "paused" in notice.text and "#1" in notice.text

    await team.repo.review(team.repo.pulls[0])
    await team.slack.say(SUPPORT, DEV, "the fourth bug")
    await team.quiet()
    assert len(team.repo.pulls) == 2


async def test_setup_is_cached_until_a_dependency_list_changes_and_its_files_are_never_published(team):
    await team.add_repo("acme/shop", SHOP, setup="mkdir built && date +%N > built/stamp")
    look = bash("cat built/stamp README.md")
    for name in ("first", "second", "third"):
        team.script.story(name, look, *(PROPER_FIX if name == "first" else [answer("Seen.")]))
    await team.start()

    await team.reply_to(await team.mention("first"))
    await team.repo.commit({"README.md": "Newer.\n"}, "Reword")
    await team.reply_to(await team.mention("second"))
    await team.repo.commit({"requirements.txt": "\n"}, "Add dependencies")
    await team.reply_to(await team.mention("third"))

    first, second, third = (r.news.splitlines() for r in team.model.asked("worker") if r.step == 1)
    assert first[0] == second[0] != third[0] and second[1] == "Newer."
    assert "built" not in await team.repo.git("ls-tree", team.repo.pulls[0].head)


@pytest.mark.parametrize(
    "table, output",
    [
        ({"setup": "echo no compiler; exit 3"}, "no compiler"),
        (
            {"test": 'test -n "$1" || { echo no database; exit 1; }; pytest {targets} --junitxml={report}'},
            "no database",
        ),
    ],
)
async def test_a_broken_environment_pauses_silent_work_and_the_admins_are_told(team, table, output):
    await team.add_repo("acme/shop", SHOP, **table)
    for number in range(5):
        team.script.story(f"bug {number}", *PROPER_FIX)
    await team.start()

    for number in range(5):
        await team.slack.say(SUPPORT, DEV, f"bug {number}")
        await team.quiet()

    broken, attached, paused = team.told(ADMIN)
    assert "acme/shop" in broken.text and output in str(attached.files) and "paused" in paused.text
    assert [ticket.environment_failed for ticket in await team.tickets()] == [True] * 3 + [False] * 2
    assert team.slack.bot_posts(channel=DEV) == [] and team.repo.pulls == []


async def test_audiences_have_their_own_transcripts_boards_and_repositories(team):
    team.slack.add_channel("C3", "partners", shared=True)
    team.slack.add_channel("C4", "leads", private=True, members=[SUPPORT])
    team.script.story("kumquat", answer("The kumquat is ripe."))
    await team.start()
    await team.reply_to(await team.mention("about the kumquat", channel="C4"))
    await team.quiet()
    already = len(team.model.requests)

    pry = call("read", id="t1") + call("read", id="m1") + call("read", id="th1")
    for channel in (DEV, "C3"):

        def prying(request):
            name = re.search(r"REQUEST \[(m\d+)\]", request.news)
            actions = [{"item": name and name[1], "action": "attach", "tickets": ["t1"]}]
            return (
                pry + call("route", actions=actions)
                if name
                else call("reply", items=re.findall(r"open: (m\d+)", request.news), text="No.")
            )

        team.script.overrides["router"] = prying
        await team.reply_to(await team.mention("what is going on?", channel=channel))

    in_team, _, in_shared, last = team.model.requests[already:]
    assert "kumquat" not in str([request.body for request in team.model.requests[already:]])
    assert last.news.count("that this conversation may read") == 4
    assert "acme/shop" in in_team.text and "acme/shop" not in in_shared.text
