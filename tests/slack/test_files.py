"""Files: what a Trigger says of them, and who is given the token for them."""

import pytest
from aiohttp import web

from bot.slack.files import may_hold_token
from engine.domain.errors import Refused, Unavailable
from engine.domain.source import MAX_FILE_BYTES, Attachment
from integrations.standins.server import LoopbackServer

PNG = b"\x89PNG\r\n\x1a\n\0"


async def shared(bot, name="trace.log", content=b"KeyError"):
    [file] = (await bot.hears("U1", "C1", "this crashes", files=[(name, content)])).details.files
    return file


async def test_a_log_and_a_screenshot_are_named_and_can_be_downloaded(bot):
    trigger = await bot.hears("U1", "C1", "", files=[("trace.log", b"<@UBOT> KeyError"), ("my screen.png", PNG)])

    assert [(file.name, file.media_type, file.size) for file in trigger.details.files] == [
        ("trace.log", "text/plain", 16),
        ("my screen.png", "image/png", 9),
    ]
    assert [await bot.source.download(file) for file in trigger.details.files] == [b"<@UBOT> KeyError", PNG]
    assert (trigger.evidence, trigger.addressed) == ("File: trace.log\n> <@UBOT> KeyError\nFile: my screen.png", False)
    assert await bot.source.history(trigger.thread.key) == [trigger]


async def test_files_without_bytes_are_only_named(slack, bot):
    files = [
        {"id": "F1", "name": "Plan", "mode": "external", "is_external": True},
        {"id": "F2", "mode": "tombstone"},
        {"id": "F3", "mode": "hidden_by_limit"},
    ]
    message = await slack.say("U1", "C1", "see", deliver=False)
    message.raw["files"] = files
    await slack.deliver(message)

    [trigger] = bot.intake.triggers
    assert trigger.details.files == ()
    assert trigger.evidence.splitlines() == [
        "File: Plan (cannot be opened: kept outside Slack)",
        "File: F2 (cannot be opened: deleted)",
        "File: F3 (cannot be opened: hidden by the workspace's plan)",
    ]


@pytest.mark.parametrize("lookup_fails", [False, True])
async def test_a_slack_connect_stub_is_looked_up(slack, bot, lookup_fails):
    message = await slack.say("U1", "C1", "see", files=[("screen.png", PNG)], deliver=False)
    file_id = message.raw["files"][0]["id"]
    message.raw["files"] = [{"id": file_id, "mode": "file_access", "file_access": "check_file_info"}]
    slack.fail("files.info", 500, times=lookup_fails)
    await slack.deliver(message)

    [file] = bot.intake.triggers[0].details.files
    assert file.name == (file_id if lookup_fails else "screen.png")
    assert await bot.source.download(file) == PNG


async def test_the_bots_own_files_are_not_read_back(slack, bot):
    await bot.source.send(bot.source.top_level("C1"), Attachment("answer.md", b"a long answer"), "m1")

    [trigger] = await slack.until(lambda: bot.intake.triggers)
    assert (trigger.details.files, trigger.evidence) == ((), "File: answer.md")


async def test_a_bots_attachment_cannot_name_another_channels_file(bot):
    file = await shared(bot)
    forged = {"is_share": True, "files": [{"id": file.reference, "name": "trace.log"}]}

    assert (await bot.hears("B1", "C1", "alert", attachments=[forged])).details.files == ()


@pytest.mark.parametrize("name", ["trace.log", "report.html"])
async def test_the_login_page_is_a_missing_scope_but_html_is_a_file(slack, bot, name):
    file = await shared(bot, name, b"<!DOCTYPE html><p>500</p>")
    assert await bot.source.download(file) == b"<!DOCTYPE html><p>500</p>"

    slack.serves_login_page = True
    with pytest.raises(Refused, match=r"lacks the files:read scope.*reinstall"):
        await bot.source.download(file)


async def test_an_app_without_the_scope_starts_and_says_so_at_a_download(slack, start):
    slack.api.scopes.remove("files:read")
    bot = await start()

    with pytest.raises(Refused, match="lacks the files:read scope"):
        await bot.source.download(await shared(bot))


async def test_a_large_file_is_refused_without_a_call(slack, bot):
    file = await shared(bot, "core", bytes(MAX_FILE_BYTES + 1))

    with pytest.raises(Refused, match="20 MB"):
        await bot.source.download(file)
    assert "files.info" not in [call.method for call in slack.calls]


async def test_a_file_that_is_larger_than_stated_is_refused(slack, bot):
    file = await shared(bot)
    slack.storage.files[file.reference].content = bytes(MAX_FILE_BYTES + 1)

    with pytest.raises(Refused, match="20 MB"):
        await bot.source.download(file)


async def test_an_outage_may_pass_but_a_deletion_will_not(slack, bot):
    file = await shared(bot)
    slack.fail("download", 503)
    with pytest.raises(Unavailable):
        await bot.source.download(file)

    await slack.delete(slack.messages[0])
    with pytest.raises(Refused, match="deleted"):
        await bot.source.download(file)


async def test_the_token_does_not_follow_a_redirect_to_another_server(slack, bot):
    tokens = []

    async def serve(request):
        tokens.append(request.headers.get("Authorization"))
        return web.Response(body=b"KeyError")

    file = await shared(bot)
    other = LoopbackServer()
    other.app.router.add_get("/file", serve)
    async with other:
        stored = slack.storage.files[file.reference]
        stored.moved_to = f"{other.url}/file"
        assert await bot.source.download(file) == b"KeyError"

        stored.moved_to = stored.info["url_private"]
        with pytest.raises(Refused, match="leads to no file"):
            await bot.source.download(file)

        stored.info["url_private_download"] = f"{other.url}/file"
        with pytest.raises(Refused, match="outside Slack"):
            await bot.source.download(file)
    assert tokens == [None]


def test_which_addresses_may_hold_the_token():
    expected = {
        "https://files.slack.com/files-pri/T1-F1/a.log": True,
        "https://proxy.example:8443/files/a.log": True,
        "http://files.slack.com/a.log": False,
        "https://files.slack.com.other.example/a.log": False,
        "https://files.slack.com@other.example/a.log": False,
        "https://notslack.com/a.log": False,
        "https://proxy.example:84430/a.log": False,
        "https://proxy.example/a.log": False,
    }
    assert {url: may_hold_token(url, "https://proxy.example:8443/api/") for url in expected} == expected
