"""What makes a Policy wrong beyond its types. The file, chat and `hushfix policy` are held to the same."""

import re
from collections.abc import Collection

from pydantic import ValidationError

from bot.problems import describe, nearest
from engine.domain.overrides import Tree
from engine.domain.policy import BUILT_IN_RULES, ChannelPolicy, Policy, Rules, Table

_SLACK_IDS = {
    "people": (r"[UWS][A-Z0-9]+", "a member's id (U…) or a user group's (S…)"),
    "admins": (r"[UW][A-Z0-9]+", "a member's id (U…)"),
    "bots": (
        r"[ABU][A-Z0-9]+|@[a-z0-9-]+\[bot\]",
        "a bot's, app's or bot user's id (B…, A…, U…), or on GitHub @name[bot]",
    ),
    "channels": (r"[CG][A-Z0-9]+|[\w-]+/[\w.-]+", "a channel's id (C…) or a repository's name"),
    "github_logins": (r"[UW][A-Z0-9]+", "a member's id (U…)"),
}


class _File(Table):
    policy: Policy


def problems_of(policy: Tree, repos: Collection[str]) -> list[str]:
    try:
        return inconsistencies(_File.model_validate({"policy": policy}).policy, repos)
    except ValidationError as error:
        return describe(error, _File)


def inconsistencies(policy: Policy, repos: Collection[str]) -> list[str]:
    problems = [
        f"policy.{key}: {value!r} is not {meaning}. Names can change, so Slack's ids are used"
        for key, (pattern, meaning) in _SLACK_IDS.items()
        for value in getattr(policy, key)
        if getattr(policy, key) != "members" and not re.fullmatch(pattern, value)
    ]
    problems += _unknown_rules("policy.rules", policy.rules, BUILT_IN_RULES)
    for channel, table in policy.channels.items():
        problems += _in_channel(policy, channel, table, repos)
    if len(set(policy.github_logins.values())) < len(policy.github_logins):
        problems.append("policy.github_logins: two people have the same login")
    if policy.bots and not policy.admins:
        problems.append("policy.bots: needs policy.admins, who approve what a bot's message leads to")
    return problems


def _unknown_rules(key: str, rules: Rules, inherited: Collection[str]) -> list[str]:
    return [
        f"{key}.{name}: has no sentence, and there is no such built-in rule to switch off{nearest(name, inherited)}"
        for name, sentence in rules.items()
        if not sentence and name not in inherited
    ]


def _in_channel(policy: Policy, channel: str, table: ChannelPolicy, repos: Collection[str]) -> list[str]:
    key, is_repo = f"policy.channels.{channel}", "/" in channel
    problems = [
        f"{key}.repos: {repo} is not under [repos]{nearest(repo, repos)}"
        for repo in table.repos or ()
        if repo not in repos
    ]
    problems += _unknown_rules(f"{key}.rules", table.rules, BUILT_IN_RULES | policy.rules)
    if is_repo and channel not in repos:
        problems.append(f"policy.channels: {channel} is not under [repos]{nearest(channel, repos)}")
    if table.scopes and not is_repo:
        problems.append(f"{key}.scopes: only a repository has scopes")
    if table.reply_in and (is_repo or not re.fullmatch(r"[CG][A-Z0-9]+", table.reply_in)):
        problems.append(f"{key}.reply_in: must be a channel's id (C…), and is not for repositories")
    elif table.reply_in and policy.channel(table.reply_in).reply_in:
        problems.append(f"{key}.reply_in: Hushfix does not speak in {table.reply_in} either")
    if not policy.admins and any(part.admit.others == "inferred" for part in (table, *table.scopes.values())):
        problems.append(f"{key}.admit.others: needs policy.admins, since a stranger can give no Approval")
    return problems
