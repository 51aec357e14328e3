"""Slack as people use it."""

import base64

from integrations.standins.model import call
from tests.scenarios.continuity.moves import resubmit, write
from tests.scenarios.team import ADMIN, BACKEND, DEV, OPS, PROPER_FIX, SUPPORT, Pause, answer, bash

PNG = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(range(64))
TRACE = "".join(f"frame {number}\n" for number in range(2000)) + "KeyError: ghp_" + "a1" * 18 + "\n"


async def test_s3_a_preview_costs_no_model_call_and_an_edit_corrects_the_same_ticket(team):
    team.script.story("discount", *PROPER_FIX, write("README.md", "For v3.\n") + resubmit(summary="Now for v3."))
    team.script.story("which", answer("It is v2."), answer("It is v3."))
    await team.start(mode="off")
    mention, pull = await team.pull_for("fix the discount in v2, see <https://example.com/a>")
    question = await team.mention("which is v2?")
    await team.quiet()
    asked = len(team.model.requests)

    await team.slack.preview(mention, "A page")
    await team.quiet()
    assert len(team.model.requests) == asked
    await team.slack.edit(mention, "<@UBOT> fix the discount in v3, see <https://example.com/a>")
    await team.slack.edit(question, "<@UBOT> which is v3?")
    await team.quiet()

    assert await team.repo.git("show", f"{pull.head}:README.md") == "For v3.\n" and len(await team.tickets()) == 2
    assert [reply.text[:8] for reply in team.replies(question)] == ["It is v2", "It is v3"]
    assert team.replies(mention)[-1].text.startswith("Now for v3.") and len(team.replies(mention)) == 2

    forgot = await team.slack.say(SUPPORT, OPS, "hello")
    for words in ("<@UBOT> hello", "<@UBOT> hello!"):
        await team.slack.edit(forgot, words)
        await team.quiet()
    assert len(team.replies(forgot)) == 1


async def test_deleting_a_request_stops_its_work_and_erases_its_words(team):
    busy = Pause(answer("Too late."))
    team.script.story("SECRET", busy)
    await team.start()
    mention = await team.mention("look into SECRET")
    await busy.reached.wait()

    await team.slack.delete(mention)
    await team.until_stages("stopped")
    busy.go_on.set()
    await team.quiet()

    assert (await team.decision(mention)).text == "(deleted)" and team.slack.bot_posts() == []
    assert await team.unanswered() == 0


async def test_s4_files_and_screenshots_reach_the_worker_and_a_login_page_is_a_missing_scope(team):
    asks = call("report", outcome="question", text="Since when?")
    team.script.story("crashes", asks, call("read", id="m1") + bash("grep -c frame /tmp/m1/trace.log"), answer("Seen."))
    team.script.story("hangs", answer("I could not see the file."))
    team.script.story("looks odd", answer("I cannot see images."))
    await team.start()

    files = [("trace.log", TRACE.encode()), ("../screen shot.png", PNG)]
    mention = await team.mention("this crashes", files=files)
    await team.reply_to(mention)
    await team.slack.say(SUPPORT, DEV, "since Monday", thread=mention)
    await team.reply_to(mention, 2)
    first, _, again = team.model.asked("worker")
    assert "this crashes" in first.news and "KeyError: [redacted]" in first.news and "\n2000\n" in again.news
    assert first.images == [f"data:image/png;base64,{base64.b64encode(PNG).decode()}"]

    team.model.sees_images = False
    await team.reply_to(await team.mention("this looks odd", channel=OPS, sender=BACKEND, files=[("odd.png", PNG)]))
    assert "cannot see the images" in team.model.asked("worker")[-1].news

    team.slack.serves_login_page = True
    await team.reply_to(await team.mention("this hangs", files=[("hang.log", TRACE.encode())]))
    await team.quiet()
    told = team.model.asked("worker")[-1].news
    assert "files:read" in told and "<html" not in told.lower() and "files:read" in team.told(ADMIN)[0].text


async def test_a_long_result_and_a_screenshot_are_attached_under_a_short_reply(team):
    draw = bash(f"echo {base64.b64encode(PNG).decode()} | base64 -d > /tmp/page.png")
    result = call("report", outcome="answer", text="It overlaps. " + "Because of this. " * 99, files=["/tmp/page.png"])
    team.script.story("layout", draw, call("read_file", path="/tmp/page.png"), result)
    await team.start()

    mention = await team.mention("investigate the layout")
    await team.quiet()

    reply, details, picture = team.replies(mention)
    assert len(reply.text.split()) <= 100 and details.files["details.md"].count("Because") == 99
    assert picture.file_bytes == {"page.png": PNG} and len(team.model.asked("worker")[2].images) == 1
    assert team.repo.pulls == []


async def test_tables_forwards_links_and_a_thread_from_before_the_bot_joined_are_all_read(team):
    team.slack.add_channel("C4", "finance", private=True, members=[SUPPORT])
    root = team.slack.add_message(BACKEND, DEV, "ROOT: totals are off", age=90_000)
    for number in range(300):
        team.slack.add_message(BACKEND, DEV, f"guess {number}", thread=root, age=80_000 - number)
    open_one = team.slack.add_message(BACKEND, OPS, "LINKED: only with coupons", age=70_000)
    closed_one = team.slack.add_message(SUPPORT, "C4", "CLOSED: we lose money", age=60_000)
    forwarded = team.slack.add_message(BACKEND, OPS, "FORWARDED: since Monday", age=50_000)
    team.script.story("explain", answer("I see."))
    await team.start(mode="off")

    links = " ".join(f"<{team.slack.permalink(message)}>" for message in (open_one, closed_one))
    await team.mention(f"explain {links}", thread=root, table=[["cart", "total"], ["A7", "13"]], forward=forwarded)
    await team.reply_to(root)

    news = team.model.asked("worker")[0].news
    assert all(words in news for words in ("ROOT", "guess 299", "LINKED", "FORWARDED", "A7 | 13"))
    assert not [request for request in team.model.requests if "CLOSED" in request.text]
