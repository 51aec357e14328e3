"""Looking after a pull request, from its first review to its merge."""

import asyncio
import re
import subprocess

import pytest

from integrations.standins.model import call
from integrations.standins.model.script import id_of, open_items
from tests.scenarios.continuity.moves import answering, resubmit, write
from tests.scenarios.team import (
    ADD_TEST,
    ADMIN,
    BACKEND,
    CART,
    DEV,
    FIX,
    GIVE_UP,
    NOTHING,
    OPS,
    PROPER_FIX,
    REVIEWER,
    SHOP,
    SUBMIT,
    SUPPORT,
    Pause,
    answer,
    bash,
    submit,
)


async def test_a_is_asked_in_slack_changed_to_b_on_github_and_another_channel_hears_of_b(team, database_url):
    team.world.environment["DATABASE_URL"] = database_url
    clamp = call("edit_file", path="cart.py", old="sum(prices) - discount", new="max(0, sum(prices) - discount)")
    team.script.story("discount", *PROPER_FIX, clamp, resubmit(summary="The total is now clamped at zero."))

    def from_the_board(request):
        for _, name, words in open_items(request):
            if "which approach" in words:
                return call("reply", items=[name], text=re.search(r"\[t1\].*Latest: (.*)", request.news)[1])
        return None

    team.script.overrides["router"] = from_the_board
    await team.start()
    mention, pull = await team.pull_for("fix the discount by plain subtraction")

    await team.repo.comment(pull, REVIEWER, "Better clamp the total at zero instead.")
    await team.quiet()
    reply = await team.reply_to(await team.mention("which approach did you take?", sender=BACKEND, channel=OPS))

    changing = team.model.asked("worker")[2]
    assert "by plain subtraction" in changing.text and "clamp the total" in changing.news
    assert "max(0," in await team.repo.git("show", f"{pull.head}:cart.py")
    assert reply.text == "The total is now clamped at zero."
    assert len(await team.tickets()) == len(team.repo.pulls) == len(team.replies(mention)) == 1
    assert "clamped at zero" in pull.comments[-1].body


@pytest.mark.parametrize("how", ["webhook", "polling"])
async def test_g8_a_request_for_changes_is_one_turn_one_commit_and_a_reply_to_each_comment(team, how):
    remarks = [
        ("cart.py", 2, "Explain the sign."),
        ("tests/test_discount.py", 4, "Name it better."),
        ("tests/test_discount.py", 5, "Why 7?"),
    ]

    def mend(request):
        replies = [{"message": id_of(request, text), "text": f"Done: {text} @everyone"} for _, _, text in remarks]
        return resubmit(commit="Explain the sign", replies=replies, change="It is subtracted, and a comment says why.")

    explain = call("edit_file", path="cart.py", old="- discount", new="- discount  # Money off.")
    team.script.story("discount", *PROPER_FIX, explain + resubmit(), mend)
    team.github.copies = 2
    if how == "polling":
        del team.world.environment["GITHUB_WEBHOOK_SECRET"]
        team.world.config["github"]["poll_seconds"] = 0.3
    await team.start()
    mention, pull = await team.pull_for("fix the discount")
    asked_before = len(team.model.asked("router"))

    review = await team.repo.review(pull, REVIEWER, "CHANGES_REQUESTED", "Nits", comments=remarks)
    await team.github.until(lambda: len(team.repo.bot_comments) == 4)
    await team.quiet()

    _, _, seen, reminded = team.model.asked("worker")
    assert all(text in seen.news and path in seen.news for path, _, text in remarks) and "line 5" in seen.news
    assert "each review comment needs" in reminded.news
    for comment in review.comments:
        (reply,) = comment.replies
        assert reply.body.startswith(f"Done: {comment.body}") and "@everyone" not in reply.body
        assert comment.reactions == {"rocket"}
    head = await team.head_of(pull)
    assert (await team.repo.git("log", "--format=%s", f"main..{head}")).splitlines() == [
        "Explain the sign",
        "Subtract the discount",
    ]
    assert head[:10] in pull.body and "a comment says why" in pull.body and pull.requested_reviewers == [REVIEWER]
    assert len(team.model.asked("router")) == asked_before and len(team.replies(mention)) == 1
    assert await team.unanswered() == 0


async def test_a_review_of_a_silent_fix_is_answered_but_lifts_the_bar_for_no_later_repair(team):
    sweeping = write("requirements.txt", "linter\n") + resubmit(new_files=["requirements.txt"])
    team.script.story("discount", *PROPER_FIX, answer("Because a discount is money off."), sweeping, GIVE_UP)
    await team.start()
    remark = await team.slack.say(SUPPORT, DEV, "a discount raises the total")
    await team.quiet()
    (pull,) = team.repo.pulls
    head = await team.head_of(pull)

    review = await team.repo.review(pull, REVIEWER, "COMMENTED", comments=[("cart.py", 2, "Why minus?")])
    await team.quiet()
    await team.repo.check(head, "lint", "failure", "no linter is installed")
    await team.quiet()
    assert "may not change requirements.txt" in team.model.asked("worker")[-1].news and await team.head_of(pull) == head
    await team.repo.review(pull, REVIEWER, "APPROVED", "Looks good")
    await team.repo.merge(pull)
    await team.quiet()

    assert team.repo.bot_comments == review.comments[0].replies and "Because a" in team.repo.bot_comments[0].body
    assert len(team.model.asked("worker")) == 5 and len(team.replies(remark)) == 1
    assert [ticket.stage for ticket in await team.tickets()] == ["merged"]


async def test_g7_ci_gets_one_attempt_a_commit_and_a_cap_and_what_fails_on_the_base_is_not_chased(team):
    team.limits["ci_repairs"] = 2
    repairs = [bash(f"echo {number} >> README.md") + resubmit(commit=f"Repair {number}") for number in range(5)]
    team.script.story("discount", *PROPER_FIX, *repairs)
    team.github.copies = 2
    await team.start(mode="off")
    await team.repo.check((await team.repo.branches())["main"], "e2e", "failure", "browser timed out")
    mention, pull = await team.pull_for("fix the discount")

    for round_ in range(3):
        if round_ == 2:
            await team.world.stop()
            await team.world.start()
        head = await team.head_of(pull)
        await team.repo.check(head, "e2e", "failure", "browser timed out")
        await team.repo.check(head, "lint", "failure", f"cart.py:2: E{round_} too clever")
        await team.quiet()
    await team.repo.check(head, "types", "failure", "no overload")
    await team.quiet()

    turns = team.model.asked("worker")[2:]
    assert [re.findall(r"E(\d) too clever", turn.news) for turn in turns] == [["0"], ["1"]]
    assert not team.model.asked("worker", "browser timed out")
    (on_github,), (_, notice) = team.repo.bot_comments, team.replies(mention)
    assert "“e2e” fails on the base branch too" in on_github.body
    assert "“lint” still fails" in notice.text and "2 repairs" in notice.text


async def test_g9_a_commit_that_a_person_pushes_while_the_worker_is_busy_survives(team):
    busy = Pause(write("README.md", "A shop with discounts.\n") + resubmit())
    team.script.story("discount", *PROPER_FIX, busy, bash("cat NOTES ignored.log README.md"), resubmit())
    await team.start(SHOP | {".gitignore": "*.log\n"})
    mention, pull = await team.pull_for("fix the discount")
    await team.mention("and document it", thread=mention)
    await busy.reached.wait()

    theirs = await team.repo.commit({"NOTES": "mine\n", "ignored.log": "kept\n"}, "Add notes", branch=pull.head)
    busy.go_on.set()
    await team.quiet()

    *_, told, looked = team.model.asked("worker")
    assert "A person has pushed" in told.news and "Add notes" in told.news
    assert looked.news.startswith("mine\nkept\nA shop with discounts.")
    assert (await team.repo.git("rev-parse", f"{pull.head}^")).strip() == theirs
    assert (await team.repo.git("diff", "--name-only", theirs, pull.head)).split() == ["README.md"]


async def test_a_push_that_wins_the_race_with_ours_sends_the_worker_back(team):
    team.script.story(
        "discount",
        *PROPER_FIX,
        write(".github/ci.txt", "x\n") + resubmit(new_files=[".github"]),
        resubmit(new_files=[".github"]),
    )
    await team.add_repo("acme/open", SHOP, private=False)
    await team.start()
    mention = await team.mention("fix the discount")
    await team.slack.click(SUPPORT, await team.buttons(), "Approve")
    await team.quiet()
    (pull,) = team.repo.pulls
    await team.mention("one more file", thread=mention)
    question = await team.buttons()

    theirs = await team.repo.commit({"NOTES": "mine\n"}, "Add notes", branch=pull.head)
    await team.slack.click(SUPPORT, question, "Approve")
    await team.quiet()

    assert "someone pushed to your branch first" in team.model.asked("worker")[-1].news
    assert (await team.repo.git("rev-parse", f"{pull.head}^")).strip() == theirs


async def test_a_conflict_is_merged_away_and_a_force_push_that_drops_the_merge_reverts_nothing(team):
    rounded = CART.replace("sum(prices) + discount", "round(sum(prices) + discount, 2)")
    resolve = write("cart.py", rounded.replace("+ d", "- d")) + resubmit()
    team.script.story("discount", *PROPER_FIX, resubmit(), resolve, call("update_base"), resolve)
    await team.start()
    mention, pull = await team.pull_for("fix the discount")
    first = await team.head_of(pull)

    base = await team.repo.commit({"cart.py": rounded, "NEWS": "Rounded.\n"}, "Round the total")
    await team.model.until(lambda: len(team.model.asked("worker")) == 4, timeout=60)
    await team.quiet()
    _, _, told, refused = team.model.asked("worker")
    assert "conflicts to resolve in: cart.py" in told.news and "conflict markers are left" in refused.news
    assert (await team.repo.git("log", "-1", "--format=%P", pull.head)).split() == [first, base]
    assert f"Base {base[:10]}" in pull.body and len(team.replies(mention)) == 1 and team.repo.bot_comments == []

    await team.repo.git("update-ref", f"refs/heads/{pull.head}", first)
    theirs = await team.repo.commit({"NOTES": "mine\n"}, "From an old checkout", branch=pull.head)
    await team.repo.comment(pull, REVIEWER, "@hushfix merge main")
    await team.model.until(lambda: len(team.model.asked("worker")) == 6, timeout=60)
    await team.quiet()
    await team.repo.merge(pull)

    assert await team.repo.git("merge-base", theirs, pull.head) == f"{theirs}\n"
    assert {"NEWS", "NOTES"} < set((await team.repo.git("ls-tree", "--name-only", "main")).split())
    assert "round(sum(prices) - discount" in await team.repo.git("show", "main:cart.py")


async def test_a_person_takes_the_branch_over_and_hands_it_back(team):
    team.script.story("discount", *PROPER_FIX, resubmit(change="It is subtracted, and there are notes."))
    await team.start()
    _, pull = await team.pull_for("fix the discount")

    await team.repo.comment(pull, REVIEWER, "@hushfix I'll take it from here")
    theirs = await team.repo.commit({"NOTES": "mine\n"}, "Add notes", branch=pull.head)
    await team.repo.check(theirs, "lint", "failure", "notes are untidy")
    await team.repo.comment(pull, REVIEWER, "I have added notes.")
    await team.quiet()
    assert len(team.model.asked("worker")) == 2 and (await team.tickets())[0].stage == "held"
    await team.repo.comment(pull, REVIEWER, "@hushfix release")
    await team.quiet()

    back = team.model.asked("worker")[2].news
    assert "I have added notes" in back and "A person has pushed" in back
    assert await team.head_of(pull) == theirs and theirs[:10] in pull.body and "there are notes" in pull.body
    assert [comment.body.split(".")[0] for comment in team.repo.bot_comments[:2]] == [
        "Holding my work here",
        "Going on with my work here",
    ]
    assert len(team.model.asked("router")) == 2


@pytest.mark.parametrize("is_heard", [True, False])
async def test_g4_one_more_change_after_the_merge_gets_a_new_mandate_branch_and_pull_request(team, is_heard):
    team.script.story("discount", *PROPER_FIX)
    await team.start()
    mention, first = await team.pull_for("fix the discount")
    if not is_heard:
        team.github.webhook_url = None
    await team.repo.merge(first)
    today = await team.repo.commit({"NEWS": "Released.\n"}, "Release")
    await team.quiet()

    team.script.overrides["worker"] = write("README.md", "With discounts.\n") + submit()
    await team.mention("please also document the discount", sender=BACKEND, thread=mention)
    await team.quiet()

    _, second = team.repo.pulls
    assert second.head != first.head and (await team.repo.git("rev-parse", f"{second.head}^")).strip() == today
    assert [ticket.stage for ticket in await team.tickets()] == ["merged", "needs_review"]
    assert "This follows t1" in team.model.asked("worker")[-1].news and second.url in team.replies(mention)[-1].text


async def test_closing_the_pull_request_ends_the_work_and_reopening_brings_it_back(team):
    busy = Pause(write("README.md", "More.\n") + resubmit())
    team.script.story("discount", *PROPER_FIX, bash("true"), busy)
    await team.start()
    mention, pull = await team.pull_for("fix the discount")
    head = await team.head_of(pull)
    await team.mention("and document it", thread=mention)
    await busy.reached.wait()

    await team.repo.close(pull)
    await team.quiet()
    assert "was closed, so I have not done this" in team.replies(mention)[-1].text
    await team.repo.reopen(pull)
    await team.until_stages("needs_review")

    assert await team.head_of(pull) == head and await team.unanswered() == 0


async def test_what_was_stopped_or_taken_over_does_not_come_back_by_itself(team):
    busy = Pause(NOTHING)
    team.script.story("discount", *PROPER_FIX, busy)
    await team.start()
    mention, pull = await team.pull_for("fix the discount")

    for words in ("@hushfix stop", "@hushfix stop", "@hushfix hold"):
        await team.repo.comment(pull, REVIEWER, words)
        await team.quiet()
    assert len(team.model.asked("worker")) == 2 and "stopped already" in pull.comments[-1].body
    request = await team.mention("rename the discount", thread=mention)
    await busy.reached.wait()
    await team.mention("I'll take it from here", thread=mention)
    await team.repo.merge(pull)
    await team.quiet()

    assert [ticket.stage for ticket in await team.tickets()] == ["merged"] and request.reactions == {"white_check_mark"}


async def test_g2_a_push_after_the_token_has_expired_succeeds_and_a_failed_one_loses_nothing(team):
    late = Pause(SUBMIT)
    team.script.story("discount", ADD_TEST + FIX, late)
    team.world.use_github_app()
    await team.start()
    await team.mention("fix the discount")
    await late.reached.wait()

    team.github.expire_tokens()
    team.github.fail("POST", "/git-receive-pack", 503)
    late.go_on.set()
    await team.quiet()

    assert len(team.repo.pulls) == 1 and len(team.model.asked("worker")) == 2


async def test_commits_are_signed_and_branches_named_as_configured(team, tmp_path):
    key = tmp_path / "key"
    await asyncio.to_thread(subprocess.run, ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"bot@example.com {(tmp_path / 'key.pub').read_text()}")
    team.script.story("discount", *PROPER_FIX)
    await team.add_repo("acme/shop", SHOP)
    team.repo.signatures_required = True
    await team.start()
    await team.pull_for("fix the discount")
    assert "takes only signed commits" in team.told(ADMIN)[0].text

    await team.world.stop()
    team.world.config["git"] |= {"signing_key": str(key), "email": "bot@example.com", "branch_prefix": "bots/fix-"}
    team.script.story("rebate", *PROPER_FIX)
    await team.world.start()
    _, pull = await team.pull_for("fix the rebate")

    assert re.fullmatch(r"bots/fix-t2-\w+", pull.head)
    signers = f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}"
    assert (await team.repo.git("-c", signers, "log", "-1", "--format=%G? %ce", pull.head)).split() == [
        "G",
        "bot@example.com",
    ]


async def test_the_owner_is_the_linked_requester_or_else_from_codeowners_and_never_a_namesake(team):
    await team.add_repo("acme/shop", SHOP | {".github/CODEOWNERS": "* @acme/all\n*.py @gone @cart-owner\n"})
    team.repo.permissions |= dict.fromkeys(["support", "cart-owner", "support-dev", "ops-dev"], "write")
    for phrase in ("first", "second", "third"):
        team.script.story(phrase, FIX + submit())
    await team.start(github_logins={BACKEND: "Ops-Dev"})
    issue = await team.repo.open_issue(REVIEWER, "Housekeeping")
    claim = await team.reply_to(await team.mention("link github support-dev"))
    code = re.search(r"@hushfix link \w+", claim.text)[0]

    await team.repo.comment(issue, "support", code)
    _, unlinked = await team.pull_for("the first change")
    await team.repo.comment(issue, "support-dev", code)
    _, proven = await team.pull_for("the second change")
    _, by_admin = await team.pull_for("the third change", sender=BACKEND)

    assert [comment.body[:7] for comment in issue.comments if comment.by_bot] == ["That li", "Linked."]
    assert [pull.requested_reviewers for pull in (unlinked, proven, by_admin)] == [
        ["cart-owner"],
        ["support-dev"],
        ["ops-dev"],
    ]


async def test_what_is_said_on_the_pull_request_is_left_or_answered_once_and_can_halt_the_work(team):
    def explain(text):
        return lambda r: (
            write("README.md", text) + resubmit(replies=[{"message": id_of(r, "Explain"), "text": "Done."}])
        )

    def hold(request):
        return call("halt", message=id_of(request, "hands off"), action="hold")

    twice = answering("rounded?", "It is not."), answer("As I said, it is not."), NOTHING
    team.script.story("discount", *PROPER_FIX, NOTHING, *twice, explain("One.\n"), explain("Two.\n"), hold)
    await team.start()
    mention, pull = await team.pull_for("fix the discount")

    for words in ("@support shall we ship this on Monday?", "@hushfix is it rounded?"):
        await team.repo.comment(pull, REVIEWER, words)
        await team.quiet()
    await team.repo.review(pull, REVIEWER, "COMMENTED", comments=[("cart.py", 2, "Explain")])
    await team.quiet()
    await team.repo.check(await team.head_of(pull), "lint", "failure", "untidy")
    await team.quiet()
    await team.repo.comment(pull, REVIEWER, "hands off for now, I am reworking it")
    await team.quiet()
    await team.repo.close(pull)
    await team.repo.reopen(pull)
    await team.quiet()

    assert [comment.body.split(".")[0] for comment in team.repo.bot_comments] == [
        "It is not",
        "Done",
        "Holding my work here",
    ]
    assert await team.repo.git("show", f"{pull.head}:README.md") == "Two.\n"
    assert len(team.replies(mention)) == 1 and (await team.tickets())[0].stage == "held"
