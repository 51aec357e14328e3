"""The Slack app's manifest: the one place that lists its scopes and events."""

import json
from typing import Any
from urllib.parse import quote

BOT_NAME = "Hushfix"

SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "mpim:read",
    "reactions:write",
    "usergroups:read",
    "users:read",
)

RENAME_EVENTS = ("channel_rename", "group_rename")
SHARING_EVENTS = ("channel_shared", "channel_unshared")
MEMBER_EVENTS = ("member_joined_channel", "member_left_channel")
USER_EVENTS = ("team_join", "user_change")
GROUP_EVENTS = ("subteam_members_changed", "subteam_updated")
_MESSAGE_EVENTS = ("app_mention", "message.channels", "message.groups", "message.im", "message.mpim")


def manifest(request_url: str | None = None) -> dict[str, Any]:
    """For Socket Mode, or for HTTP if `request_url` gives the public address of /slack/events."""
    address = {"request_url": request_url} if request_url else {}
    events = [*_MESSAGE_EVENTS, *RENAME_EVENTS, *SHARING_EVENTS, *MEMBER_EVENTS, *USER_EVENTS, *GROUP_EVENTS]
    return {
        "display_information": {
            "name": BOT_NAME,
            "description": "Fixes bugs and opens pull requests with proof.",
        },
        "features": {
            "bot_user": {"display_name": BOT_NAME, "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "event_subscriptions": {**address, "bot_events": events},
            "interactivity": {**address, "is_enabled": True},
            "socket_mode_enabled": not request_url,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }


def manifest_link(request_url: str | None = None) -> str:
    """Opens Slack's page for creating the app, with the manifest filled in."""
    encoded = quote(json.dumps(manifest(request_url), separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}"
