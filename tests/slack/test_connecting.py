"""Starting up says what is wrong and how to mend it, and a socket mends itself."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from bot.slack.manifest import manifest, manifest_link
from bot.slack.source import connect_slack
from engine.domain.errors import Refused, Unavailable


@pytest.mark.parametrize("token", ["xoxb-wrong", "xapp-standin-app-token", "", "xoxb-two\nlines"])
async def test_a_bad_bot_token_is_refused_and_not_repeated(slack, token):
    with pytest.raises(Refused, match="SLACK_BOT_TOKEN") as refusal:
        async with connect_slack(token, slack.api_url):
            pass
    assert not token or token not in str(refusal.value)


async def test_missing_scopes_are_all_named(slack, start):
    slack.api.scopes -= {"reactions:write", "im:write", "usergroups:read"}

    with pytest.raises(Refused, match=r"scopes: im:write, reactions:write\. .*reinstall"):
        await start()
    with pytest.raises(Refused, match="usergroups:read"):
        await start(user_groups=["S1"])


async def test_an_unreachable_slack_is_unavailable(slack, start):
    await slack.stop()

    with pytest.raises(Unavailable, match="SLACK_API_URL"):
        await start()
    await slack.start()


@pytest.mark.parametrize("token", ["xapp-wrong", "xoxb-standin-bot-token", ""])
async def test_a_bad_app_token_is_refused_without_retries(slack, bot, token):
    with pytest.raises(Refused, match="SLACK_APP_TOKEN"):
        async with bot.app.socket_mode(token):
            pass
    assert sum(call.method == "apps.connections.open" for call in slack.calls) <= 1


async def test_connected_follows_the_socket(slack, bot):
    async with bot.app.socket_mode(slack.app_token):
        assert bot.app.connected
        assert slack.connected
    assert not bot.app.connected
    await slack.until(lambda: not slack.connected)


@pytest.mark.parametrize("how", ["asked to move", "closed"])
async def test_the_socket_is_replaced(slack, start, how):
    bot = await start("socket")
    [old] = slack.delivery.sockets

    if how == "closed":
        await old.close()
    else:
        await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await slack.until(lambda: slack.connected and old not in slack.delivery.sockets)

    assert (await bot.hears("U1", "C1", "still there?")).text == "still there?"


async def test_a_proxy_is_not_used_for_loopback(slack, start, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", slack.url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)

    assert (await start()).source.client.proxy is None


def test_the_manifest_grants_all_that_the_stand_in_demands(slack):
    assert set(manifest()["oauth_config"]["scopes"]["bot"]) == slack.api.scopes


@pytest.mark.parametrize("url", [None, "https://bot.example/slack/events?a=1&b=2"])
def test_the_link_carries_the_manifest_for_either_transport(url):
    [encoded] = parse_qs(urlsplit(manifest_link(url)).query)["manifest_json"]
    settings = json.loads(encoded)["settings"]

    assert settings["socket_mode_enabled"] == (url is None)
    assert settings["event_subscriptions"].get("request_url") == url
    assert settings["interactivity"].get("request_url") == url
